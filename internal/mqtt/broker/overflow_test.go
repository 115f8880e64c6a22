package broker_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
	"sluice/internal/testing/testbed"
)

// publishNumbers publishes from to before until, in random batches with 100 bytes each.
func (b *bed) publishNumbers(from, until int, qos byte, random *rand.Rand) {
	b.t.Helper()
	for from < until {
		var pubs []message.Publication
		for end := min(until, from+1+random.IntN(150)); from < end; from++ {
			pubs = append(pubs, message.Publication{Topic: "a", Payload: fmt.Appendf(nil, "%-100d", from), QoS: qos})
		}
		same(b.t, "published", b.Publish(b.t.Context(), pubs).Done, len(pubs))
	}
}

// numbersUntil reads and acknowledges rising numbers up to last, and gives them.
func (p *peer) numbersUntil(last int) (got []int) {
	p.t.Helper()
	for len(got) == 0 || got[len(got)-1] != last {
		frame, err := p.next()
		must(p.t, err)
		if frame.Type == mqtt.PUBREL {
			var release mqtt.Ack
			must(p.t, release.Decode(frame, p.version))
			p.answer(mqtt.PUBCOMP, release.ID)
			continue
		}
		var m mqtt.Publish
		must(p.t, m.Decode(frame, p.version))
		n, err := strconv.Atoi(strings.TrimSpace(string(m.Payload)))
		must(p.t, err)
		if len(got) > 0 && n <= got[len(got)-1] {
			p.t.Fatalf("%d follows %v", n, got)
		}
		got = append(got, n)
		p.answer(mqtt.FirstAnswer(m.QoS), m.ID)
	}
	return got
}

func TestAnAbsentSubscriberLosesItsOldestMessages(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		const total, limit = 1000, 16 << 10
		random, qos := rand.New(rand.NewPCG(seed, 0)), byte(1+seed%2)
		b := start(t, "limits: {queue: 16KiB}")
		gone := b.connect("gone", resuming).subscribe("a", qos)
		b.publishNumbers(0, 1, qos, random)
		sent := gone.peek()
		gone.leave()
		b.publishNumbers(1, total, qos, random)

		status, session := b.Status(), b.Sessions(0, 1)[0]
		contains(t, status.Error, fmt.Sprintf(`"gone" is away with a full queue, and %d messages for it were dropped`, status.Dropped))
		same(t, "a problem that holds up nobody", status.State || status.Blocking, false)
		same(t, "dropped", session.Dropped, status.Dropped)
		if session.Queued > limit*17/16 || session.Queued < limit*7/8 {
			t.Fatalf("seed %d: %d bytes are queued", seed, session.Queued)
		}
		if seed >= 2 {
			b = b.restart()
			same(t, "after a restart", b.Status().Error, status.Error)
			same(t, "queued after a restart", b.Status().Queued, session.Queued)
		}

		back := b.connect("gone", resuming)
		again := back.peek()
		same(t, "the message that was in flight", fmt.Sprint(again.ID, string(again.Payload)), fmt.Sprint(sent.ID, string(sent.Payload)))
		back.answer(mqtt.FirstAnswer(qos), again.ID)
		got := back.numbersUntil(total - 1)
		same(t, "the first that was kept", got[0], 1+int(status.Dropped))
		same(t, "kept", len(got), total-got[0])
		same(t, "problem", b.Status().Error, "")
		if qos == 1 {
			testbed.Eventually(t, "the rows to go", func() bool { return b.rows("broker_batches") == 0 && b.Used() == 0 })
		}
	}
}

func TestPublishersWaitOnlyUntilASubscriberCountsAsStalled(t *testing.T) {
	t.Parallel()
	b := start(t, "limits: {queue: 4KiB}")
	frozen, pub := b.connect("frozen", resuming, with(mqtt.ReceiveMaximum, 2)).subscribe("a", 1), b.connect("pub")
	const total = 300
	for n := range total {
		pub.send(note("a", fmt.Sprintf("%-100d", n), 1))
	}
	testbed.Eventually(t, "the publisher to wait", func() bool { return b.Status().Blocking })
	same(t, "dropped while it may be reading", b.Status().Dropped, 0)

	must(t, b.Update(t.Context(), configure(t, "limits: {queue: 4KiB, stall_time: 1ms}")))
	for range total {
		pub.ack(mqtt.PUBACK)
	}
	status := b.Status()
	contains(t, status.Error, `"frozen" is not reading`)
	same(t, "received and dropped", len(frozen.numbersUntil(total-1))+int(status.Dropped), total)
}

func TestAnAbsentSubscriberDoesNotKeepTheDiskFull(t *testing.T) {
	t.Parallel()
	var running atomic.Pointer[bed]
	used := func() int64 { return running.Load().Used() }
	b := start(t, "", func(o *broker.Options) {
		o.Stored = used
		o.Full = func() error {
			if used() > 8<<10 {
				return errors.New("the store is full")
			}
			return nil
		}
	})
	running.Store(b)
	b.connect("gone", resuming).subscribe("a", 1).leave()
	pub := b.connect("pub")
	for range 14 {
		pub.publish(note("a", strings.Repeat("x", 600), 1))
	}
	contains(t, b.Status().Error, `"gone" is away`)
}
