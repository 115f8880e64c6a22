package trigger_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var timeSeeds = flag.Uint64("time-seeds", 100, "how many seeds TestTheSameMessagesGiveTheSameResults tries")

// sample is one reading of a key's true series. Times are seconds after noon.
type sample struct {
	Key     string `json:"key"`
	Unix    int64  `json:"ts"`
	Mode    string `json:"mode"`
	Counter int    `json:"counter"`
	Temp    int    `json:"temp"`

	at int
	// arrives is in milliseconds.
	arrives int
}

// timePlan is a drawn config, and how its messages arrive. Lengths are in seconds.
type timePlan struct {
	every, grace, hold, within, holdFor int
	// jitter is the most by which a message is out of order for its key.
	jitter int
	// backfill lets a key that was away send its present readings before its stored ones.
	gaps, backfill bool
	// outages are the times for which Sluice is stopped.
	outages [][2]int
	samples []sample
	packed  bool
	// edit replaces a part of the config once, at the first commit from the editAt-th message on.
	edit   [2]string
	editAt int
}

const counterSize = 1000

func drawTimePlan(r *rand.Rand) *timePlan {
	maybe := func(most int) int { return r.IntN(2) * (1 + r.IntN(most)) }
	p := &timePlan{every: []int{10, 60, 600}[r.IntN(3)], grace: maybe(20), hold: 20 + r.IntN(200), within: maybe(20), holdFor: maybe(30)}
	p.jitter, p.gaps, p.backfill = maybe(20), r.IntN(2) == 0, r.IntN(3) == 0
	for at := r.IntN(900); at < 900; at += 200 + r.IntN(900) {
		p.outages = append(p.outages, [2]int{at, at + r.IntN(200)})
	}
	for _, key := range []string{"a", "b"} {
		p.drawSeries(r, key)
	}
	p.drawWrongClock(r)
	for i := range p.samples {
		s := &p.samples[i]
		for _, outage := range p.outages {
			if s.arrives >= outage[0]*1000 && s.arrives < outage[1]*1000 {
				s.arrives = outage[1]*1000 - 1000 + (s.arrives-outage[0]*1000)/1000
			}
		}
	}
	slices.SortStableFunc(p.samples, func(a, b sample) int { return cmp.Compare(a.arrives, b.arrives) })
	return p
}

func (p *timePlan) drawSeries(r *rand.Rand, key string) {
	s, pace := sample{Key: key, Mode: "idle", Temp: 70}, 1+r.IntN(12)
	away, back := 0, 0
	if p.gaps {
		away = r.IntN(600)
		back = away + r.IntN(300)
	}
	for s.at = r.IntN(20); s.at < 900; s.at += 1 + r.IntN(pace) + r.IntN(60)/59*r.IntN(300) {
		if r.IntN(6) == 0 {
			s.Mode, s.Temp = []string{"idle", "running", "fault"}[r.IntN(3)], []int{70, 77, 90}[r.IntN(3)]
		}
		s.Counter = (s.Counter + r.IntN(60)) % counterSize
		if r.IntN(40) == 0 {
			s.Counter = r.IntN(10)
		}
		s.Unix, s.arrives = noon/1e9+int64(s.at), s.at*1000+r.IntN(p.jitter*1000+1)
		if s.at >= away && s.at < back {
			s.arrives = back*1000 - 1000 + s.at - away
			if p.backfill {
				s.arrives += 20_000
			}
		}
		p.samples = append(p.samples, s)
	}
}

// drawWrongClock adds a key whose times are anything. Nothing is asked of its results.
func (p *timePlan) drawWrongClock(r *rand.Rand) {
	for at := 0; at < 900; at += 1 + r.IntN(100) {
		offset := []int64{0, 5, 3600, 86400 * 400, -86400 * 400, -noon / 1e9}[r.IntN(6)]
		p.samples = append(p.samples, sample{Key: "wrong", Unix: noon/1e9 + int64(at) + offset, Mode: "idle", Temp: 90, arrives: at * 1000})
	}
}

