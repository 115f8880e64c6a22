package connection

import (
	"strings"
	"testing"

	"sluice/internal/memory"
	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

func TestALargeMessageWaitsForMemoryAndAFullJournalHoldsNone(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	var budget memory.Budget
	budget.SetLimit(64<<20, false)
	pool, hot := &budget.Network, b.trigger("hot", 1, "a")
	free := func() bool {
		all, ok := pool.TryReserve(pool.Size())
		all.Release()
		return ok
	}
	b.run(p.url, Options{Memory: pool}, hot)
	v := p.welcome(false)
	v.grant()
	b.ready(hot)
	large := strings.Repeat("x", 70<<10)

	all := must(pool.Reserve(t.Context(), pool.Size()))
	v.send(msg(1, 1, "a", large))
	v.silent()
	b.full.Store(true)
	all.Release()
	testbed.Eventually(t, "the commit to wait", func() bool { return len(journaled(hot)) == 0 && free() })
	b.full.Store(false)
	v.acked(mqtt.PUBACK, 1)
	v.send(msg(2, 1, "a", large), msg(3, 1, "a", "small"))
	v.acked(mqtt.PUBACK, 2)
	v.acked(mqtt.PUBACK, 3)
	equal(t, payloads(hot), []string{large, large, "small"})
	testbed.Eventually(t, "the memory to be given back", free)
	v.hangUp()
}
