package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// A run is one program doing one workload once, in a folder of its own.
type run struct {
	*options
	workload
	program program
	dir     string
	feed    *feed

	ctx     context.Context
	fail    func(error)    // ends the run
	helpers sync.WaitGroup // everything that ends with ctx
}

// A sample is what one run measured. What does not apply is zero.
type sample struct {
	rate    float64 // messages a second
	cpu     float64 // µs a message
	memory  float64 // MiB at the peak
	written float64 // bytes to disk a message
	syncs   float64 // a message

	median, p99, sync time.Duration // of latency
	subscribed        time.Duration // after a restart
	took              time.Duration // by a command
}

func measure(ctx context.Context, o *options, w workload, p program, seed uint64) (sample, error) {
	dir, err := os.MkdirTemp(o.dir, "run")
	if err != nil {
		return sample{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	ctx, fail := context.WithCancelCause(ctx)
	r := &run{options: o, workload: w, program: p, dir: dir, ctx: ctx, fail: fail}
	r.feed = newFeed(stream{w.shape, seed}, w.window)
	s, err := w.method(r)
	fail(nil)
	r.helpers.Wait()
	if log, _ := os.ReadFile(filepath.Join(dir, "log.txt")); err != nil && len(log) > 0 {
		err = fmt.Errorf("%w; its log ends:\n%s", err, log[max(0, len(log)-1000):])
	}
	return s, err
}

// await polls until done. It gives up when progress has not changed for the
// run's patience.
func (r *run) await(what string, poll func() (progress int, done bool, err error)) error {
	tick := time.NewTicker(4 * time.Millisecond)
	defer tick.Stop()
	last, changed := 0, time.Now()
	for {
		progress, done, err := poll()
		if done || err != nil {
			return err
		}
		if progress != last {
			last, changed = progress, time.Now()
		}
		if time.Since(changed) > r.patience {
			return fmt.Errorf("waiting for %s: no progress for %v", what, r.patience)
		}
		select {
		case <-tick.C:
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		}
	}
}

// awaitCount waits until count reaches want. Acknowledgements count as progress
// too, since a window gives nothing until it closes.
func (r *run) awaitCount(what string, want int, count func() (int, error)) error {
	n := 0
	err := r.await(fmt.Sprint(want, " ", what), func() (_ int, _ bool, err error) {
		n, err = count()
		return n + int(r.feed.acked.Load()), n >= want, err
	})
	if err != nil {
		return fmt.Errorf("%w, after %d %s", err, n, what)
	}
	return nil
}

// A consumer is a program that is subscribed to the feeder.
type consumer struct {
	*process
	feeder *feeder
	output output
	job    job
}

// consumer sets up the feeder and the workload's output, and starts the program.
func (r *run) consumer() (*consumer, error) {
	c := &consumer{feeder: &feeder{feed: r.feed, inbox: &inbox{}, fail: r.fail}, job: job{workload: r.workload}}
	var err error
	c.job.Broker, err = r.listen(r.scheme, c.feeder.serve)
	if err != nil {
		return nil, err
	}
	switch r.Kind {
	case "bridge":
		c.output = c.feeder.inbox
	case "http":
		in := &inbox{}
		c.output = in
		serve := endpoint(in)
		if r.Slow {
			serve = slowly(serve)
		}
		c.job.Target, err = r.listen("http", serve)
	case "kafka":
		in := &inbox{}
		c.output = in
		c.job.Target, err = r.kafka(in)
	case "postgres", "sqlite":
		var t *table
		t, err = r.table()
		if err == nil {
			c.output, c.job.Target = t, t.url
		}
	default:
		c.job.Target = filepath.Join(r.dir, "out.jsonl")
		c.output = &file{path: c.job.Target, asJSON: r.asJSON, n: r.program.unflushed}
	}
	if err != nil {
		return nil, err
	}
	return c, r.start(c)
}

// start starts the consumer's program, and waits until it has subscribed.
func (r *run) start(c *consumer) (err error) {
	c.feeder.filters.Store(0)
	sessions := r.triggers
	switch r.Variant {
	case "webhook":
		return r.startWebhook(c)
	case "embedded":
		return r.startEmbedded(c)
	case "single-session":
		sessions = 1
	}
	if r.nodes > 0 {
		c.process, err = r.startCluster(c.job)
		return err
	}
	c.process, err = r.program.start(r, c.job)
	if err != nil {
		return err
	}
	return r.awaitCount("subscriptions", sessions, func() (int, error) { return int(c.feeder.filters.Load()), nil })
}

// throughput is the usual method: how fast the program turns the feed into output.
func throughput(r *run) (sample, error) {
	if r.program.name == bare {
		return bareLoop(r)
	}
	c, err := r.consumer()
	if err != nil {
		return sample{}, err
	}
	return r.timed(c.process, r.flood, c.output)
}

// timed measures from the start of send, which returns how many messages it has
// let go, until every output is complete. Then it stops the program and checks
// what the outputs hold.
func (r *run) timed(p *process, send func(count func() (int, error)) (int, error), outputs ...output) (sample, error) {
	least := func() (int, error) {
		counts := make([]int, len(outputs))
		for i, out := range outputs {
			var err error
			counts[i], err = out.count()
			if err != nil {
				return 0, err
			}
		}
		return slices.Min(counts), nil
	}
	before, err := p.usage()
	if err != nil {
		return sample{}, err
	}
	start := time.Now()
	total, err := send(least)
	if err != nil {
		return sample{}, err
	}
	if err := r.awaitCount("results", r.resultsOf(total), least); err != nil {
		return sample{}, err
	}
	elapsed := time.Since(start)
	after, err := p.usage()
	if err != nil {
		return sample{}, err
	}
	p.stop()
	if err := r.check(total, outputs...); err != nil {
		return sample{}, err
	}
	return after.since(before, total*len(outputs), elapsed), nil
}

// since is the sample for a number of messages that were handled after before.
func (u usage) since(before usage, messages int, elapsed time.Duration) sample {
	n := float64(messages)
	return sample{
		rate:    n / elapsed.Seconds(),
		cpu:     (u.cpu - before.cpu) * 1e6 / n,
		memory:  u.peak / (1 << 20),
		written: (u.written - before.written) / n,
	}
}

// resultsOf counts the results of the first total messages.
func (r *run) resultsOf(total int) (n int) {
	for range r.expect(r.feed.stream, total) {
		n++
	}
	return n
}

func (r *run) check(total int, outputs ...output) error {
	want := slices.Collect(r.expect(r.feed.stream, total))
	for _, out := range outputs {
		got, err := out.rows()
		if err != nil {
			return err
		}
		if r.settle != nil {
			got = r.settle(got, total)
		}
		if err := verify(got, want); err != nil {
			return err
		}
	}
	return nil
}

// isPaced reports whether the feed stays only a little ahead of the output. Otherwise it
// goes as fast as the program acknowledges, as a broker's does. Programs other than
// Sluice are paced because they would keep their backlog in memory, or drop it.
func (r *run) isPaced() bool {
	return r.paced || r.pace || !r.program.isSluice()
}

// flood lets messages go for the run's duration, as fast as the program takes them.
func (r *run) flood(count func() (int, error)) (total int, err error) {
	end := time.Now().Add(r.duration)
	err = r.await("results", func() (int, bool, error) {
		results, err := count()
		if total > 0 && time.Now().After(end) {
			return 0, true, err
		}
		done := int(float64(results) * r.perResult)
		if r.round > 1 || !r.isPaced() { // windows give nothing until a round ends
			done = int(r.feed.acked.Load())
		}
		total = (done + max(r.lead, done/8) + r.round - 1) / r.round * r.round
		r.feed.allow(total)
		return done, false, err
	})
	return total, err
}
