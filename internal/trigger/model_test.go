package trigger_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// plan is a random trigger that goes by arrival. Lengths are in seconds, and 0 leaves a key out.
type plan struct {
	where                    bool
	within                   int
	buffered, byKey          bool
	size, wait, every, grace int
	above, nth               int
	discard                  bool
	watched                  bool
	hold, silent             int
}

func randomPlan(r *rand.Rand) plan {
	flip := func() bool { return r.IntN(2) == 0 }
	maybe := func(least, most int) int { return r.IntN(2) * (least + r.IntN(most-least+1)) }
	p := plan{where: flip(), within: maybe(1, 9), buffered: r.IntN(4) > 0, byKey: r.IntN(4) > 0, watched: flip()}
	for p.buffered && p.size+p.wait+p.every == 0 {
		p.size, p.wait, p.every = maybe(3, 6), maybe(1, 15), maybe(2, 6)
	}
	p.grace, p.above, p.nth, p.discard = min(p.every, 1)*maybe(1, 4), maybe(7, 8), maybe(1, 3), flip()
	p.hold, p.silent = maybe(1, 6), maybe(2, 12)
	return p
}

func (p plan) yaml() string {
	var b strings.Builder
	line := func(on bool, format string, args ...any) {
		if on {
			fmt.Fprintf(&b, format+"\n", args...)
		}
	}
	line(true, "decode: json\neach: value.items")
	line(p.where, "where: value.v != 3")
	line(p.within > 0, "dedupe: {by: value.id, within: %ds}", p.within)
	result := `[reason, key, value, topic, index, parent.n`
	if p.buffered {
		line(true, "buffer:\n  of: value.v\n  forward: [all, first, last, minimum, maximum, average, sum, count]")
		line(p.byKey, "  by: topic")
		line(p.size > 0, "  size: %d", p.size)
		line(p.wait > 0, "  wait: %ds", p.wait)
		line(p.every > 0, "  every: %ds\n  grace: %ds", p.every, p.grace)
		line(p.above+p.nth > 0, "  early:\n    others: %s", map[bool]string{true: "discard", false: "forward"}[p.discard])
		line(p.above > 0, "    any: [{greater: %d}]", p.above)
		line(p.nth > 0, "    when: value.v == 0\n    nth: %d", p.nth)
		result += ", count, opened.Unix()"
	}
	if p.watched {
		line(true, "watch:\n  for: %ds", p.hold)
		line(p.silent > 0, "  silent: %ds", p.silent)
		line(p.buffered, "  of: value.maximum > 4")
		line(!p.buffered, "  of: value.v > 4")
		line(!p.buffered && p.byKey, "  by: topic")
		result += ", previous"
	}
	if !p.buffered && !p.watched {
		result = `[topic, index, parent.n`
	}
	line(true, "map: '%s]'", result)
	return b.String()
}

// reading is one item of a message.
type reading struct {
	ID int  `json:"id"`
	V  *int `json:"v"`

	topic    string
	index, n int
}

// outcome is what reaches the watch.
type outcome struct {
	key   any
	last  reading
	extra []any
}

type modelBuffer struct {
	key           any
	since, opened int
	readings      []reading
}

type modelWatch struct {
	outcome
	state, next         *bool
	nextSince, nextTurn int
	heardAt, heardTurn  int
	silent              bool
}

// model is the specification, written as plainly as it can be: it keeps every
// reading, and looks at everything once a second.
type model struct {
	plan
	now, listening, turn int
	seen                 map[int]int
	buffers              []*modelBuffer
	watches              map[any]*modelWatch
	calls                []string
}

func (m *model) call(parts ...any) {
	text, _ := json.Marshal(parts)
	m.calls = append(m.calls, fmt.Sprintf("%d %s", m.now, text))
}

