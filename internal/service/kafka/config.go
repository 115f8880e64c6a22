package kafka

import (
	"cmp"
	"context"
	"net"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config is the `kafka` key of a service.
type Config struct {
	setting.Place
	service.Body
	Brokers     []string            `yaml:"brokers" required:"true" doc:"The host:port of one or more brokers of the cluster."`
	Topic       string              `yaml:"topic" required:"true" doc:"The Kafka topic, a template."`
	Key         string              `yaml:"key" doc:"The record's key, a template. By default, the MQTT topic or the buffer's key; \"\" for none."`
	Headers     setting.Map[string] `yaml:"headers" doc:"Headers to add to each record. The values are templates."`
	Compression string              `yaml:"compression" default:"snappy" choice:"none,gzip,snappy,lz4,zstd" doc:"How batches are compressed."`
	MaxBatch    setting.Size        `yaml:"max_batch" default:"1MB" min:"1KiB" max:"64MiB" doc:"The largest batch of records, and so the largest record. Keep it within the topic's max.message.bytes."`
	TLS         *setting.TLS        `yaml:"tls" doc:"Connects with TLS; {} trusts the system's authorities."`
	SASL        *SASL               `yaml:"sasl" doc:"Signs in with a user name and a password."`

	topic, key *expression.Template
	headers    []*expression.Template
	// fixedTopic is empty if calls choose the topic.
	fixedTopic string
}

// SASL is how the service signs in.
type SASL struct {
	Mechanism string             `yaml:"mechanism" default:"plain" choice:"plain,scram-sha-256,scram-sha-512" doc:"The mechanism that the brokers expect."`
	Username  string             `yaml:"username" required:"true" doc:"The user's name."`
	Password  setting.Credential `yaml:"password" required:"true" doc:"The user's password."`
}

// topicName is Kafka's rule, but for "." and "..", which the broker refuses.
var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

const topicRule = "use up to 249 letters, digits, dots, _ and -"

// Check validates c and compiles its templates.
func (c *Config) Check(k *setting.Checker) {
	c.TLS.Check(k)
	c.checkBrokers(k)
	c.topic = service.Template(c.Topic, c.At("topic"), expression.Text, k)
	if c.topic != nil && c.Has("topic") {
		c.fixedTopic, _ = c.topic.Constant()
		if !topicName.MatchString(cmp.Or(c.fixedTopic, c.topic.Sample("x"))) {
			k.Errorf(c.At("topic"), "%q is not a Kafka topic; %s", c.Topic, topicRule)
		}
	}
	if c.Has("key") {
		c.key = service.Template(c.Key, c.At("key"), expression.Text, k)
	}
	for _, h := range c.Headers {
		c.headers = append(c.headers, service.Template(h.Value, h.Pos, expression.Text, k))
	}
}

// checkBrokers also splits the comma-separated form that Kafka's own tools take.
func (c *Config) checkBrokers(k *setting.Checker) {
	var brokers []string
	for i, item := range c.Brokers {
		for address := range strings.FieldsSeq(strings.ReplaceAll(item, ",", " ")) {
			if _, port, err := net.SplitHostPort(address); err != nil || port == "" ||
				strings.Trim(port, "0123456789") != "" || strings.Contains(address, "@") {
				k.Errorf(c.AtItem("brokers", i), "a broker is written host:port, such as localhost:9092; tls and sasl have keys of their own")
			}
			brokers = append(brokers, address)
		}
	}
	c.Brokers = brokers
	if len(brokers) == 0 && c.Has("brokers") {
		k.Errorf(c.At("brokers"), "brokers is empty; list one such as localhost:9092")
	}
}

// Templates lists the topic, the key and the headers.
func (c *Config) Templates() service.Templates {
	templates := service.Templates{{Name: "topic", Value: c.topic}}
	if c.key != nil {
		templates = append(templates, setting.Entry[*expression.Template]{Name: "key", Value: c.key})
	}
	for i, t := range c.headers {
		templates = append(templates, setting.Entry[*expression.Template]{Name: "headers." + c.Headers[i].Name, Value: t})
	}
	return templates
}

// Placeholders lists the expressions in the templates.
func (c *Config) Placeholders() []*expression.Program { return c.PlaceholdersWith(c.Templates()) }

// Traits says that calls are pipelined.
func (c *Config) Traits() service.Traits { return service.Traits{Batch: maxCalls, Ordered: true} }

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	err := c.fill(new(kgo.Record), call)
	return c.Describe(c.Templates(), call, err)
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, _ service.Environment) (service.Service, error) {
	return New(c), nil
}

// options reads the TLS files. The client's defaults are an idempotent producer
// that waits for all in-sync replicas, and Java's partitioning of keys.
func (c *Config) options() ([]kgo.Opt, error) {
	codec := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[c.Compression]
	options := []kgo.Opt{
		kgo.SeedBrokers(c.Brokers...), kgo.ClientID("sluice"), kgo.AllowAutoTopicCreation(), kgo.DisableClientMetrics(),
		kgo.ManualFlushing(), kgo.MaxBufferedRecords(maxCalls), kgo.UnknownTopicRetries(2), kgo.MetadataMinAge(metadataMinAge),
		kgo.ProducerBatchCompression(codec, kgo.NoCompression()), kgo.ProducerBatchMaxBytes(int32(c.MaxBatch)),
	}
	if c.TLS != nil {
		// With no server name, the client takes that of each broker.
		secure, err := c.TLS.Client("")
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(secure))
	}
	if c.SASL != nil {
		password, err := c.SASL.Password.Read()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(c.SASL.mechanism(password)))
	}
	return options, nil
}

func (s *SASL) mechanism(password string) sasl.Mechanism {
	switch auth := (scram.Auth{User: s.Username, Pass: password}); s.Mechanism {
	case "scram-sha-256":
		return auth.AsSha256Mechanism()
	case "scram-sha-512":
		return auth.AsSha512Mechanism()
	}
	return plain.Auth{User: s.Username, Pass: password}.AsMechanism()
}
