package mqtt

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/connection"
	"sluice/internal/service/servicetest"
	"sluice/internal/setting"
	"sluice/internal/testing/testbed"
)

func check(yaml string) (*Config, error) {
	k, c := setting.NewChecker(""), new(Config)
	k.Declare("connection", "plant")
	setting.Decode(setting.Parse("sluice.yaml", []byte(yaml), k), c, k)
	c.Check(k)
	return c, k.Err()
}

func configure(t testing.TB, yaml string) *Config {
	t.Helper()
	c, err := check(yaml)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// connect gives a connection to Mosquitto, and all that is then published there.
func connect(t *testing.T) (*connection.Connection, <-chan message.Message) {
	t.Parallel()
	m := testbed.StartMosquitto(t)
	m.Pub("-t", "ready", "-q", "1", "-r", "-m", "yes")
	k, config := setting.NewChecker(""), new(connection.Config)
	setting.Decode(setting.Parse("sluice.yaml", []byte("url: "+m.URL), k), config, k)
	config.Check(k)
	c, heard := connection.New(config, connection.Options{Publishes: true}), make(chan message.Message, 100)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = c.Run(t.Context()) })
	running.Go(func() { _ = c.Listen(t.Context(), "#", 2, func(m *message.Message) { heard <- *m }) })
	testbed.Receive(t, "the subscription", heard)
	if err := c.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	return c, heard
}

func hears(t *testing.T, heard <-chan message.Message, want ...string) (last message.Message) {
	t.Helper()
	for _, line := range want {
		if last = testbed.Receive(t, line, heard); last.Topic+" "+string(last.Payload) != line {
			t.Fatalf("got %s %s, want %s", last.Topic, last.Payload, line)
		}
	}
	return last
}

func TestValueStaysOneLevelOfTheTopic(t *testing.T) {
	c, heard := connect(t)
	config := configure(t, `topic: "out/{{ value.d }}"`)
	calls := servicetest.NewStream("hot", 1, config.Placeholders()).Calls(t, `{"d":"a"}`, `{"d":"x/#"}`, `{}`, `{"d":7}`)
	rejected := servicetest.Drain(t, New(config, "out", c), calls)
	servicetest.Failed(t, rejected[1], message.IsRejection, "raw()")
	servicetest.Failed(t, rejected[2], message.IsRejection, "null")
	if last := hears(t, heard, `out/a {"d":"a"}`, `out/7 {"d":7}`); last.QoS != 1 || len(last.Props) > 0 {
		t.Fatalf("got %+v", last)
	}
}

func TestEachServiceHasItsOwnCursor(t *testing.T) {
	c, heard := connect(t)
	stream := servicetest.NewStream("hot", 1, nil)
	calls := stream.Calls(t, "1", "2")
	own, copied := New(configure(t, "qos: 2"), "own", c), New(configure(t, "{qos: 2, topic: copy}"), "copied", c)
	for _, s := range []*Service{own, copied, own, copied} {
		servicetest.Deliver(t, s, calls)
	}
	servicetest.Deliver(t, own, stream.Calls(t, "3"))
	hears(t, heard, "plant/a 1", "plant/a 2", "copy 1", "copy 2", "plant/a 3")
}

func TestProperties(t *testing.T) {
	c, heard := connect(t)
	own := mqtt.Properties(nil).AddText(mqtt.ContentType, "old").AddBytes(mqtt.CorrelationData, []byte{0}).
		AddUint(mqtt.SubscriptionID, 5).AddUint(mqtt.MessageExpiry, 1000).AddUser("kept", "1").AddUser("site", "old")
	publish := func(yaml string, unchanged bool) (mqtt.Properties, string) {
		config := configure(t, yaml)
		calls := servicetest.NewStream("hot", 1, config.Placeholders()).Calls(t, `"north"`)
		calls[0].Unchanged, calls[0].Message.Props, calls[0].Time = unchanged, own, time.Now().Add(-400*time.Second).UnixNano()
		servicetest.Deliver(t, New(config, "out", c), calls)
		props := mqtt.Properties(testbed.Receive(t, "the message", heard).Props)
		all := []string{props.Text(mqtt.ContentType), props.Text(mqtt.CorrelationData), props.Text(mqtt.ResponseTopic)}
		for name, value := range props.Users() {
			all = append(all, string(name)+"="+string(value))
		}
		return props, strings.Join(all, ",")
	}
	const set = `{expiry: 2h, properties: {content_type: new, response_topic: "re/{{ value }}", user: {site: "{{ value }}"}}}`
	for _, row := range []struct {
		yaml, want string
		unchanged  bool
		expiry     uint32
	}{
		{"{}", "old,\x00,,kept=1,site=old", true, 600},
		{"{}", ",,", false, 0},
		{set, "new,\x00,re/north,kept=1,site=north", true, 7200},
		{set, "new,,re/north,site=north", false, 7200},
	} {
		props, got := publish(row.yaml, row.unchanged)
		if expiry := props.UintOr(mqtt.MessageExpiry, 0); got != row.want || expiry > row.expiry || expiry+60 < row.expiry {
			t.Errorf("%+v: got %q, expiry %d", row, got, expiry)
		}
	}

	config := configure(t, `properties: {user: {note: "{{ value }}"}}`)
	report := servicetest.Try(t, New(config, "out", c), servicetest.NewStream("hot", 1, config.Placeholders()).Calls(t, `"a\u0000"`))
	servicetest.Failed(t, report.Err, message.IsRejection, "user.note", "U+0000")
}