// play delivers the messages, with commits and kills in between. It gives each call's value.
func (p *timePlan) play(t *testing.T, r *rand.Rand, stages ...string) (*rig, []json.RawMessage) {
	t.Helper()
	front := []string{"time: value.ts"}
	if p.within > 0 {
		front = append(front, fmt.Sprintf("reorder: {by: value.key, within: %ds}", p.within))
	}
	config := inOrder(append(front, stages...)...)
	g, now := newRig(t, config, packedIf(p.packed)), 0
	// A kill takes the calls since the last commit, and the journal's messages are handled again.
	var journal []func()
	calls, letters := 0, 0
	step := func(do func()) {
		do()
		stamp := g.now
		journal = append(journal, func() {
			g.now = stamp
			g.logic.Advance(stamp, g)
		})
	}
	for i, s := range p.samples {
		for _, outage := range p.outages {
			if start, end := outage[0]*1000, outage[1]*1000-1000; now <= start && end > start && s.arrives >= end {
				step(func() { g.pass(time.Duration(start-now) * time.Millisecond) })
				step(func() { g.passOffline(time.Duration(end-start) * time.Millisecond) })
				now = end
			}
		}
		step(func() { g.pass(time.Duration(s.arrives-now) * time.Millisecond) })
		now = s.arrives
		payload, _ := json.Marshal(s)
		g.send("t", string(payload))
		journal = append(journal, func() { g.send("t", string(payload)) })
		switch roll := r.IntN(40); {
		case roll == 0:
			g.snapshot()
		case roll < 10:
			g.commit()
		case roll < 12:
			made := fmt.Sprint(g.values(calls))
			g.calls, g.letters, g.errors = g.calls[:calls], g.letters[:letters], g.errors[:letters]
			g.restore()
			for _, again := range journal {
				again()
			}
			if remade := fmt.Sprint(g.values(calls)); remade != made {
				t.Fatalf("after a kill the same journal gave\n%s\nin place of\n%s", remade, made)
			}
			continue
		default:
			continue
		}
		if edited := strings.Replace(config, p.edit[0], p.edit[1], 1); i >= p.editAt && edited != config {
			config = edited
			g.edit(config)
			g.commit()
		}
		journal, calls, letters = nil, len(g.calls), len(g.letters)
	}
	g.pass(time.Hour)
	if held := g.logic.Counts().Buffered; held != 0 {
		t.Errorf("%d messages are still held", held)
	}
	var values []json.RawMessage
	for _, v := range g.values(0) {
		values = append(values, json.RawMessage(v))
	}
	return g, values
}

// taken gives a key's true series without its dead letters, each of which must name a remedy.
func (p *timePlan) taken(t *testing.T, g *rig, key string) (series []sample, dead int) {
	t.Helper()
	refused := map[int64]bool{}
	for i, letter := range g.letters {
		var s sample
		if err := json.Unmarshal(letter.Message.Payload, &s); err != nil {
			t.Fatalf("a result is a dead letter: %s", g.errors[i])
		}
		if !slices.ContainsFunc([]string{"within", "grace", "amend", "reorder", "sluice replay"}, func(setting string) bool { return strings.Contains(g.errors[i], setting) }) {
			t.Errorf("the dead letter %q names no remedy", g.errors[i])
		}
		refused[s.Unix] = refused[s.Unix] || s.Key == key
	}
	for _, s := range p.samples {
		if s.Key == key && refused[s.Unix] {
			dead++
		} else if s.Key == key {
			series = append(series, s)
		}
	}
	slices.SortFunc(series, func(a, b sample) int { return a.at - b.at })
	return series, dead
}

// disorder is the most by which a message of key comes after a later one.
func (p *timePlan) disorder(key string) (most int) {
	latest := 0
	for _, s := range p.samples {
		if s.Key == key {
			latest = max(latest, s.at)
			most = max(most, latest-s.at)
		}
	}
	return most
}

type windowResult struct {
	Count       int
	First, Last *int
	Sum         *int
	Increase    int
	Durations   map[string]float64
	Weighted    float64
}