func (m *model) take(r reading) {
	if m.where && r.V != nil && *r.V == 3 {
		return
	}
	if last, ok := m.seen[r.ID]; ok && m.now-last < m.within {
		return
	}
	m.seen[r.ID] = m.now
	var key any
	if m.byKey {
		key = r.topic
	}
	switch {
	case m.buffered:
		m.collect(key, r)
	case m.watched:
		m.observe(outcome{key: key, last: r}, r.V)
	default:
		m.call(r.topic, r.index, r.n)
	}
}

func (m *model) collect(key any, r reading) {
	alone := &modelBuffer{key: key, since: m.now, opened: m.now, readings: []reading{r}}
	if m.every > 0 {
		alone.opened -= alone.opened % m.every
	}
	var open *modelBuffer
	place := 1
	for _, b := range m.buffers {
		if b.key == key && (m.every == 0 || b.opened == alone.opened) {
			open, place = b, len(b.readings)+1
		}
	}
	switch {
	case r.V != nil && (m.above > 0 && *r.V > m.above || m.nth > 0 && place%m.nth == 0 && *r.V == 0):
		if open != nil && m.discard {
			m.remove(open)
		} else if open != nil {
			m.close(open, "early")
		}
		m.close(alone, "early")
	case open == nil:
		m.buffers = append(m.buffers, alone)
	default:
		if open.readings = append(open.readings, r); place == m.size {
			m.close(open, "size")
		}
	}
}

func (m *model) remove(b *modelBuffer) {
	m.buffers = slices.DeleteFunc(m.buffers, func(other *modelBuffer) bool { return other == b })
}

func (m *model) close(b *modelBuffer, reason string) {
	m.remove(b)
	var result struct {
		All     []*int   `json:"all"`
		First   *int     `json:"first"`
		Last    *int     `json:"last"`
		Minimum *int     `json:"minimum"`
		Maximum *int     `json:"maximum"`
		Average *float64 `json:"average"`
		Sum     *int     `json:"sum"`
		Count   int      `json:"count"`
	}
	var numbers []int
	sum := 0
	for _, r := range b.readings {
		if result.All = append(result.All, r.V); r.V != nil {
			numbers, sum = append(numbers, *r.V), sum+*r.V
		}
	}
	if n := len(numbers); n > 0 {
		result.First, result.Last, result.Sum, result.Count = &numbers[0], &numbers[n-1], &sum, n
		result.Minimum, result.Maximum, result.Average = new(slices.Min(numbers)), new(slices.Max(numbers)), new(float64(sum)/float64(n))
	}
	last := b.readings[len(b.readings)-1]
	extra := []any{len(b.readings), b.opened}
	if m.watched {
		m.observe(outcome{key: b.key, last: last, extra: extra}, result.Maximum)
	} else {
		m.call(append([]any{reason, b.key, result, last.topic, last.index, last.n}, extra...)...)
	}
}

func (m *model) observe(o outcome, v *int) {
	w := m.watches[o.key]
	if w == nil {
		w = &modelWatch{}
		m.watches[o.key] = w
	}
	m.turn++
	back := w.silent
	w.outcome, w.heardAt, w.heardTurn, w.silent = o, m.listening, m.turn, false
	switch {
	case v == nil:
	case w.state != nil && *w.state == (*v > 4):
		w.next = nil
	case w.next == nil || *w.next != (*v > 4):
		w.next, w.nextSince, w.nextTurn = new(*v > 4), m.now, m.turn
	}
	if w.next != nil && m.hold == 0 {
		m.settle(w, back)
	} else if back {
		m.report(w, "back", w.state)
	}
}

func (m *model) settle(w *modelWatch, back bool) {
	switch {
	case back:
		m.report(w, "back", w.next)
	case w.state == nil:
		m.report(w, "first", w.next)
	default:
		m.report(w, "change", w.next)
	}
	w.state, w.next = w.next, nil
}

func (m *model) report(w *modelWatch, reason string, state *bool) {
	m.call(slices.Concat([]any{reason, w.key, state, w.last.topic, w.last.index, w.last.n}, w.extra, []any{w.state})...)
}

