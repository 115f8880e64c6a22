package broker_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/memory"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/testing/testbed"
)

func (b *bed) retainMany(count int) {
	b.t.Helper()
	pubs := make([]message.Publication, count)
	for i := range pubs {
		pubs[i] = message.Publication{Topic: fmt.Sprintf("r/%04d", i), Payload: fmt.Appendf(nil, "%-200d", i), QoS: 1, Retain: true}
	}
	same(b.t, "retained", b.Publish(b.t.Context(), pubs).Done, count)
}

func TestRetainedMessagesAreQueuedOnlyAsTheyAreRead(t *testing.T) {
	t.Parallel()
	const count = 2000
	b := start(t, "")
	b.retainMany(count)
	slow := b.connect("slow", resuming, with(mqtt.ReceiveMaximum, 1)).subscribe("r/#", 1)
	slow.peek()
	slow.leave()
	if queued := b.Status().Queued; queued > count*200/3 {
		t.Fatalf("%d bytes are queued for a subscriber that has read one message", queued)
	}
	got := b.crash().connect("slow", resuming).numbersUntil(count - 1)
	same(t, "messages after a crash", len(got), count)
}

func TestARetainedMessageNeverFollowsANewerOne(t *testing.T) {
	t.Parallel()
	const count = 2000
	b := start(t, "")
	b.retainMany(count)
	slow := b.connect("slow", with(mqtt.ReceiveMaximum, 1)).subscribe("r/#", 1)
	b.publish("r/1990", "live", 1, false)
	b.publish("r/1991", "replaced", 1, true)
	b.publish("r/1992x", "new", 1, true)
	got := map[string]string{}
	for range count + 3 {
		m := slow.peek()
		got[m.Topic] += fmt.Sprintf("%s:%v ", bytes.TrimSpace(m.Payload), m.Retained)
		slow.answer(mqtt.PUBACK, m.ID)
	}
	same(t, "messages", got["r/1990"]+got["r/1991"]+got["r/1992x"]+got["r/1999"],
		"1990:true live:false 1991:true replaced:false new:false 1999:true ")
}

func TestStalledLargePacketsWaitOnDiskAndHoldUpNobody(t *testing.T) {
	t.Parallel()
	var budget memory.Budget
	budget.SetLimit(32<<20, false)
	b := start(t, "", func(o *broker.Options) { o.Memory = &budget.Network })
	large := strings.Repeat("0123456789", 40_000)
	packet := (&mqtt.Publish{Message: note("a", large, 1), ID: 1}).Append(nil, mqtt.V5)
	var stalled []*peer
	for i := range 8 {
		stalled = append(stalled, b.connect(fmt.Sprint(i)))
		stalled[i].write(packet[:len(packet)-1])
	}
	files := func(want int) {
		testbed.Eventually(t, fmt.Sprint(want, " temporary files"), func() bool {
			names, _ := filepath.Glob(filepath.Join(b.dir, ".sluice-temp-*"))
			return len(names) == want
		})
	}
	// A quarter of the pool takes one of the packets.
	files(7)
	sub := b.connect("sub").subscribe("+", 1)
	b.connect("other").publish(retain("b", large))
	sub.receive(large)
	b.connect("late").subscribe("b", 1).receive(large)
	for _, p := range stalled {
		p.write(packet[len(packet)-1:])
		p.ack(mqtt.PUBACK)
		sub.receive(large)
	}
	files(0)

	must(t, b.Update(t.Context(), configure(t, "limits: {stall_time: 1ms}")))
	stalled[0].write(packet[:len(packet)/2])
	same(t, "a stalled publisher", stalled[0].closed(), mqtt.UnspecifiedError)
	testbed.Eventually(t, "all memory to be released", func() bool {
		_, free := budget.Network.TryReserve(budget.Network.Size())
		return free
	})
}

func TestDeepFiltersAreBoundedAndKeepNoOrdinaryOneOut(t *testing.T) {
	t.Parallel()
	b := start(t, "limits: {subscriptions: 5000}")
	deep, levels := b.connect("deep"), strings.Repeat("a/", 63)
	packet := mqtt.Subscribe{ID: 1}
	for n := range 4000 {
		packet.Subscriptions = append(packet.Subscriptions, mqtt.Subscription{Filter: fmt.Sprint(levels, n)})
		if len(packet.Subscriptions) == 1000 {
			deep.write(packet.Append(nil, mqtt.V5))
			deep.expect(mqtt.SUBACK)
			packet.Subscriptions = nil
		}
	}
	same(t, "one more", deep.ask(levels+"x", 0), mqtt.QuotaExceeded)
	other := b.connect("other").subscribe("plant/+/temp", 0)
	deep.leave()
	other.subscribe(levels+"x", 0)
}
