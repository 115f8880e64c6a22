package broker_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// collect reads and acknowledges n QoS 1 messages, and gives them by their first word.
func (p *peer) collect(n int) map[string]bool {
	p.t.Helper()
	got := map[string]bool{}
	for range n {
		m := p.peek()
		p.answer(mqtt.PUBACK, m.ID)
		word, _, _ := strings.Cut(string(m.Payload), " ")
		got[word] = true
	}
	return got
}

func TestAMembersUnacknowledgedMessagesGoToTheOthers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options []option
		padding int
		ended   bool
	}{
		"clean, in memory":           {},
		"clean, spilled to disk":     {padding: 100 << 10},
		"persistent, and then ended": {options: []option{resuming}, ended: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const total = 100
			b := start(t, "")
			first := b.connect("first", append(c.options, with(mqtt.ReceiveMaximum, 3))...).subscribe("$share/g/a", 1).subscribe("own", 1)
			b.publish("own", "private", 1, false)
			for i := range total {
				b.publish("a", strconv.Itoa(i)+" "+strings.Repeat("x", c.padding), 1, false)
			}
			same(t, "spilled", b.Used() > 0, c.padding > 0 || c.ended)
			second := b.connect("second").subscribe("$share/g/a", 1)
			// Of the three in flight, it acknowledges only the last: message 1.
			first.peek()
			first.peek()
			first.answer(mqtt.PUBACK, first.peek().ID)
			first.peek()
			must(t, first.conn.Close())
			if c.ended {
				_, found, err := b.EndSession(t.Context(), b.Sessions(0, 1)[0].ID)
				same(t, "ended", found && err == nil, true)
			}
			got := second.collect(total - 1)
			for i := range total {
				same(t, fmt.Sprint("message ", i), got[strconv.Itoa(i)], i != 1)
			}
			second.ping()
			testbed.Eventually(t, "the queues' rows to go", func() bool { return b.Used() == 0 && b.rows("broker_sessions") == 0 })
		})
	}
}

func TestAQoS2MessageThatWasSentIsNotHandedOver(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	first := b.connect("first", with(mqtt.ReceiveMaximum, 1)).subscribe("$share/g/a", 2)
	b.publish("a", "sent", 2, false)
	b.publish("a", "waiting", 2, false)
	second := b.connect("second").subscribe("$share/g/a", 1)
	first.peek()
	must(t, first.conn.Close())
	second.receive("waiting")
	second.ping()
}

func TestLoansAreBoundedAndPaidBack(t *testing.T) {
	t.Parallel()
	b := start(t, "")
	member := b.connect("member").subscribe("$share/g/a", 1)
	for i := range 12 {
		b.publish("a", strconv.Itoa(i)+" "+strings.Repeat("x", 1<<20), 1, false)
	}
	var ids []uint16
	for range 4 {
		ids = append(ids, member.peek().ID)
	}
	member.ping()
	for _, id := range ids {
		member.answer(mqtt.PUBACK, id)
	}
	same(t, "the rest", len(member.collect(8)), 8)
}

func TestEndingAnAbandonedSessionFreesItsPublishers(t *testing.T) {
	t.Parallel()
	b := start(t, "limits: {queue: 1KiB, queue_full: wait}")
	b.connect("gone", resuming).subscribe("a", 1).leave()
	pub := b.connect("pub")
	pub.publish(note("a", strings.Repeat("x", 2000), 1))
	pub.send(note("a", "held", 1))
	testbed.Eventually(t, "the publisher to wait", func() bool { return b.Status().Waiting == 1 })
	gone := b.Sessions(0, 10)[0]
	same(t, "listed", fmt.Sprint(gone.Client, gone.Connected, gone.Full, gone.Filters), "gonefalse true [a]")
	contains(t, b.Status().Error, fmt.Sprintf("client \"gone\"; let it take them, discard them with `sluice session end %d`", gone.ID))
	same(t, "the next page", b.Sessions(gone.ID, 10)[0].Client, "pub")

	_, found, err := b.EndSession(t.Context(), gone.ID)
	same(t, "ended", found && err == nil, true)
	pub.ack(mqtt.PUBACK)
	same(t, "session present after a crash", b.crash().connect("gone", resuming).connack.SessionPresent, false)

	_, _, err = b.EndSession(t.Context(), b.Sessions(0, 1)[0].ID)
	must(t, err)
	same(t, "reason", pub.closed(), mqtt.AdministrativeAction)
}
