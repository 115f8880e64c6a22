package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"sluice/internal/sleep"
	"sluice/internal/storage/history"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/trigger"
	"sluice/internal/trigger/recompute"
)

// A replay of a stream's history is a second runner, with an outbox and a delivery of its
// own, whose journal is that history. So it commits, delivers and recovers as any other.

// recomputeAhead is how many bytes of calls a replay makes ahead of their delivery.
const recomputeAhead = 8 << 20

// The states of a Recomputation.
const (
	Running   = "running"
	Done      = "done"
	Cancelled = "cancelled"
	Failed    = "failed"
)

// ErrReplaying refuses a second replay of a trigger.
var ErrReplaying = errors.New("a replay of it is running; wait for that, or cancel it")

// Recomputation describes the latest replay of a stream's history.
type Recomputation struct {
	State     string    `json:"state" doc:"running, done, cancelled or failed; empty if there has been no replay."`
	Service   string    `json:"service"`
	Started   time.Time `json:"started"`
	Messages  uint64    `json:"messages" doc:"Recorded messages to go through, those that only restore state or finish windows among them."`
	Evaluated uint64    `json:"evaluated"`
	Calls     uint64    `json:"calls"`
	Delivered uint64    `json:"delivered"`
	Dead      uint64    `json:"dead" doc:"Calls that the service refused. They are dead letters of the trigger."`
	Failed    uint64    `json:"failed" doc:"Messages on which the trigger failed. They make no dead letters."`
	Error     string    `json:"error,omitempty" doc:"Why it waits, or has failed."`
	Notes     []string  `json:"notes,omitempty" doc:"What the results leave out."`
	recompute.Omitted
}

// recomputation is what is stored of one. Its Service is an id.
type recomputation struct {
	Recomputation
	Range recompute.Range
}

// Recomputer makes the plan for a replay to the service with this id, and names that service.
type Recomputer func(service string) (plan Plan, name string, err error)

// recomputeRequest starts a replay, or cancels one if it has no service.
type recomputeRequest struct {
	service string
	span    history.Span
	done    chan error
}

func (r *Runner) recomputeStream() string { return r.Stream + "/replay" }
func (r *Runner) recomputeName() string   { return Prefix(r.Stream) + "latest-replay" }