func TestReaches(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		topic  string
		hits   []string
		misses []string
	}{
		{"", []string{"a/#", "+/x", "$share/h/a/b"}, []string{"b/#"}},
		{"topic: a/out", []string{"a/#", "+/out", "$share/g/a/+"}, []string{"a/in", "a/out/+"}},
		{`topic: "out/d{{ value }}x"`, []string{"out/+", "#", "out/d1x"}, []string{"out/e1x", "out/d1", "out/+/+", "in/#"}},
		{`topic: "out/{{ raw(topic) }}"`, []string{"out/a/b", "+/+/+"}, []string{"a/#", "out"}},
	} {
		c := configure(t, "qos: 1\n"+row.topic)
		for _, filter := range slices.Concat(row.hits, row.misses) {
			if got := c.Reaches(filter, []string{"$share/g/a/+"}); got != slices.Contains(row.hits, filter) {
				t.Errorf("%s and %s: got %v", row.topic, filter, got)
			}
		}
	}
}

func TestConfigMistakes(t *testing.T) {
	t.Parallel()
	for yaml, want := range map[string]string{
		"topic: a/#":                         "+ or #",
		`topic: ""`:                          "empty",
		"connection: plnat":                  "plant",
		"qos: 3":                             "2",
		"properties: {response_topic: a/+}":  "+ or #",
		`properties: {user: {"a\u0001": b}}`: "U+0001",
	} {
		if _, err := check(yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", yaml, err, want)
		}
	}
}

// accepter takes everything, so that the benchmark times the service alone.
type accepter struct{}

func (accepter) Cursor(context.Context, string) (message.CallID, error) { return message.CallID{}, nil }

func (accepter) Publish(_ context.Context, pubs []message.Publication) message.Report {
	return message.Report{Done: len(pubs)}
}

func BenchmarkDeliver(b *testing.B) {
	config := configure(b, `topic: "out/{{ value.device }}"`)
	s, calls := New(config, "out", accepter{}), servicetest.NewStream("hot", 1, config.Placeholders()).Calls(b, servicetest.Readings(1000)...)
	b.ReportAllocs()
	b.ResetTimer()
	for n := 0; n < b.N; n += len(calls) {
		s.Deliver(b.Context(), calls)
	}
}

// slowLink takes some publications in each time-out, and keeps their ids.
type slowLink struct {
	accepter
	takes int
	calls []message.CallID
}

func (l *slowLink) Publish(_ context.Context, pubs []message.Publication) message.Report {
	l.calls = append(l.calls, pubs[0].Call)
	return message.Report{Done: l.takes, Err: context.DeadlineExceeded}
}

func TestSlowLinkIsNoFailureWhileItMoves(t *testing.T) {
	t.Parallel()
	link, config := new(slowLink), configure(t, "{}")
	s, calls := New(config, "out", link), servicetest.NewStream("hot", 1, config.Placeholders()).Calls(t, "1", "2")
	servicetest.Failed(t, s.Deliver(t.Context(), calls).Err, message.IsOutage)
	link.takes = 1
	if report := s.Deliver(t.Context(), calls); report.Done != 1 || report.Err != nil {
		t.Errorf("got %+v", report)
	}
	if link.calls[0].N == 0 || link.calls[0] != link.calls[1] {
		t.Errorf("the connection cannot tell a second try from a new call: %v", link.calls)
	}
}
