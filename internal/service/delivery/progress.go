package delivery

import (
	"cmp"
	"slices"

	"sluice/internal/message"
	"sluice/internal/wire"
)

// Counts says what became of the calls that are finished.
type Counts struct {
	Delivered uint64
	// Dead counts the calls that were given up, and Discarded those that a full
	// backlog dropped.
	Dead, Discarded uint64
}

// Finished is the number of calls that no longer wait.
func (c Counts) Finished() uint64 { return c.Delivered + c.Dead + c.Discarded }

// progress is how far one service has come in one outbox.
type progress struct {
	Counts
	// next is the first outbox record that is not finished.
	next uint64
	// done are the calls of run, from that record on, that are finished.
	run  uint64
	done spans
	// early are later calls, of any run, that a probe has delivered.
	early []place
}

// place is a call's id within its stream.
type place struct{ run, n uint64 }

func (p *progress) finished(id message.CallID) bool {
	return id.Run == p.run && p.done.has(id.N) || slices.Contains(p.early, place{id.Run, id.N})
}

func (p *progress) clone() progress {
	c := *p
	c.done, c.early = slices.Clone(p.done), slices.Clone(p.early)
	return c
}

func (p *progress) marshal() []byte {
	var data []byte
	for _, n := range [...]uint64{p.Delivered, p.Dead, p.Discarded, p.next, p.run, uint64(len(p.done))} {
		data = wire.AppendUint(data, n)
	}
	for _, s := range p.done {
		data = wire.AppendUint(wire.AppendUint(data, s.first), s.last-s.first)
	}
	for _, e := range p.early {
		data = wire.AppendUint(wire.AppendUint(data, e.run), e.n)
	}
	return data
}

func (p *progress) unmarshal(data []byte) error {
	r := wire.NewReader(data)
	*p = progress{Counts: Counts{Delivered: r.Uint(), Dead: r.Uint(), Discarded: r.Uint()}, next: r.Uint(), run: r.Uint()}
	for range r.Count() {
		first := r.Uint()
		p.done = append(p.done, span{first, first + r.Uint()})
	}
	for r.Len() > 0 && r.Err() == nil {
		p.early = append(p.early, place{r.Uint(), r.Uint()})
	}
	return r.Err()
}

// span is the call numbers from first to last, both included.
type span struct{ first, last uint64 }

// spans is a set of call numbers, sorted, with no two spans touching.
type spans []span

// find gives the index of the first span that ends at n or later.
func (s spans) find(n uint64) int {
	i, _ := slices.BinarySearchFunc(s, n, func(s span, n uint64) int { return cmp.Compare(s.last, n) })
	return i
}

func (s spans) has(n uint64) bool {
	i := s.find(n)
	return i < len(s) && s[i].first <= n
}

func (s spans) with(added span) spans {
	from := s.find(added.first - 1)
	to := from
	for ; to < len(s) && s[to].first <= added.last+1; to++ {
		added = span{min(added.first, s[to].first), max(added.last, s[to].last)}
	}
	return slices.Replace(s, from, to, added)
}
