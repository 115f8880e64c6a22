package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

type cluster struct{ *kfake.Cluster }

func startCluster(t *testing.T, options ...kfake.Opt) cluster {
	t.Helper()
	c, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "readings"))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return cluster{c}
}

func (c cluster) open(t *testing.T, yaml string, values ...string) (*Service, []message.Call) {
	t.Helper()
	config := servicetest.Configure[Config](t, "", fmt.Sprintf("{brokers: %q, %s}", c.ListenAddrs()[0], yaml))
	return servicetest.Closing(t, New(config)), servicetest.NewStream("hot", 35, config.Placeholders()).Calls(t, values...)
}

// records reads all of the topic.
func (c cluster) records(t *testing.T) (records []*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(c.ListenAddrs()...), kgo.ConsumeTopics("readings"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	for end := int64(1); int64(len(records)) < end; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatal(err)
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { end, records = p.HighWatermark, append(records, p.Records...) })
	}
	return records
}

func (c cluster) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, r := range c.records(t) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d records, %.200s; want %d, %.200s", len(got), fmt.Sprint(got), len(want), fmt.Sprint(want))
	}
}

func TestRecords(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	for _, yaml := range []string{`key: "k{{ levels[1] }}", headers: {from: "{{ topic }}"}, compression: zstd`, `key: ""`, `compression: none`} {
		s, calls := c.open(t, "topic: readings, "+yaml, `""`)
		servicetest.Deliver(t, s, calls)
	}
	want := []string{`ka false [{sluice-id z-1} {from plant/a}]`, ` true [{sluice-id z-1}]`, `plant/a false [{sluice-id z-1}]`}
	for i, r := range c.records(t) {
		if got := fmt.Sprintf("%s %t %s", r.Key, r.Key == nil, r.Headers); got != want[i] || r.Value == nil || r.ProducerID < 0 {
			t.Errorf("got %s with value %#v from producer %d, want %s", got, r.Value, r.ProducerID, want[i])
		}
	}
}

func TestOrderAndARetryThatDoublesNothing(t *testing.T) {
	t.Parallel()
	c, values := startCluster(t), servicetest.Readings(2*maxCalls)
	c.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, kerr.NetworkException, true })
	s, calls := c.open(t, `topic: readings, max_batch: 50KB`, values...)
	servicetest.Deliver(t, s, calls)
	c.expect(t, values...)
}

func TestRecordThatIsTooLargeSparesItsNeighbours(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]string{"for the broker": "1MB", "for max_batch": "2KB"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "2000"}))
			s, calls := c.open(t, `topic: readings, compression: none, max_batch: `+limit, "1", "2", `"`+strings.Repeat("x", 3000)+`"`, "3", "4")
			servicetest.Failed(t, servicetest.Drain(t, s, calls)[2], message.IsRejection, "max.message.bytes")
			c.expect(t, "1", "2", "3", "4")
		})
	}
}

func TestTopics(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s, calls := c.open(t, `topic: "{{ value }}"`, `"a/b"`, `"readings"`, `"absent"`, `"readings"`)
	report := servicetest.Try(t, s, calls)
	if report.Done != 2 || len(report.Refused) != 1 {
		t.Fatalf("%+v", report)
	}
	servicetest.Failed(t, report.Refused[0].Err, message.IsRejection, "not a Kafka topic")
	servicetest.Failed(t, report.Err, message.IsFault, "create the topic")
	servicetest.Failed(t, servicetest.Try(t, s, calls[2:]).Err, message.IsFault)
	servicetest.Deliver(t, s, calls[3:])
	c.expect(t, "readings", "readings") // the last went out with the first try alone
	s, calls = c.open(t, `topic: absent`, "1")
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "create the topic")
}

func TestSilentBrokerAndThenNone(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	s, calls := c.open(t, `topic: readings`, "1", "2")
	servicetest.Deliver(t, s, calls[:1])
	c.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		return nil, nil, true
	})
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	servicetest.Failed(t, s.Deliver(ctx, calls[1:]).Err, message.IsOutage, "raise timeout")
	c.Close()
	servicetest.Failed(t, servicetest.Try(t, s, calls[1:]).Err, message.IsOutage, "is running")
}

func TestLinkTooSlowForAWholeBatch(t *testing.T) {
	t.Parallel()
	c, values := startCluster(t), servicetest.Readings(400)
	s, calls := c.open(t, `topic: readings, compression: none`, values...)
	ctx, timeOut := context.WithCancel(t.Context())
	defer timeOut()
	c.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		timeOut()
		return nil, nil, true
	})
	if report := s.Deliver(ctx, calls); report.Done > 0 || report.Err == nil {
		t.Fatalf("%+v", report)
	}
	at := 0
	for _, want := range []int{50, 100, 200, 50} {
		if report := servicetest.Try(t, s, calls[at:]); report.Done != want || report.Err != nil {
			t.Fatalf("got %+v, want %d done", report, want)
		}
		at += want
	}
	c.expect(t, values...)
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	certs := testbed.NewCertificates(t)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		c := startCluster(t, kfake.TLS(certs.Server), kfake.EnableSASL(), kfake.Superuser(mechanism, "me", "right"))
		try := func(tls, password string) error {
			s, calls := c.open(t, fmt.Sprintf(`topic: readings, tls: {%s}, sasl: {mechanism: %s, username: me, password: %s}`, tls, mechanism, password), "1")
			return servicetest.Try(t, s, calls).Err
		}
		trust := fmt.Sprintf("ca: %q", certs.CA)
		if err := try(trust, "right"); err != nil {
			t.Error(err)
		}
		servicetest.Failed(t, try("", "right"), message.IsOutage, "tls.ca")
		err := try(trust, "hush")
		if servicetest.Failed(t, err, message.IsOutage, "sasl.password"); strings.Contains(err.Error(), "hush") {
			t.Error(err)
		}
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	servicetest.Refuses[Config](t, map[string]string{
		`{brokers: "kafka://a:1", topic: a}`:               "host:port",
		`{brokers: a, topic: a}`:                           "host:port",
		`{brokers: "a:1", topic: a/b}`:                     "not a Kafka topic",
		`{brokers: "a:1", topic: "{{ nope }}"}`:            "nope",
		`{brokers: "a:1", topic: a, sasl: {username: me}}`: "password",
	})
	if c := servicetest.Configure[Config](t, "", `{brokers: "a:1, b:2", topic: a}`); !slices.Equal(c.Brokers, []string{"a:1", "b:2"}) {
		t.Error(c.Brokers)
	}
}
