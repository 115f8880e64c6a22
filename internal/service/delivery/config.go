package delivery

import (
	"time"

	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config has the keys that every kind of service shares.
type Config struct {
	Concurrency int           `yaml:"concurrency" default:"1" min:"1" max:"1024" doc:"How many calls may be under way at once. Order holds within a topic, or a buffer's key."`
	Retry       Retry         `yaml:"retry" doc:"How a failed call is tried again."`
	Timeout     time.Duration `yaml:"timeout" default:"30s" doc:"How long one try may take."`
	Rate        setting.Rate  `yaml:"rate" doc:"The most calls in a unit of time, such as 100/s; with a batch, the most requests. Default: no limit."`
	MaxAge      time.Duration `yaml:"max_age" doc:"Calls that have waited longer become dead letters. Default: no limit."`

	// defaultConcurrency means that the config does not state concurrency.
	defaultConcurrency bool
}

// Retry is the back-off between tries.
type Retry struct {
	Attempts int           `yaml:"attempts" default:"5" min:"0" doc:"How often a fault is retried before it is a dead letter. An outage is retried without end; after this many, a later call is tried too."`
	Delay    time.Duration `yaml:"delay" default:"200ms" doc:"The first wait. Each later one is twice as long, with jitter."`
	MaxDelay time.Duration `yaml:"max_delay" default:"15s" doc:"The longest wait, unless the far end asks for more."`
}

// Check validates c, which stands at place, for a service with these traits.
func (c *Config) Check(k *setting.Checker, place *setting.Place, traits service.Traits) {
	c.defaultConcurrency = !place.Has("concurrency")
	if c.Concurrency > 1 && traits.Ordered {
		k.Errorf(place.At("concurrency"), "this kind of service takes its calls in order, many at a time; remove concurrency")
	}
	if c.Timeout <= 0 {
		k.Errorf(place.At("timeout"), "timeout must be above 0; write one such as 30s")
	}
	if c.Retry.Delay <= 0 || c.Retry.MaxDelay <= 0 {
		k.Errorf(place.At("retry"), "delay and max_delay must be above 0; write one such as 200ms")
	}
}
