package main

import (
	"fmt"
	"time"
)

// gateway is what matters on a small board: bytes written, and memory.
func gateway() []workload {
	work := func(name string, vary func(*workload), targets ...target) workload {
		return route(name, "gateway", func(w *workload) { w.alone, w.once = true, true; vary(w) }, targets...)
	}
	oneBySecond := func(total int) func(*workload) {
		return func(w *workload) {
			w.method, w.Stages, w.expect = trickle(total, time.Second), []string{decodeJSON, reshape}, each(all)
			w.only = []string{former}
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
		work("trickle", oneBySecond(10), writesAtMost(13_000)),
		work("trickle-5-triggers", func(w *workload) {
			oneBySecond(10)(w)
			// Every trigger takes each message, and one of them makes a call.
			w.Variant, w.triggers, w.Filter = "embedded", 5, "plant/+/telemetry"
			w.Stages = append(w.Stages, "where: value.seq % 5 == "+shareMark)
		}, writesAtMost(1.5*13_000)),
		work("rest", oneBySecond(1), within(40)),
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
		time.Sleep(gap) // for the writes of the start
		s, err := r.timed(c.process, func(func() (int, error)) (int, error) {
			for n := range total {
				r.feed.allow(n + 1)
				time.Sleep(gap)
			}
			return total, nil
		}, c.output)
		return sample{memory: s.memory, written: s.written}, err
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
