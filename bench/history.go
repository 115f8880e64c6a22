package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"sluice/internal/api"
)

// A recording is Sluice at work on route, with -recorded messages in its history.
type recording struct {
	*run
	consumer *consumer
	until    string // a time after the last of those messages
	again    *file  // that a replay writes to
}

// historyWork times the commands that read the history.
func historyWork() []workload {
	work := func(name string, method func(*recording) (sample, error), targets ...target) workload {
		return route(name, "history", func(w *workload) {
			w.alone, w.once, w.Variant = true, true, "replay"
			w.Settings = []string{"history: {disk: 8GiB}"} // so that every message is kept
			w.method = func(r *run) (sample, error) {
				h, err := record(r)
				if err != nil {
					return sample{}, err
				}
				return method(h)
			}
		}, targets...)
	}
	return []workload{
		work("search", (*recording).search, searchedInASecond),
		work("diff", idly((*recording).diff), timesOwn(0.5, "route"), within(128)),
		work("replay", idly((*recording).replay), timesOwn(0.5, "route"), within(128)),
		work("route-in-diff", beside((*recording).diff), timesOwn(0.5, "route")),
		work("route-in-replay", beside((*recording).replay), timesOwn(0.5, "route")),
	}
}

func record(r *run) (*recording, error) {
	c, err := r.consumer()
	if err != nil {
		return nil, err
	}
	r.feed.allow(r.recorded)
	err = r.awaitCount("acknowledgements", r.recorded, func() (int, error) { return int(r.feed.acked.Load()), nil })
	if err == nil {
		err = r.awaitCount("results", r.resultsOf(r.recorded), c.output.count)
	}
	until := time.Now().UTC().Format(time.RFC3339Nano)
	return &recording{r, c, until, &file{path: filepath.Join(r.dir, "again.jsonl")}}, err
}

// search times the first page of one topic's last hour. Its rate is that of a second
// search, which reads every message, since it is for a topic that has none.
func (h *recording) search() (sample, error) {
	const page, device = 100, 7
	list := func(topic string) (found []api.Recorded, took time.Duration, err error) {
		start := time.Now()
		out, _, err := h.command(1, "history", "t0", "--topic", topic, "--from", "1h", "--limit", fmt.Sprint(page), "--json")
		if err != nil {
			return nil, 0, err
		}
		took = time.Since(start)
		err = json.Unmarshal(out, &found)
		return found, took, err
	}
	found, took, err := list(fmt.Sprintf("plant/d%d/telemetry", device))
	if err != nil {
		return sample{}, err
	}
	var payloads []byte
	for _, m := range found {
		payloads = append(append(payloads, m.Payload...), '\n')
	}
	var want []row
	for n := device; n < h.recorded && len(want) < page; n += h.devices {
		want = append(want, h.feed.reading(n))
	}
	got, err := parseRows(payloads, messageFields)
	if err := errors.Join(err, verify(got, want)); err != nil {
		return sample{}, err
	}
	found, scanned, err := list("plant/absent/telemetry")
	if len(found) > 0 {
		err = fmt.Errorf("found %d messages on a topic that has none", len(found))
	}
	return sample{took: took, rate: float64(h.recorded) / scanned.Seconds()}, err
}

func searchedInASecond(_ results, own *result) (verdict, bool) {
	got := own.median().took
	return verdict{"first page within 1 s", got.Round(time.Millisecond).String(), got <= time.Second}, true
}

// A pass goes through all recorded messages. It returns the check of its outcome, which is not timed.
type pass func(*recording) (check func() error, err error)

// diff compares with a config whose filter lets fewer messages through.
func (h *recording) diff() (func() error, error) {
	config, err := os.ReadFile(filepath.Join(h.dir, "sluice.yaml"))
	if err == nil {
		err = h.write("edited.yaml", bytes.Replace(config, []byte(whereHot), []byte("where: value.temp > 21"), 1))
	}
	if err != nil {
		return nil, err
	}
	out, _, err := h.command(1, "diff", "edited.yaml", "--until", h.until, "--json")
	return func() error {
		var same, removed uint64
		for r := range h.expect(h.feed.stream, h.recorded) {
			if r.temp > 21 {
				same++
			} else {
				removed++
			}
		}
		var d []api.Diff
		err := json.Unmarshal(out, &d)
		if err != nil || len(d) != 1 || d[0].Same != same || d[0].Removed != removed || d[0].Changed+d[0].Added+d[0].Dead > 0 {
			return fmt.Errorf("want %d results the same and %d removed, but diff printed %.300s", same, removed, out)
		}
		return nil
	}, err
}

func (h *recording) replay() (func() error, error) {
	_, _, err := h.command(1, "replay", "t0", "--to", "again", "--until", h.until)
	return func() error { return h.check(h.recorded, h.again) }, err
}

// idly times a pass while no messages arrive.
func idly(p pass) func(*recording) (sample, error) {
	return func(h *recording) (sample, error) {
		before, err := h.consumer.usage()
		if err != nil {
			return sample{}, err
		}
		start := time.Now()
		check, err := p(h)
		if err != nil {
			return sample{}, err
		}
		elapsed := time.Since(start)
		after, err := h.consumer.usage()
		return after.since(before, h.recorded, elapsed), errors.Join(err, check())
	}
}

// beside times route's flood from the start of a pass to its end.
func beside(p pass) func(*recording) (sample, error) {
	return func(h *recording) (sample, error) {
		var check func() error
		ended := make(chan error, 1)
		start := time.Now()
		h.helpers.Go(func() {
			var err error
			check, err = p(h)
			ended <- err
		})
		total, results := 0, 0
		err := h.await("the command", func() (_ int, _ bool, err error) {
			total = int(h.feed.acked.Load()) + 2*h.lead
			h.feed.allow(total)
			results, err = h.consumer.output.count()
			return results, len(ended) > 0, err
		})
		if err != nil {
			return sample{}, err
		}
		elapsed := time.Since(start)
		if err := <-ended; err != nil {
			return sample{}, err
		}
		if err := h.awaitCount("results", h.resultsOf(total), h.consumer.output.count); err != nil {
			return sample{}, err
		}
		used, err := h.consumer.usage()
		live := float64(results-h.resultsOf(h.recorded)) * h.perResult
		return sample{rate: live / elapsed.Seconds(), memory: used.peak / (1 << 20)},
			errors.Join(err, check(), h.check(total, h.consumer.output))
	}
}