func (m *model) tick(online bool) {
	if m.now++; online {
		m.listening++
	}
	for _, b := range slices.Clone(m.buffers) {
		if m.every > 0 && m.now == b.opened+m.every+m.grace {
			m.close(b, "clock")
		}
	}
	for _, b := range slices.Clone(m.buffers) {
		if m.now-b.since == m.wait {
			m.close(b, "wait")
		} else if m.every > 0 && m.now-b.since == 2*m.every+m.grace {
			m.close(b, "clock")
		}
	}
	watches := slices.Collect(maps.Values(m.watches))
	slices.SortFunc(watches, func(a, b *modelWatch) int { return cmp.Compare(a.nextTurn, b.nextTurn) })
	for _, w := range watches {
		if w.next != nil && m.now-w.nextSince == m.hold {
			m.settle(w, false)
		}
	}
	slices.SortFunc(watches, func(a, b *modelWatch) int { return cmp.Compare(a.heardTurn, b.heardTurn) })
	for _, w := range watches {
		if m.silent > 0 && !w.silent && m.listening-w.heardAt == m.silent {
			w.silent = true
			m.report(w, "silent", w.state)
		}
	}
}

func (m *model) held() (n uint64) {
	for _, b := range m.buffers {
		n += uint64(len(b.readings))
	}
	return n
}

func (m *model) randomMessage(random *rand.Rand, n int) (topic, payload string) {
	topic = fmt.Sprint("t/", random.IntN(3))
	items := make([]reading, random.IntN(4))
	for i := range items {
		items[i] = reading{ID: random.IntN(40), topic: topic, index: i, n: n}
		if random.IntN(8) > 0 {
			items[i].V = new(random.IntN(10))
		}
		m.take(items[i])
	}
	text, _ := json.Marshal(map[string]any{"n": n, "items": items})
	return topic, string(text)
}

// The model sees every second, so this also shows that a backlog, whose clock
// jumps from batch to batch, gives what live traffic would have.
func TestStagesAgreeWithANaiveModel(t *testing.T) {
	t.Parallel()
	reasons := map[string]int{}
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 3))
		m := &model{plan: randomPlan(random), now: int(noon / 1e9), seen: map[int]int{}, watches: map[any]*modelWatch{}}
		r := newRig(t, m.yaml(), packedIf(seed%2 == 1))
		for step := range 150 {
			switch roll := random.IntN(20); {
			case roll < 10:
				r.send(m.randomMessage(random, step))
			case roll < 14:
				passTime(t, m, r, 1+random.IntN(1+random.IntN(14)), roll < 13)
			case roll < 17:
				r.commit()
			case roll < 18:
				r.snapshot()
			default:
				r.restart()
			}
			var got []string
			for _, c := range r.calls {
				got = append(got, fmt.Sprintf("%d %s", c.Time/1e9, c.Value.Data))
				reasons[strings.Split(string(c.Value.Data), `"`)[1]]++
			}
			if held := r.logic.Counts().Buffered; !slices.Equal(got, m.calls) || held != m.held() || len(r.errors) > 0 {
				t.Fatalf("seed %d, step %d:\n%s\ngot  %v, holding %d\nwant %v, holding %d\ndead %v", seed, step, m.yaml(), got, held, m.calls, m.held(), r.errors)
			}
			r.calls, m.calls = nil, nil
		}
	}
	for _, reason := range strings.Fields("size wait clock early first change silent back") {
		if reasons[reason] < 20 {
			t.Errorf("only %d calls had the reason %s", reasons[reason], reason)
		}
	}
}

func passTime(t *testing.T, m *model, r *rig, seconds int, online bool) {
	t.Helper()
	wait, due := r.logic.Due(r.now)
	for second := range seconds {
		if m.tick(online); len(m.calls) > 0 && (!due || wait > time.Duration(second+1)*time.Second) {
			t.Fatalf("Due said %v, %v, but %v came after %d s", wait, due, m.calls, second+1)
		}
	}
	if online {
		r.pass(time.Duration(seconds) * time.Second)
	} else {
		r.passOffline(time.Duration(seconds) * time.Second)
	}
}