// plainWindows works out each window from the sorted series, second by second.
func (p *timePlan) plainWindows(series []sample) map[int]*windowResult {
	results := map[int]*windowResult{}
	window := func(at int) *windowResult {
		opened := at - at%p.every
		if results[opened] == nil {
			results[opened] = &windowResult{Durations: map[string]float64{}}
		}
		return results[opened]
	}
	covered := map[*windowResult]int{}
	for i, s := range series {
		w := window(s.at)
		if w.Count++; w.Count == 1 {
			w.First, w.Sum = new(s.Temp), new(0)
		}
		w.Last = new(s.Temp)
		*w.Sum += s.Temp
		if i > 0 {
			switch before := series[i-1].Counter; {
			case s.Counter >= before:
				w.Increase += s.Counter - before
			case before >= counterSize*9/10:
				w.Increase += s.Counter + counterSize - before
			default:
				w.Increase += s.Counter
			}
		}
		for at := s.at; at < s.at+p.hold && (i+1 == len(series) || at < series[i+1].at); at++ {
			window(at).Durations[s.Mode]++
			window(at).Weighted += float64(s.Temp)
			covered[window(at)]++
		}
	}
	for w, seconds := range covered {
		w.Weighted = math.Round(w.Weighted / float64(seconds) * 1e6)
	}
	return results
}

func (p *timePlan) playWindows(t *testing.T, r *rand.Rand) (*rig, []json.RawMessage) {
	t.Helper()
	return p.play(t, r, "where: value.temp > 0",
		fmt.Sprintf(`buffer: {every: %ds, grace: %ds, hold: %ds, wrap: %d, by: value.key, of: {t: value.temp, c: value.counter, m: value.mode},
    forward: {t: [first, last, sum, weighted], c: increase, m: durations}}`, p.every, p.grace, p.hold, counterSize),
		`map: {key: key, opened: opened.Unix(), reason: reason, count: count, first: value.t.first, last: value.t.last, sum: value.t.sum,
    weighted: round(value.t.weighted * 1000000), increase: value.c, durations: value.m}`)
}

type windowCall struct {
	windowResult
	Reason string
	// Opened is in seconds after noon.
	Opened int
}

func windowCalls(t *testing.T, values []json.RawMessage, key string) (calls []windowCall) {
	t.Helper()
	for _, v := range values {
		if !strings.HasPrefix(string(v), `{"key":"`+key) {
			continue
		}
		var call windowCall
		if err := json.Unmarshal(v, &call); err != nil {
			t.Fatal(err)
		}
		call.Opened -= int(noon / 1e9)
		calls = append(calls, call)
	}
	return calls
}

