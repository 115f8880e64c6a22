package broker_test

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

// valve is a quota that the test opens and shuts.
type valve struct{ shut atomic.Bool }

func (v *valve) Full() error {
	if v.shut.Load() {
		return errors.New("the valve is shut")
	}
	return nil
}

func TestOfflineQueueSurvivesACrash(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.connect("sub", v311, resuming).subscribe("a/#", 1).leave()
	pub := b.connect("pub")
	for i := range 100 {
		pub.publish(note("a/b", strconv.Itoa(i), 1))
	}
	used := b.Used()
	b = b.crash()
	same(t, "bytes used, counted afresh", used > 0 && b.Used() == used, true)
	sub := b.connect("sub", v311, resuming)
	same(t, "session present", sub.connack.SessionPresent, true)
	for i := range 100 {
		sub.receive(strconv.Itoa(i))
	}
	testbed.Eventually(t, "the queue's rows to go", func() bool { return b.Used() == 0 })
	same(t, "rows", b.rows("broker_queue")+b.rows("broker_batches"), 0)

	b = b.restart()
	b.publish("a/c", "later", 1, false)
	same(t, "DUP", b.connect("sub", v311, resuming).receive("later").Duplicate, false)
}

func TestOneCommitHoldsAMessageForEveryone(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	one, two := b.trigger("one", nil, "a/#", "a/+", "+/b"), b.trigger("two", nil, "a/b")
	b.Subscribe([]journal.Subscription{one, two})
	for i := range 5 {
		b.connect(strconv.Itoa(i), resuming).subscribe("a/b", 2)
	}
	pub := b.connect("pub", resuming)
	before := b.commits()
	pub.send(message.Message{Topic: "a/b", Payload: []byte("x"), QoS: 2, Retained: true})
	pub.ack(mqtt.PUBREC)

	same(t, "commits", b.commits()-before, 1)
	same(t, "batches", b.rows("broker_batches"), 1)
	same(t, "queue rows", b.rows("broker_queue"), 5)
	same(t, "retained", b.rows("broker_retained"), 1)
	same(t, "overlapping filters", summary(journaled(t, one)), "a/b=x")
	same(t, "second trigger", summary(journaled(t, two)), "a/b=x")
}

func TestNothingDurableMeansNoCommit(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	kept := b.connect("kept", resuming).subscribe("a", 0)
	before := b.commits()
	sub, pub := b.connect("sub").subscribe("a", 1), b.connect("pub")
	for qos := range byte(3) {
		pub.publish(note("a", "x", qos))
		sub.receive("x")
		kept.receive("x")
	}
	pub.leave()
	same(t, "commits", b.commits(), before)
}

func TestAFailingDiskHoldsUpOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	run := func(statement string) {
		must(t, b.store.Commit(t.Context(), func(tx *sqlite.Tx) error { _, err := tx.Exec(statement); return err }))
	}
	kept, clean := b.connect("kept", resuming).subscribe("kept", 1), b.connect("clean").subscribe("clean", 1)
	run(`CREATE TRIGGER fail BEFORE INSERT ON broker_batches BEGIN SELECT RAISE(FAIL, 'no room'); END`)
	pub := b.connect("pub")
	pub.send(note("kept", "1", 1))
	testbed.Eventually(t, "the failure in status", func() bool { return strings.Contains(b.Status().Error, "no room") })
	pub.ping()
	kept.ping()
	b.connect("other").publish(note("clean", "2", 1))
	clean.receive("2")

	run(`DROP TRIGGER fail`)
	pub.ack(mqtt.PUBACK)
	kept.receive("1")
	same(t, "state", b.Status().State, true)
}

func TestResentQoS2IsTakenOnceAcrossACrash(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.Subscribe([]journal.Subscription{b.trigger("all", nil, "#")})
	pub := b.connect("pub", resuming)
	id := pub.send(note("a", "1", 2))
	pub.ack(mqtt.PUBREC)

	b = b.crash()
	all := b.trigger("all", nil, "#")
	b.Subscribe([]journal.Subscription{all})
	pub = b.connect("pub", resuming)
	same(t, "id", pub.send(note("a", "1", 2)), id)
	pub.ack(mqtt.PUBREC)
	pub.answer(mqtt.PUBREL, id)
	same(t, "PUBCOMP", pub.ack(mqtt.PUBCOMP).Reason, mqtt.Success)

	b = b.crash()
	all = b.trigger("all", nil, "#")
	b.Subscribe([]journal.Subscription{all})
	b.connect("pub", resuming).publish(note("a", "2", 2))
	same(t, "journal", summary(journaled(t, all)), "a=1 a=2")
}

func TestOutboundQoS2SurvivesACrash(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	sub := b.connect("sub", resuming).subscribe("a", 2)
	b.publish("a", "1", 2, false)
	first := sub.peek()
	b.publish("a", "2", 2, false)
	second := sub.peek()
	sub.answer(mqtt.PUBREC, first.ID)
	sub.ack(mqtt.PUBREL)
	b.publish("a", "3", 2, false)
	third := sub.peek()

	sub = b.crash().connect("sub", resuming)
	same(t, "released id", sub.ack(mqtt.PUBREL).ID, first.ID)
	for _, before := range []mqtt.Publish{second, third} {
		again := sub.receive(string(before.Payload))
		same(t, "id", again.ID, before.ID)
		same(t, "DUP", again.Duplicate, true)
	}
}