// Recompute starts a replay of the messages in a span to the service with this id. With no
// service it cancels the one that is running.
func (r *Runner) Recompute(ctx context.Context, service string, span history.Span) error {
	request := recomputeRequest{service, span, make(chan error, 1)}
	select {
	case r.recomputes <- request:
		return <-request.done
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Recomputation describes the latest replay.
func (r *Runner) Recomputation() Recomputation {
	r.mu.Lock()
	job, child := r.recomputation, r.recomputer
	r.mu.Unlock()
	if child != nil {
		child.describe(&job)
	}
	return job.Recomputation
}

// describe brings a job up to date with the runner that does it.
func (r *Runner) describe(job *recomputation) {
	status := r.Status()
	d := status.Services[job.Service]
	r.mu.Lock()
	defer r.mu.Unlock()
	job.Evaluated = min(r.mark.Taken-job.Range.Taken, job.Messages)
	job.Calls, job.Delivered, job.Dead, job.Failed = d.Calls, d.Delivered, d.Dead, r.mark.Failed
	job.Error = cmp.Or(d.Error, status.Failure)
}

func (r *Runner) setRecomputation(ctx context.Context, job *recomputation) error {
	stored, err := json.Marshal(job)
	if err == nil {
		err = r.Backend.SetMetadata(context.WithoutCancel(ctx), r.recomputeName(), stored)
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.recomputation = *job
	r.mu.Unlock()
	if job.State == Running {
		return nil
	}
	return r.Backend.Drop(context.WithoutCancel(ctx), Prefix(r.recomputeStream()))
}

// recomputeLoop runs the stream's replay, if it has one, and takes requests.
func (r *Runner) recomputeLoop(ctx context.Context, plan *Plan) error {
	for ctx.Err() == nil {
		job := r.recomputation
		working, stop := context.WithCancel(ctx)
		var ended chan error
		if job.State == Running && plan.Recomputer != nil {
			ended = make(chan error, 1)
			go func() { ended <- r.recomputeAll(working, plan, &job) }()
		}
		var request recomputeRequest
		var err error
		select {
		case request = <-r.recomputes:
		case <-ctx.Done():
		case err = <-ended:
			ended = nil
		}
		stop()
		if ended != nil {
			err = <-ended
		}
		if request.done != nil {
			request.done <- r.answer(ctx, plan, &request, job)
		}
		if errors.Is(err, log.ErrFenced) {
			return err
		}
		if err != nil && ctx.Err() == nil {
			r.notices.Do(func() { r.Logger.Warn("the replay is held up", "error", err) })
			sleep.For(ctx, restartPause)
		}
	}
	return nil
}

func (r *Runner) answer(ctx context.Context, plan *Plan, request *recomputeRequest, job recomputation) error {
	switch running := r.recomputation.State == Running; {
	case request.service == "" && running:
		job.State, job.Error = Cancelled, ""
		return r.setRecomputation(ctx, &job)
	case request.service == "":
		return nil
	case running:
		return ErrReplaying
	case plan.Recomputer == nil:
		return errors.New("it is not running; enable or resume it, then replay")
	}
	return r.beginRecomputation(ctx, plan, request)
}

func (r *Runner) ownHistory(ctx context.Context) (*history.Stream, error) {
	s := &history.Stream{
		Name: r.Stream, Prefix: Prefix(r.Stream), Backend: r.Backend, Journal: r.journal.Log(), Outbox: r.outbox,
		Has: r.Partition.has, Keep: r.limits().History,
	}
	return s, s.Load(ctx)
}

// beginRecomputation writes the first record of the replay's outbox, with the state that it starts from.
func (r *Runner) beginRecomputation(ctx context.Context, plan *Plan, request *recomputeRequest) error {
	own, _, err := plan.Recomputer(request.service)
	if err != nil {
		return err
	}
	source, err := r.ownHistory(ctx)
	if err != nil {
		return err
	}
	job := recomputation{Recomputation: Recomputation{State: Running, Service: request.service, Started: time.Now().UTC()}}
	var logics []*trigger.Logic
	job.Range, logics, err = recompute.Start(ctx, source, request.span, func() *trigger.Logic { return r.newLogic(&own, r.Stream) })
	if err == nil {
		err = r.Backend.Drop(ctx, Prefix(r.recomputeStream()))
	}
	if err != nil {
		return err
	}
	job.Messages, job.Notes = job.Range.Total-job.Range.Taken, job.Range.Notes
	seeded, err := r.Backend.Log(ctx, Prefix(r.recomputeStream())+"outbox")
	if err != nil {
		return err
	}
	mark := outbox.Mark{Journal: job.Range.Journal, Skip: job.Range.Skip, Taken: job.Range.Taken}
	last, _, err := r.wholeState(logics[0], func(piece []byte) error {
		return seeded.Append(ctx, log.Entry{Data: outbox.Piece(mark, piece)})
	})
	if err != nil {
		return err
	}
	mark.Base = 1
	first := new(outbox.Builder).Seal(&mark, nil, func(dst []byte) []byte { return append(dst, last...) })
	if err := seeded.Append(ctx, log.Entry{Data: first}); err != nil {
		return err
	}
	return r.setRecomputation(ctx, &job)
}

// recomputeAll runs a replay until it is done or ctx ends.
func (r *Runner) recomputeAll(ctx context.Context, plan *Plan, job *recomputation) error {
	own, name, err := plan.Recomputer(job.Service)
	if err != nil {
		job.State, job.Error = Failed, err.Error()
		return r.setRecomputation(ctx, job)
	}
	source, err := r.ownHistory(ctx)
	if err != nil {
		return err
	}
	recorded := &recordedJournal{Log: r.journal.Log(), source: source, in: &job.Range}
	o, shared := r.Options, Partition{Of: 1}
	if r.Partition != nil {
		shared = *r.Partition
	}
	shared.Journal = recorded
	o.Stream, o.Partition, o.Logger = r.recomputeStream(), &shared, r.unnamed.With("replay", true)
	o.again, own.again = true, &again{in: &job.Range, service: name, stream: r.Stream}
	child, err := Open(ctx, o)
	if err != nil {
		return err
	}
	r.setRecomputer(child)
	defer r.setRecomputer(nil)

	working, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() { ended <- child.Run(working, own) }()
	finished := false
	for !finished && len(ended) == 0 && err == nil && sleep.For(ctx, shortWait) {
		if !job.Gaps && recorded.gaps.Load() {
			job.Gaps = true // Stored now, since a restart goes on behind the gap.
			err = r.setRecomputation(ctx, job)
		}
		finished = child.Position().Next > job.Range.End && child.Status().Services[job.Service].Pending == 0
	}
	stop()
	err = errors.Join(err, <-ended)
	child.describe(job)
	job.Gaps = job.Gaps || recorded.gaps.Load()
	if err != nil || !finished {
		return err
	}
	job.State, job.Evaluated, job.Error = Done, job.Messages, ""
	job.Incomplete, job.Open = child.mark.Discarded, child.mark.Buffered
	return r.setRecomputation(ctx, job)
}

func (r *Runner) setRecomputer(child *Runner) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recomputer = child
}

// again is the part of a plan that makes it a replay's.
type again struct {
	in *recompute.Range
	// service names the only one that is called, and stream is the one whose history is read.
	service, stream string
}

// recordedJournal is a range of a stream's history, as the journal of a replay.
type recordedJournal struct {
	log.Log
	source *history.Stream
	in     *recompute.Range
	gaps   atomic.Bool
}

func (j *recordedJournal) Read(ctx context.Context, from uint64, limit int) ([]log.Record, error) {
	records, gaps, err := j.in.Read(ctx, j.source, from, limit)
	if gaps {
		j.gaps.Store(true)
	}
	return records, err
}

func (j *recordedJournal) Extent() log.Extent {
	return log.Extent{First: j.in.Journal, Next: j.in.End + 1, Total: j.in.Total}
}

func (j *recordedJournal) Grown(seq uint64) <-chan struct{} {
	grown := make(chan struct{})
	if seq <= j.in.End {
		close(grown)
	}
	return grown
}

func (*recordedJournal) Append(context.Context, log.Entry) error {
	return errors.New("a replay cannot append to the history")
}

// Trim and Keep leave the history as it is.
func (*recordedJournal) Trim(uint64) {}
func (*recordedJournal) Keep(bool)   {}
