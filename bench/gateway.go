package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// gateway is what matters on a small board: bytes written, and memory.
func gateway() []workload {
	work := func(name string, vary func(*workload), targets ...target) workload {
		return route(name, "gateway", func(w *workload) { w.alone, w.once = true, true; vary(w) }, targets...)
	}
	_, noStrace := exec.LookPath("strace")
	trickling := func(total int, gap time.Duration) func(*workload) {
		return func(w *workload) {
			w.method, w.Stages, w.expect = trickle(total, gap), []string{decodeJSON, reshape}, each(all)
			w.only, w.countsSyncs = []string{former}, noStrace == nil
		}
	}
	// Each message has a key of its own, and the usual results show that all were handled.
	keys := func(name string, stages ...string) workload {
		return work(name, func(w *workload) {
			w.method, w.Stages = manyKeys, append([]string{decodeJSON}, stages...)
		}, within(256))
	}
	watch := keys("keys-watch", "watch: {by: value.seq, of: value.temp > 20}", `map: {seq: number(key)}`)
	watch.expect = each(func(r row) (row, bool) { return row{seq: r.seq}, true })
	// Only the second reading of each key would close its window.
	buffer := keys("keys-buffer", "stages:", "  - send: {to: out, when: value.temp > 20, "+reshape+"}",
		"  - buffer: {size: 2, by: value.seq, of: value.temp, forward: average}")
	return []workload{
		work("trickle", trickling(20, time.Second), writesAtMost(13_000), syncsAtMost(2)),
		work("trickle-5-triggers", func(w *workload) {
			trickling(20, time.Second)(w)
			// Every trigger takes each message, and one of them makes a call.
			w.Variant, w.triggers, w.Filter = "embedded", 5, "plant/+/telemetry"
			w.Stages = append(w.Stages, "where: value.seq % 5 == "+shareMark)
		}, writesAtMostTimes(1.5, "trickle"), syncsAtMost(1.5*2)),
		work("trickle-commit-every", func(w *workload) {
			trickling(200, 100*time.Millisecond)(w)
			w.Settings, w.only = []string{"commit_every: 5s"}, nil
		}, writesAtMost(1000)),
		work("rest", trickling(1, time.Second/2), within(40)),
		keys("keys-dedupe", "stages:", "  - dedupe: {by: value.seq, within: 1h}", "  - "+whereHot, "  - "+reshape),
		keys("keys-state", "stages:", "  - state: {by: value.seq, set: {temp: value.temp}}", "  - "+whereHot, "  - "+reshape),
		watch,
		buffer,
	}
}

// trickle sends messages one at a time.
func trickle(total int, gap time.Duration) func(*run) (sample, error) {
	return func(r *run) (sample, error) {
		c, err := r.consumer()
		if err != nil {
			return sample{}, err
		}
		// The first message makes the output and the logs, which counts as part of the start.
		r.feed.allow(1)
		if err := r.awaitCount("results", r.resultsOf(1), c.output.count); err != nil {
			return sample{}, err
		}
		time.Sleep(gap)
		syncs := -r.syncs()
		s, err := r.timed(c.process, func(results func() (int, error)) (int, error) {
			for n := range total {
				r.feed.allow(n + 2)
				time.Sleep(gap)
			}
			err := r.awaitCount("results", r.resultsOf(total+1), results)
			syncs += r.syncs()
			return total + 1, err
		}, c.output)
		n := float64(total)
		return sample{memory: s.memory, written: s.written * (n + 1) / n, syncs: float64(syncs) / n}, err
	}
}

const syncsFile = "syncs.txt"

// syncs is how many the program has made, or 0 if they are not counted.
func (r *run) syncs() int {
	calls, _ := os.ReadFile(filepath.Join(r.dir, syncsFile))
	return bytes.Count(calls, []byte("sync("))
}

func syncsAtMost(most float64) target {
	return func(_ results, own *result) (verdict, bool) {
		got := own.median().syncs
		return verdict{figure(most) + " syncs a message", figure(got), got <= most}, got > 0
	}
}

func writesAtMostTimes(most float64, workload string) target {
	return func(all results, own *result) (verdict, bool) {
		other := all.find(workload, sluice)
		if other == nil {
			return verdict{}, false
		}
		got := own.median().written / other.median().written
		return verdict{fmt.Sprintf("at most %g× the bytes of %s", most, workload), fmt.Sprintf("%.2f×", got), got <= most}, true
	}
}

func writesAtMost(bytes float64) target {
	return func(_ results, own *result) (verdict, bool) {
		got := own.median().written
		return verdict{figure(bytes) + " bytes a message", figure(got), got <= bytes}, true
	}
}

// manyKeys gives the peak memory for -keys keys, over a run and a restart.
func manyKeys(r *run) (sample, error) {
	// The results of the last messages show that the restart has loaded the keys.
	const more = 1000
	total := max(1, r.keys/r.devices-1) * r.devices
	c, err := r.consumer()
	if err != nil {
		return sample{}, err
	}
	first, err := r.timed(c.process, func(func() (int, error)) (int, error) {
		r.feed.allow(total)
		return total, r.awaitCount("acknowledgements", total, func() (int, error) { return int(r.feed.acked.Load()), nil })
	}, c.output)
	if err != nil {
		return sample{}, err
	}
	c.feeder.first = total
	if err := r.start(c); err != nil {
		return sample{}, fmt.Errorf("at the restart: %w", err)
	}
	second, err := r.timed(c.process, func(func() (int, error)) (int, error) {
		r.feed.allow(total + more)
		return total + more, nil
	}, c.output)
	first.memory = max(first.memory, second.memory)
	return first, err
}