func TestBurstToASlowSubscriberArrivesWholeInFlatMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves 80 MB through the store")
	}
	const count, size = 200_000, 200
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for name, options := range map[string][]option{"clean": {v311}, "persistent": {resuming}} {
		t.Run(name, func(t *testing.T) {
			b := start(t, "")
			sub, before := b.connect("sub", options...).subscribe("a", 1), heap()
			must(t, b.connect("pub").flood("a", 0, count, size, 2000))
			if grown := heap() - before; grown > count*size/3 {
				t.Errorf("the heap grew by %d bytes for %d bytes of messages", grown, count*size)
			}
			must(t, sub.absorb(count))
			testbed.Eventually(t, "the queue's rows to go", func() bool { return b.rows("broker_batches") == 0 })
			same(t, "queued", b.Status().Queued, 0)
		})
	}
}

func TestAFullQueueSlowsItsPublishers(t *testing.T) {
	t.Parallel()
	b := start(t, "limits: {queue: 1KiB, queue_full: wait}")
	b.connect("sub", resuming).subscribe("a", 1).leave()
	pub, large := b.connect("pub", v311), strings.Repeat("x", 1024)
	pub.publish(note("a", large, 1))
	pub.send(note("a", "2", 1))
	pub.send(note("elsewhere", "3", 1))
	pub.ping()
	contains(t, b.Status().Error, `waiting for client "sub"`)
	report := b.Publish(t.Context(), []message.Publication{{Topic: "b"}, {Topic: "a", QoS: 1}})
	if report.Done != 1 || report.Err == nil || message.Sort(report.Err).Severity != message.IsOutage {
		t.Fatalf("got %+v, want an outage after the first", report)
	}

	sub := b.connect("sub", resuming)
	sub.receive(large)
	sub.receive("2")
	same(t, "first", pub.ack(mqtt.PUBACK).ID, 2)
	same(t, "second", pub.ack(mqtt.PUBACK).ID, 3)
	same(t, "error", b.Status().Error, "")
}

func TestAFullJournalHoldsUpOnlyItsPublishers(t *testing.T) {
	t.Parallel()
	b, quota := start(t, ""), &valve{}
	full, free := b.trigger("full", quota, "a"), b.trigger("free", nil, "+")
	b.Subscribe([]journal.Subscription{full, free})
	quota.shut.Store(true)
	held := b.connect("held")
	held.send(note("a", "1", 1))
	held.ping()
	b.connect("other").publish(note("b", "2", 1))
	contains(t, b.Status().Error, "trigger full takes no messages: the valve is shut")

	quota.shut.Store(false)
	held.ack(mqtt.PUBACK)
	same(t, "full", summary(journaled(t, full)), "a=1")
	same(t, "free", summary(journaled(t, free)), "b=2 a=1")
}

func TestAPublisherThatIsNoLongerReadStillHearsPings(t *testing.T) {
	t.Parallel()
	disk := &valve{}
	b := start(t, "", func(o *broker.Options) { o.Full = disk.Full })
	b.connect("sub", resuming).subscribe("a", 1).leave()
	disk.shut.Store(true)
	pub := b.connect("pub", func(c *mqtt.Connect) { c.KeepAlive = 2 })
	pub.send(note("a", strings.Repeat("x", 300<<10), 1))
	pub.expect(mqtt.PINGRESP)
	disk.shut.Store(false)
	testbed.Eventually(t, "PUBACK", func() bool {
		frame, err := pub.next()
		must(t, err)
		return frame.Type == mqtt.PUBACK
	})
}

func TestOversizedMessages(t *testing.T) {
	t.Parallel()
	b := start(t, "", func(o *broker.Options) { o.MaxMessage = 2000 })
	all := b.trigger("all", nil, "#")
	b.Subscribe([]journal.Subscription{all})
	pub, large := b.connect("pub", v311), strings.Repeat("x", 5000)
	pub.publish(note("a", large, 1))
	pub.publish(note("a", "small", 1))
	got := journaled(t, all)
	same(t, "size and kept bytes", fmt.Sprint(len(got), got[0].Size, len(got[0].Payload), got[1].Size), "2 5000 1024 0")

	// A client could not be given it, so it is not acknowledged.
	b.connect("sub").subscribe("a", 1)
	pub = b.connect("pub5")
	pub.send(note("a", large, 1))
	same(t, "reason", pub.closed(), mqtt.PacketTooLarge)
	contains(t, b.logs.String(), "raise limits.message")
}

func TestWillsOutliveACrash(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.connect("sub", resuming).subscribe("state/+", 1).leave()
	b.connect("polite", will("state/polite", "wrong", 0), resuming).leave()
	b.connect("clean", will("state/clean", "gone", 0))
	testbed.Eventually(t, "the will to be stored", func() bool { return b.rows("broker_sessions") == 3 })

	b = b.crash()
	sub := b.connect("sub", resuming)
	sub.receive("gone")
	sub.ping()
	testbed.Eventually(t, "the clean session to go", func() bool { return b.rows("broker_sessions") == 2 })
}

func TestACleanSessionLeavesNothingAfterACrash(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	b.connect("slow", with(mqtt.ReceiveMaximum, 1)).subscribe("a", 1)
	must(t, b.connect("pub").flood("a", 0, 100, 64<<10, 10))
	if b.rows("broker_batches") == 0 {
		t.Fatal("the queue did not go to disk")
	}
	b = b.crash()
	testbed.Eventually(t, "its rows to go", func() bool { return b.rows("broker_batches")+b.rows("broker_queue") == 0 })
}
