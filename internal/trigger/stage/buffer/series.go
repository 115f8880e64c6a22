package buffer

import (
	"cmp"
	"slices"
	"time"

	"sluice/internal/value"
	"sluice/internal/wire"
)

// A series is compacted when it has compactAt runs. That keeps apart the newest
// runs, all within `grace`, and those on either side of the widest gaps.
const (
	compactAt  = 128
	keptNewest = 16
	keptGaps   = 16
)

// series holds a field's readings in a window, for the forwards that depend on their
// order. So that its size is bounded, neighbouring readings are merged into runs. A
// late reading can go between two runs, as when a device fills a gap, but not into one.
// Times are counted from the start of the window.
type series struct {
	// data is the runs in stored form, in the order in which they were added.
	data []byte
	// runs counts them, and compacted is how many the last compaction left.
	runs, compacted int
	// mergedUntil is the end of the last run that has more than one reading.
	mergedUntil int64
	// stored is how much of data the store has.
	stored int
}

// reading is a value that is not null, and its time.
type reading struct {
	at    int64
	value value.Value
}

// run is one reading, or several that follow each other with what lies between them.
type run struct {
	first, last reading
	merged      bool
	// falls is what the counter's resets and wraps add to the difference from first to last.
	falls sum
	// area is the values times their seconds, over the covered time.
	area    float64
	covered int64
	shares  []share
}

// share is the time spent in one value.
type share struct {
	name  string
	spent int64
}

func (s *series) add(at int64, v value.Value) {
	s.data = v.Append(wire.AppendInt(append(s.data, 0), at))
	s.runs++
}

func (s *series) crowded() bool { return s.runs >= max(compactAt, 2*s.compacted) }

func (u *run) append(dst []byte) []byte {
	if !u.merged {
		return u.first.value.Append(wire.AppendInt(append(dst, 0), u.first.at))
	}
	dst = u.first.value.Append(wire.AppendInt(append(dst, 1), u.first.at))
	dst = u.falls.append(u.last.value.Append(wire.AppendInt(dst, u.last.at)))
	dst = wire.AppendUint(wire.AppendInt(appendFloat(dst, u.area), u.covered), uint64(len(u.shares)))
	for _, s := range u.shares {
		dst = wire.AppendInt(wire.AppendString(dst, s.name), s.spent)
	}
	return dst
}

func readReading(r *wire.Reader) reading {
	at := r.Int()
	v, _ := value.Read(r) // null if it is damaged
	return reading{at, v}
}

func (u *run) read(r *wire.Reader) {
	*u = run{merged: r.Byte() != 0, first: readReading(r)}
	u.last = u.first
	if !u.merged {
		return
	}
	u.last = readReading(r)
	u.falls.read(r)
	u.area, u.covered = readFloat(r), r.Int()
	u.shares = make([]share, r.Count())
	for i := range u.shares {
		u.shares[i] = share{r.String(), r.Int()}
	}
}

func (s *series) append(dst []byte, fresh bool) []byte {
	if fresh {
		s.stored = 0
	}
	dst = wire.AppendBytes(wire.AppendUint(dst, uint64(s.stored)), s.data[s.stored:])
	s.stored = len(s.data)
	return wire.AppendInt(wire.AppendUint(wire.AppendUint(dst, uint64(s.runs)), uint64(s.compacted)), s.mergedUntil)
}

func (s *series) read(r *wire.Reader) {
	unchanged := min(r.Uint(), uint64(len(s.data)))
	s.data = append(s.data[:unchanged], r.Bytes()...)
	s.runs, s.compacted, s.mergedUntil, s.stored = int(r.Uint()), int(r.Uint()), r.Int(), len(s.data)
}

// sequencer works on series. Its buffers are reused from one to the next.
type sequencer struct {
	shape  *shape
	wanted forwards
	runs   []run
	order  []*run
	gaps   []int64
	// places indexes the shares of the run that is being extended, once it has many.
	places map[string]int
}

// sorted gives the runs of s in the order of their time. They point into s.
func (q *sequencer) sorted(s *series) []*run {
	q.runs, q.order = q.runs[:0], q.order[:0]
	for r := wire.NewReader(s.data); r.Len() > 0; {
		q.runs = append(q.runs, run{})
		q.runs[len(q.runs)-1].read(&r)
	}
	for i := range q.runs {
		q.order = append(q.order, &q.runs[i])
	}
	slices.SortStableFunc(q.order, func(a, b *run) int { return cmp.Compare(a.first.at, b.first.at) })
	return q.order
}

