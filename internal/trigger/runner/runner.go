// Package runner owns the input and output around a trigger's logic. It reads
// the journal, commits what each batch causes to the outbox, runs a delivery
// for each service, and trims both logs behind them.
package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"sluice/internal/memory"
	"sluice/internal/message"
	"sluice/internal/service/delivery"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/storage/outbox"
	"sluice/internal/trigger"
	"sluice/internal/trigger/table"
)

// restartPause is the wait after the store could not be read.
const restartPause = time.Second

// Options says where a trigger keeps its data.
type Options struct {
	// Trigger is the trigger's id, which a rename does not change.
	Trigger string
	// Stream names the journal and outbox: the trigger, or one partition of it.
	Stream  string
	Backend log.Backend
	// Partition is set if the journal is another's, and is shared by topic.
	Partition *Partition
	// FreeSpace gives the bytes that all backlogs together may still grow by, and
	// the setting or disk that limits them.
	FreeSpace func() (bytes int64, limit string)
	// Memory is where large messages reserve theirs. With nil they never wait.
	Memory *memory.Pool
	Logger *slog.Logger

	// again is set for the runner of a replay.
	again bool
}

// Prefix starts the name of every log and metadata value of a stream.
func Prefix(stream string) string { return "trigger/" + stream + "/" }

// JournalName names the log of a stream's messages.
func JournalName(stream string) string { return Prefix(stream) + "journal" }

// Plan is what a trigger is to do. A change of plan is a new Run.
type Plan struct {
	// Config is nil if the trigger is to evaluate and call nothing.
	Config *trigger.Config
	// Logic needs neither Stream nor Run.
	Logic trigger.LogicOptions
	// Tables are those that the trigger reads. It evaluates nothing until each has rows.
	Tables table.Set
	// Name is the trigger's present name.
	Name string
	// Services has every service by its id, since calls may still wait for one that
	// the trigger no longer names. Accounts, dead letters and Status go by those ids.
	Services map[string]*delivery.Service
	// ServiceIDs has the id of each service whose name in Config is not its id.
	ServiceIDs map[string]string
	Backlog    Backlog
	// Last means that no more messages will come, so buffers close once the
	// backlog is done.
	Last bool
	// Stragglers is how long a Last trigger waits for a further message before it closes its
	// buffers, where the source may still deliver some.
	Stragglers time.Duration
	// Removed means that the trigger has left the config, so no timer fires once the
	// backlog is done.
	Removed bool
	// Failure, if set, is why a removed trigger's own stages cannot run. Its backlog
	// and the results of its open buffers become dead letters.
	Failure error
	// Recomputer is nil if the trigger's history cannot be replayed now.
	Recomputer Recomputer

	again *again
}

// ids gives the ids of services that Config names.
func (p *Plan) ids(names ...string) []string {
	if len(p.ServiceIDs) == 0 {
		return names
	}
	ids := make([]string, len(names))
	for i, name := range names {
		ids[i] = cmp.Or(p.ServiceIDs[name], name)
	}
	return ids
}

// called gives the ids of the services that get calls.
func (p *Plan) called() []string {
	if p.again != nil {
		return p.ids(p.again.service)
	}
	return p.ids(p.Config.Services()...)
}

// Runner is a trigger's data, and runs it under one plan at a time.
type Runner struct {
	Options
	// unnamed is Logger without the trigger's name, which each plan gives anew.
	unnamed *slog.Logger
	journal *journal.Journal
	outbox  log.Log
	replays chan *replay
	notices rate.Sometimes
	// evaluate is Logic.Handle, unless a test makes that panic or hang.
	evaluate func(*trigger.Logic, *message.Message, trigger.Output)
	// crashed is the marker that the last process left.
	crashed marker

	// logicMu is held while logic is in use.
	logicMu sync.Mutex
	logic   *trigger.Logic

	kept       kept
	recomputes chan recomputeRequest

	mu sync.Mutex
	// mark is that of the outbox's last record, which is markSeq.
	mark       outbox.Mark
	markSeq    uint64
	deliveries map[string]*delivery.Delivery
	backlog    Backlog
	failure    error
	// recomputation is the latest replay of the history, and recomputer does it while it runs.
	recomputation recomputation
	recomputer    *Runner
}

