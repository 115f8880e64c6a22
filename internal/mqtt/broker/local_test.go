package broker_test

import (
	"context"
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/testing/testbed"
)

func TestTriggersAndRetainedMessages(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.publish("a/b", "old", 1, true)
	var subs []journal.Subscription
	attach := func() {
		subs = nil
		for _, mode := range []string{"new", "always", "ignore"} {
			sub := b.trigger(mode, nil, "a/#", "a/+")
			sub.Retained = mode
			subs = append(subs, sub)
		}
		b.Subscribe(subs)
		b.Subscribe(subs)
	}
	expect := func(want ...int) {
		t.Helper()
		b.publish("other", "", 1, true) // It commits no sooner than what went before.
		for i, sub := range subs {
			same(t, sub.Trigger, len(journaled(t, sub)), want[i])
		}
	}
	attach()
	expect(1, 1, 0)
	same(t, "flag", journaled(t, subs[0])[0].Retained, true)
	same(t, "source", subs[0].Journal.Source(), journal.Source{Listening: true, GrantedQoS: 2})

	b = b.restart()
	attach()
	expect(1, 2, 0)

	subs[0].Filters = []string{"a/#", "+/b"}
	b.Subscribe(subs)
	expect(2, 2, 0)

	b.Subscribe(subs[1:])
	b.publish("a/c", "live", 1, false)
	expect(2, 3, 1)
	same(t, "listening", subs[0].Journal.Source().Listening, false)
	must(t, b.Forget(t.Context(), subs[0]))
	b.Subscribe(subs)
	expect(3, 3, 1)
}

func TestTriggersShareAGroup(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	one, two := b.trigger("one", nil, "$share/g/plant/+"), b.trigger("two", nil, "$share/g/plant/+")
	b.Subscribe([]journal.Subscription{one, two})
	b.publish("plant/a", "1", 1, false)
	b.publish("plant/a", "2", 1, false)
	same(t, "turns", summary(journaled(t, one))+", "+summary(journaled(t, two)), "plant/a=1, plant/a=2")
}

func TestAQoS2CallTakesEffectOnce(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.connect("sub", resuming).subscribe("a", 1).leave()
	call := func(stream string, run, n uint64, payload string) message.Publication {
		return message.Publication{Topic: "a", Payload: []byte(payload), QoS: 2, Call: message.CallID{Stream: stream, Run: run, N: n}}
	}
	const run = 1<<63 + 5
	same(t, "done", b.Publish(t.Context(), []message.Publication{call("t", run, 1, "1")}).Done, 1)
	b = b.crash()
	again := []message.Publication{call("t", run, 1, "1"), call("t", run, 2, "2"), call("u", run, 1, "3"), call("t", 6, 1, "4")}
	same(t, "done", b.Publish(t.Context(), again).Done, 4)
	sub := b.connect("sub", resuming)
	for _, payload := range []string{"1", "2", "3", "4"} {
		sub.receive(payload)
	}
}

func TestPublishRefusesOneAndTakesItsNeighbours(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	sub := b.connect("sub").subscribe("#", 0)
	pubs := []message.Publication{{Topic: "a/+"}, {Topic: "a", Payload: []byte("x"), Props: props(mqtt.SubscriptionID, 3)}}
	report := b.Publish(t.Context(), pubs)
	if report.Done != 2 || len(report.Refused) != 1 || message.Sort(report.Refused[0].Err).Severity != message.IsRejection {
		t.Fatalf("got %+v", report)
	}
	same(t, "another connection's properties", len(sub.receive("x").Props), 0)

	// Under a cursor it stops at the rejection.
	pubs[0].QoS, pubs[0].Call = 2, message.CallID{Stream: "t", N: 1}
	if report = b.Publish(t.Context(), pubs); report.Done != 0 || message.Sort(report.Err).Severity != message.IsRejection {
		t.Fatalf("got %+v", report)
	}
}

// listen gives each message that Listen gets, as topic=payload.
func (b *bed) listen(filter string) <-chan string {
	b.t.Helper()
	b.publish("ready", "yes", 1, true)
	got, done := make(chan string, 16), make(chan error, 1)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		done <- b.Listen(ctx, filter, 1, func(m *message.Message) { got <- summary([]message.Message{*m}) })
	}()
	b.t.Cleanup(func() {
		cancel()
		must(b.t, testbed.Receive(b.t, "Listen to return", done))
	})
	same(b.t, "retained message", testbed.Receive(b.t, "the retained message", got), "ready=yes")
	return got
}

func TestListen(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	got := b.listen("#")
	pub := b.connect("pub")
	for qos := range byte(3) {
		same(t, "verdict", pub.publish(note("a", "x", qos)), mqtt.Success)
		same(t, "message", testbed.Receive(t, "a message", got), "a=x")
	}
	contains(t, b.Listen(t.Context(), "a#", 0, nil).Error(), "# must be the whole last level")
}
