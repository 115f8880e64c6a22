package trigger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/trigger"
	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
)

// packedIf has nearly all keys packed at each commit, and whole states stored in many pieces.
func packedIf(packed bool) trigger.LogicOptions {
	if !packed {
		return none{}
	}
	return trigger.LogicOptions{Limits: keyed.Limits{Unpacked: 1, Piece: 100}}
}

// visible is all that a user can see of a trigger, and takes its calls and dead letters.
func (r *rig) visible() (lines []string) {
	r.logic.Variables(func(_ string, key, variables value.Value) bool {
		lines = append(lines, fmt.Sprint(key, variables))
		return true
	})
	slices.Sort(lines)
	for _, b := range r.logic.OpenBuffers(5, r.now) {
		left := -1.0
		if b.SecondsLeft != nil {
			left = *b.SecondsLeft
		}
		lines = append(lines, fmt.Sprint(b.Key, b.Count, b.Bytes, b.Opened, left))
	}
	lines = slices.Concat(lines, r.values(0), r.errors, []string{fmt.Sprint(r.logic.Counts(), r.logic.Stages())})
	r.calls, r.errors = nil, nil
	return lines
}

func TestPackedKeysAndPiecesChangeNoResult(t *testing.T) {
	t.Parallel()
	const timed, window = "time: value.ts", "map: '[key, reason, count, opened, value, topic]'"
	const watched = "map: '[key, reason, value, previous, since, repeats, message.v]'"
	for name, stages := range map[string][]string{
		"dedupe":       {"dedupe: {by: value.k, within: 40s}"},
		"state":        {`state: {by: value.k, expire: 40s, set: {n: "(state.n ?? 0) + 1", text: value.text}}`, "map: '[value.k, state.n]'"},
		"watch":        {"watch: {by: value.k, of: value.v > 4, for: 9s, repeat: 20s, silent: 30s}", watched},
		"timed watch":  {timed, "watch: {by: value.k, raise: value.v > 6, clear: value.v < 3, for: 9s}", watched},
		"buffer":       {"buffer: {by: value.k, size: 4, wait: 40s, of: {v: value.v, t: value.text}, forward: [all, first, last]}", window},
		"window":       {"buffer: {by: value.k, every: 20s, of: value.v, forward: [average, minimum]}", window},
		"timed window": {timed, "buffer: {by: value.k, every: 10s, grace: 3s, of: value.v, forward: [sum, first, maximum]}", window},
		"counter": {
			timed, "buffer: {by: value.k, every: 10s, hold: 15s, amend: 30s, of: value.v, forward: [increase, durations]}", window,
		},
		"several": {
			timed, "reorder: {by: value.k, within: 5s}", "buffer: {by: value.k, every: 20s, of: value.v, forward: sum}", "watch: {}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(4) {
				comparePacked(t, inOrder(stages...), seed)
			}
		})
	}
}

func comparePacked(t *testing.T, yaml string, seed uint64) {
	t.Helper()
	options, limit := packedIf(true), []int{0, 70}[seed%2]
	options.Limits.Keys = limit
	plain, packed := newRig(t, yaml, trigger.LogicOptions{Limits: keyed.Limits{Keys: limit}}), newRig(t, yaml, options)
	random, results, pieces := rand.New(rand.NewPCG(seed, 23)), 0, 0
	for step := range 120 {
		var payloads []string
		for range random.IntN(16) {
			// Keys are numbers, text, and numbers that are not in their shortest form. A few entries are too large to pack.
			key := fmt.Sprintf([]string{"%d", `"key %d"`, "%d.0"}[random.IntN(3)], random.IntN(1+random.IntN(80)))
			sent := plain.now.Wall/1e9 + []int64{0, 0, 0, -2, -25, 70}[random.IntN(6)]
			text := strings.Repeat("x", random.IntN(100)/99*keyed.LargestPacked)
			payloads = append(payloads, fmt.Sprintf(`{"k":%s,"ts":%d,"v":%d,"text":%q}`, key, sent, random.IntN(10), text))
		}
		roll, pause := random.IntN(20), time.Duration(random.IntN(3000))*time.Millisecond
		for _, r := range []*rig{plain, packed} {
			r.send(fmt.Sprint("t/", step), payloads...)
			r.pass(pause)
			switch roll {
			case 0, 1:
				// The console may look between two pieces.
				r.states = [][]byte{r.logic.AppendState(nil, true)}
				for ; r.logic.Dirty(); pieces++ {
					r.logic.OpenBuffers(3, r.now)
					r.states = append(r.states, r.logic.AppendState(nil, false))
				}
			case 2, 3:
				r.restart()
			case 4:
				r.passOffline(10 * pause)
			default:
				r.commit()
			}
		}
		results += len(plain.calls)
		if got, want := packed.visible(), plain.visible(); !slices.Equal(got, want) {
			t.Fatalf("seed %d, step %d:\ngot  %.200q\nwant %.200q", seed, step, got, want)
		}
	}
	if results < 50 || pieces < 5 {
		t.Errorf("seed %d gave only %d results and %d pieces", seed, results, pieces)
	}
}

// neverFull is an output that is Bounded, but never asks for a pause.
type neverFull struct{ *rig }

func (neverFull) Full() bool { return false }

func TestManyDeadlinesAtOnceAreStoredInSteps(t *testing.T) {
	t.Parallel()
	const keys = 10_000
	r := newRig(t, inOrder("time: value.ts", "buffer: {by: value.v, every: 1m, forward: count}"), packedIf(true))
	for key := range keys {
		r.send("a", at(0, key))
	}
	const hour = int64(time.Hour)
	r.now = message.Stamp{Wall: r.now.Wall + hour, Steady: r.now.Steady + hour, Listening: r.now.Listening + hour}
	steps := 1
	for ; !r.logic.Advance(r.now, neverFull{r}); steps++ {
		r.commit()
		r.restore()
	}
	if len(r.calls) != keys || steps < 2 {
		t.Errorf("%d windows closed in %d steps", len(r.calls), steps)
	}
}
