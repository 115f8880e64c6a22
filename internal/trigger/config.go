package trigger

import (
	"sluice/internal/format"
	"sluice/internal/setting"
	"sluice/internal/storage/history"
	"sluice/internal/trigger/stage"
)

// Config is one element of `triggers`.
type Config struct {
	setting.Place
	Inputs `yaml:",inline"`

	format.Decoding `yaml:",inline"`

	Decimal string   `yaml:"decimal" default:"." doc:"The decimal mark of numbers in text: a point or a comma."`
	Kinds   Kinds    `yaml:",inline"`
	Stages  []Stage  `yaml:"stages" doc:"The stages as a list, in any order and any number of times, in place of the keys above."`
	To      []string `yaml:"service" names:"services" doc:"The service to call with what the last stage gives, or a list; each is fed, and fails, independently."`

	Was        string          `yaml:"was" doc:"The name that the trigger had before. It keeps the session, backlog, state and dead letters of that name."`
	Enabled    bool            `yaml:"enabled" default:"true" doc:"A trigger that is not enabled does not run, and may be incomplete."`
	RunOn      string          `yaml:"run_on" doc:"Run only on the node with this name."`
	Partitions int             `yaml:"partitions" default:"1" min:"1" max:"256" doc:"In a cluster, spread evaluation and calls over this many partitions, by topic."`
	History    history.Trigger `yaml:"history" doc:"false keeps none of this trigger's messages; a mapping gives it its own keep."`
	Backlog    Backlog         `yaml:"backlog" doc:"How much may wait on disk, and what happens then."`

	stages []checked
}

// Backlog is a trigger's `backlog`.
type Backlog struct {
	Disk     setting.Size `yaml:"disk" doc:"The most disk that the trigger may use. Default: a share of limits.disk."`
	WhenFull string       `yaml:"when_full" default:"wait" choice:"wait,drop_oldest" doc:"Whether a full backlog stops taking messages or drops its oldest."`
}

// Check compiles the stages and refuses what cannot work. The names in On are
// left to the caller.
func (c *Config) Check(k *setting.Checker) {
	c.checkInput(k)
	stage.CheckServices(k, c.Place, "service", c.To)
	if c.Decimal != "." && c.Decimal != "," {
		k.Errorf(c.At("decimal"), `decimal must be "." or ","`)
	}
	c.checkStages(k)
	if lack := c.Lack(); lack != "" && c.Enabled {
		k.Errorf(c.Pos(), "this trigger %s, or set enabled: false", lack)
	}
}

// Lack says what an incomplete trigger needs before it can run, or is empty.
func (c *Config) Lack() string {
	switch traits := c.Input().Traits(); {
	case traits.Lack != "":
		return traits.Lack
	case len(c.Services()) == 0:
		return "calls nothing; give it a service"
	case traits.Session && c.Connection == "" && !c.Enabled:
		return "has no connection; name one"
	}
	return ""
}
