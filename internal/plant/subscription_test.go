package plant

import (
	"context"
	"slices"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant/source"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// causeTimes is an inbox that keeps when its events were caused.
type causeTimes []int64

func (c *causeTimes) Add(m *message.Message) { *c = append(*c, m.Caused) }

// subscribed gives a plant with one subscribed point, p, and what its server reports to.
func subscribed(t *testing.T, inbox *causeTimes) (*Plant, *receiver) {
	t.Helper()
	const src = `
servers: {s: {opcua: {url: "opc.tcp://127.0.0.1:1", security: none}}}
points: {p: {opcua: {server: s, node: "ns=1;i=1"}}}`
	k, config := setting.NewChecker(""), new(Config)
	setting.Decode(setting.Parse("sluice.yaml", []byte(src), k), config, k)
	k.Declare("server", "s")
	config.Check(k, nil)
	if err := k.Err(); err != nil {
		t.Fatal(err)
	}
	p := &Plant{started: time.Now()}
	p.core = newCore(p.now(), "test", nil)
	p.core.listeners = []listener{{[]string{"points.p.changed"}, inbox}}
	p.core.load(config, nil)
	return p, &receiver{plant: p, run: &run{polling: t.Context()}, subscription: p.core.points.Subscriptions(t.Context())[0]}
}

func TestTheEventOfAQueuedChangeIsAsOldAsThat(t *testing.T) {
	t.Parallel()
	var got causeTimes
	p, server := subscribed(t, &got)
	server.Update([]source.Change{{Sample: source.Sample{Value: value.Int(1)}, Age: time.Minute}, {Sample: source.Sample{Value: value.Int(2)}}})
	if now := p.core.timers.Now().Wall; !slices.Equal(got, causeTimes{now - int64(time.Minute), now}) {
		t.Errorf("at %d, the events were caused at %d", now, got)
	}
}

func TestARecoveryIsNotDatedBeforeTheFailure(t *testing.T) {
	t.Parallel()
	p, server := subscribed(t, new(causeTimes))
	constant := []source.Change{{Sample: source.Sample{Value: value.Int(1), Time: time.Now().Add(-time.Hour).UnixNano()}}}
	server.Update(constant)
	p.step(func() { p.core.points.TakeHealth(server.subscription, context.DeadlineExceeded) })
	failed := p.core.Point("p").ChangeTime
	server.Update(constant)
	if r := p.core.Point("p"); r.ChangeTime < failed || r.UpdateTime != constant[0].Time {
		t.Errorf("after a failure at %d: %+v", failed, r)
	}
}