// fits reports whether a reading at this time falls outside all merged runs.
func (q *sequencer) fits(s *series, at int64) bool {
	return at >= s.mergedUntil || !slices.ContainsFunc(q.sorted(s), func(u *run) bool { return u.first.at <= at && at < u.last.at })
}

// compact merges runs. Those that start after the time recent stay apart.
func (q *sequencer) compact(s *series, r *reduction, recent int64) {
	runs := q.sorted(s)
	end := max(len(runs)-keptNewest, 0)
	for end > 0 && runs[end-1].first.at > recent {
		end--
	}
	s.compacted = s.runs
	if end <= keptGaps+1 {
		return
	}
	q.wanted, q.gaps = r.wanted, q.gaps[:0]
	for i := 1; i < end; i++ {
		q.gaps = append(q.gaps, runs[i].first.at-runs[i-1].last.at)
	}
	slices.Sort(q.gaps)
	widestMerged := q.gaps[len(q.gaps)-keptGaps-1]

	data := make([]byte, 0, len(s.data)/2)
	s.runs, s.stored = 0, 0
	for i := 0; i < len(runs); s.runs++ {
		u := runs[i]
		q.places = nil
		for i++; i < end && runs[i].first.at-u.last.at <= widestMerged; i++ {
			q.extend(u, runs[i])
		}
		if u.merged {
			s.mergedUntil = u.last.at
		}
		data = u.append(data)
	}
	s.data, s.compacted = data, s.runs
}

// extend adds next to u.
func (q *sequencer) extend(u, next *run) {
	q.last(u, next.first.at)
	if before := u.last.value; q.wanted.has(increase) && less(next.first.value, before) {
		if wrap := q.shape.wrap; !wrap.IsNull() && before.Float() >= 0.9*wrap.Float() {
			before = wrap
		}
		u.falls.addNumber(before)
	}
	u.falls.addSum(&next.falls)
	u.area, u.covered, u.last, u.merged = u.area+next.area, u.covered+next.covered, next.last, true
	for _, s := range next.shares {
		q.spend(u, s)
	}
}

func less(a, b value.Value) bool {
	order, _ := value.Compare(a, b) // both are numbers
	return order < 0
}

// last lets the last value of u last until a time, within the window and within `hold`.
func (q *sequencer) last(u *run, until int64) {
	spent := min(until, u.last.at+q.shape.hold) - max(0, u.last.at)
	if spent <= 0 {
		return
	}
	v := u.last.value
	u.area, u.covered = u.area+v.Float()*time.Duration(spent).Seconds(), u.covered+spent
	switch {
	case !q.wanted.has(durations):
	case v.Kind() == value.KindString:
		q.spend(u, share{v.Str(), spent})
	default:
		q.spend(u, share{string(v.AppendText(nil)), spent})
	}
}

func (q *sequencer) spend(u *run, s share) {
	const searched = 16
	place, found := q.places[s.name]
	if q.places == nil {
		place = slices.IndexFunc(u.shares, func(other share) bool { return other.name == s.name })
		found = place >= 0
	}
	if found {
		u.shares[place].spent += s.spent
		return
	}
	u.shares = append(u.shares, s)
	if len(u.shares) <= searched {
		return
	}
	if q.places == nil {
		q.places = map[string]int{}
	}
	for i := len(q.places); i < len(u.shares); i++ {
		q.places[u.shares[i].name] = i
	}
}

// findings is a whole window as one run. Its first value is null if there has been no reading.
type findings struct{ run }

// find goes through a series, from the reading before it until a time.
func (q *sequencer) find(s *series, r *reduction, before reading, until int64) findings {
	runs, u := q.sorted(s), run{first: before, last: before}
	q.wanted, q.places = r.wanted, nil
	if before.value.IsNull() {
		if len(runs) == 0 {
			return findings{}
		}
		u, runs = *runs[0], runs[1:]
	}
	for _, next := range runs {
		q.extend(&u, next)
	}
	q.last(&u, until)
	return findings{u}
}

func (f *findings) give(forward forward) value.Value {
	switch {
	case forward == durations:
		fields := make([]value.Field, len(f.shares))
		for i, s := range f.shares {
			fields[i] = value.Field{Name: s.name, Value: value.Float(time.Duration(s.spent).Seconds()).Whole()}
		}
		return value.Object(fields)
	case f.first.value.IsNull():
		return value.Null()
	case forward == increase:
		var rise sum
		rise.addNumber(f.last.value)
		rise.subtractNumber(f.first.value)
		rise.addSum(&f.falls)
		return rise.total()
	case f.covered == 0:
		return f.last.value
	}
	return value.Float(f.area / time.Duration(f.covered).Seconds())
}