func (p *timePlan) checkWindows(t *testing.T, r *rand.Rand, seen map[string]int) {
	t.Helper()
	g, values := p.playWindows(t, r)
	for _, key := range []string{"a", "b"} {
		got := map[int]*windowResult{}
		for _, call := range windowCalls(t, values, key) {
			opened := call.Opened
			if want := map[bool]string{true: "clock", false: "amended"}[got[opened] == nil]; call.Reason != want {
				t.Errorf("key %s, window %d has the reason %s, not %s", key, opened, call.Reason, want)
			}
			got[opened] = &call.windowResult
			seen[call.Reason]++
			if call.Reason == "amended" && !p.gaps && p.jitter == 0 {
				t.Errorf("key %s, window %d was amended, although its messages came in order and none was held back", key, opened)
			}
		}
		series, dead := p.taken(t, g, key)
		seen["refused by a buffer"] += dead
		if late := p.disorder(key); dead > 0 && (late == 0 || p.within == 0 && late <= p.grace || !p.gaps && p.jitter < p.within) {
			t.Errorf("key %s is out of order by %d s, and has dead letters: %q", key, late, g.errors)
		}
		want := p.plainWindows(series)
		for _, opened := range slices.Sorted(maps.Keys(want)) {
			is, _ := json.Marshal(got[opened])
			if should, _ := json.Marshal(want[opened]); string(is) != string(should) {
				t.Fatalf("key %s, window %d:\ngot  %s\nwant %s", key, opened, is, should)
			}
		}
		if len(got) != len(want) {
			t.Errorf("key %s has results for the windows %v, and should for %v", key, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
		}
	}
}

// checkEditedWindows ends the windows by an edit that leaves the true results as they are.
// The last result of each window must then be right, unless one of them had the reason edit.
func (p *timePlan) checkEditedWindows(t *testing.T, r *rand.Rand, seen map[string]int) {
	t.Helper()
	g, values := p.playWindows(t, r)
	for _, key := range []string{"a", "b"} {
		got, partial := map[int]*windowResult{}, map[int]bool{}
		for _, call := range windowCalls(t, values, key) {
			got[call.Opened], partial[call.Opened] = &call.windowResult, partial[call.Opened] || call.Reason == "edit"
			seen[call.Reason]++
		}
		series, _ := p.taken(t, g, key)
		for opened, want := range p.plainWindows(series) {
			is, _ := json.Marshal(got[opened])
			should, _ := json.Marshal(want)
			// A value from before the edit does not last into the windows after it.
			if !partial[opened] && (got[opened] != nil || want.Count > 0) && string(is) != string(should) {
				t.Fatalf("after an edit, key %s, window %d:\ngot  %s\nwant %s", key, opened, is, should)
			}
		}
	}
}

// plainAlarms lists the changes of an alarm with hysteresis, as state@since.
func (p *timePlan) plainAlarms(series []sample) (changes []string) {
	state := 77
	for i := 0; i < len(series); {
		first := series[i]
		for i < len(series) && series[i].Temp == first.Temp {
			i++
		}
		if first.Temp != 77 && first.Temp != state && (i == len(series) || series[i].at-first.at >= p.holdFor) {
			state, changes = first.Temp, append(changes, fmt.Sprintf("%t@%d", first.Temp == 90, first.Unix))
		}
	}
	return changes
}

func (p *timePlan) checkAlarms(t *testing.T, r *rand.Rand, seen map[string]int) {
	t.Helper()
	g, values := p.play(t, r, fmt.Sprintf("watch: {by: value.key, raise: value.temp > 80, clear: value.temp < 75, for: %ds}", p.holdFor),
		`map: 'key + " " + string(value) + "@" + string(since.Unix())'`)
	for _, key := range []string{"a", "b", "wrong"} {
		var got []string
		for _, v := range values {
			if change, ok := strings.CutPrefix(string(v), key+" "); ok {
				got = append(got, change)
			}
		}
		if key == "wrong" {
			if len(got) != 1 || !strings.HasPrefix(got[0], "true") {
				t.Errorf("a wrong clock has blinded its alarm: %v", got)
			}
			continue
		}
		series, dead := p.taken(t, g, key)
		seen["refused by a watch"] += dead
		if dead > 0 && !p.gaps && (p.jitter == 0 || p.jitter < p.within) {
			t.Errorf("key %s came in time, and has dead letters: %q", key, g.errors)
		}
		if want := p.plainAlarms(series); dead == 0 && !slices.Equal(got, want) {
			t.Errorf("key %s:\ngot  %v\nwant %v", key, got, want)
		} else if dead == 0 {
			seen["alarms"] += len(want)
		}
	}
}

// Each key's true series is delivered live, after stops, with kills and an edit, with gaps
// that are forwarded later, and out of order, beside a key with a wrong clock. The last result of
// each window must be that of the sorted series without its dead letters. A watch's
// changes must be those of the sorted series, unless a dead letter says why not.
func TestTheSameMessagesGiveTheSameResults(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	for seed := range *timeSeeds {
		r := rand.New(rand.NewPCG(seed, 18))
		p := drawTimePlan(r)
		p.packed = seed%2 == 1
		p.edit, p.editAt = [2]string{"value.temp > 0", "value.temp > 1"}, r.IntN(len(p.samples))
		passed := t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p.checkWindows(t, r, seen)
			p.checkAlarms(t, r, seen)
			p.edit = [2]string{"c: value.counter,", "c: 0 + value.counter,"}
			p.checkEditedWindows(t, r, seen)
		})
		if !passed {
			p.samples = nil
			t.Fatalf("seed %d: %+v", seed, p)
		}
	}
	t.Log(seen)
	for _, what := range []string{"clock", "amended", "edit", "alarms", "refused by a buffer", "refused by a watch"} {
		if seen[what] < 20 {
			t.Errorf("only %d of %s were seen", seen[what], what)
		}
	}
}