// Open reads where a trigger stands. Its journal takes messages from then on,
// whether or not it runs.
func Open(ctx context.Context, o Options) (*Runner, error) {
	r := &Runner{
		Options: o, unnamed: o.Logger, replays: make(chan *replay), recomputes: make(chan recomputeRequest), evaluate: (*trigger.Logic).Handle,
		notices: rate.Sometimes{Interval: 10 * time.Second}, deliveries: map[string]*delivery.Delivery{},
	}
	err := r.open(ctx)
	if err == nil {
		err = r.openHistory(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("trigger %s: %w", o.Trigger, err)
	}
	return r, nil
}

func (r *Runner) open(ctx context.Context) error {
	var incoming log.Log
	var err error
	if r.Partition != nil {
		incoming = r.Partition.Journal
	} else if incoming, err = r.Backend.Log(ctx, JournalName(r.Stream)); err != nil {
		return err
	}
	if r.journal, err = journal.Open(ctx, incoming, r); err != nil {
		return err
	}
	if r.outbox, err = r.Backend.Log(ctx, Prefix(r.Stream)+"outbox"); err != nil {
		return err
	}
	if err := r.loadJSON(ctx, markerName(r.Stream), &r.crashed); err != nil {
		return err
	}
	if err := r.loadJSON(ctx, r.recomputeName(), &r.recomputation); err != nil {
		return err
	}
	r.mark.Journal = 1
	last, err := log.Last(ctx, r.outbox)
	if err != nil || last.Seq == 0 {
		return err
	}
	record, err := outbox.Open(last.Data)
	if err != nil {
		return err
	}
	r.mark, r.markSeq = record.Mark, last.Seq
	for _, account := range r.mark.Services {
		if err := r.openDelivery(ctx, account.Service); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) openDelivery(ctx context.Context, service string) error {
	if r.deliveries[service] != nil {
		return nil
	}
	progress, err := r.Backend.Log(ctx, ProgressName(r.Stream, service))
	if err != nil {
		return err
	}
	d, err := delivery.Open(ctx, delivery.Options{
		Trigger: r.Trigger, Stream: r.Stream, Service: service, Outbox: r.outbox, Progress: progress, Moved: r.trim,
		GaveUp: r.recordGivenUp, Again: r.again,
	})
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.deliveries[service] = d
	}
	return err
}

// Journal is where the trigger's messages go.
func (r *Runner) Journal() *journal.Journal { return r.journal }

// Run follows plan until ctx ends. It gives an error only if another node has
// taken over; any other failure shows in Status, and is tried again.
func (r *Runner) Run(ctx context.Context, plan Plan) error {
	r.Logger = r.unnamed.With("trigger", cmp.Or(plan.Name, r.Trigger))
	r.SetBacklog(plan.Backlog)
	for {
		err := r.run(ctx, &plan)
		if errors.Is(err, log.ErrFenced) {
			return err
		}
		if ctx.Err() == nil {
			r.fail(err)
		}
		select {
		case <-ctx.Done():
			r.fail(nil)
			return nil
		case <-time.After(restartPause):
		}
	}
}

func (r *Runner) run(ctx context.Context, plan *Plan) error {
	if plan.Config != nil {
		for _, service := range plan.called() {
			if err := r.openDelivery(ctx, service); err != nil {
				return err
			}
		}
	}
	defer r.setLogic(nil)
	e, err := r.newEvaluation(ctx, plan)
	if err != nil {
		return err
	}
	r.trim()

	group, ctx := errgroup.WithContext(ctx)
	for name, d := range r.deliveries {
		service := plan.Services[name]
		if plan.Config == nil {
			service = nil
		} else if service == nil {
			service = delivery.Removed(name, r.Logger)
		}
		if r.waiting(name) || slices.Contains(e.services, name) {
			group.Go(func() error { return d.Run(ctx, service) })
		}
	}
	if r.Partition == nil {
		group.Go(func() error { return r.journal.RecordClockChanges(ctx) })
		group.Go(func() error { return r.journal.RecordPointChanges(ctx, plan.Config != nil) })
	}
	if r.Partition == nil && e.recording && plan.Config.Traits().Holds {
		group.Go(func() error { return r.journal.RecordResumptions(ctx) })
	}
	if plan.again == nil {
		group.Go(func() error { return r.recomputeLoop(ctx, plan) })
	}
	group.Go(func() error { return e.loopPastPanics(ctx) })
	return group.Wait()
}

// newEvaluation starts from the last commit.
func (r *Runner) newEvaluation(ctx context.Context, plan *Plan) (*evaluation, error) {
	e := &evaluation{Runner: r, plan: plan, next: r.mark, sealed: r.markSeq, watchdog: watchdog{runner: r}}
	if plan.Config == nil {
		return e, nil
	}
	own, stream := *plan, r.Stream
	e.services, e.recording = plan.called(), plan.Backlog.History > 0
	if e.recording {
		own.Logic.Held = e.events.Held
	}
	if plan.again != nil {
		stream = plan.again.stream // by which the logic knows the points that it has set itself
	}
	logic := r.newLogic(&own, stream)
	if err := r.restore(ctx, logic); err != nil {
		return nil, err
	}
	r.setLogic(logic)
	return e, nil
}

func (r *Runner) newLogic(plan *Plan, stream string) *trigger.Logic {
	options := plan.Logic
	options.Stream, options.Run, options.Tables = stream, newRun(), plan.Tables
	return trigger.NewLogic(plan.Config, options)
}

// loopPastPanics is loop. After a message has caused a panic it starts again from the
// last commit, and makes that message a dead letter. Deliveries go on meanwhile.
func (e *evaluation) loopPastPanics(ctx context.Context) error {
	for {
		err := e.loop(ctx)
		panicked, ok := errors.AsType[*panicError](err)
		if !ok || panicked.number == 0 || errors.Is(err, log.ErrFenced) {
			return err
		}
		e, err = e.newEvaluation(ctx, e.plan)
		if err != nil {
			return err
		}
		e.panicked = *panicked
	}
}

func (r *Runner) setLogic(logic *trigger.Logic) {
	r.logicMu.Lock()
	defer r.logicMu.Unlock()
	r.logic = logic
}

func (r *Runner) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.failure == nil {
		r.Logger.Error("the trigger is held up", "error", err)
	}
	r.failure = err
}

func newRun() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:])
	return binary.BigEndian.Uint64(b[:]) | 1
}
