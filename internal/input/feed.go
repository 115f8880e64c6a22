package input

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/journal"
)

const (
	// maxWaiting is the most bytes of events that wait in memory for a journal
	// that is full or failing, unless their cause waits with them. Beyond it only
	// the latest of each name waits, so the trigger still ends at the true state.
	maxWaiting = 4 << 20
	// lastWrite is how long a feed that is stopping waits for its journal.
	lastWrite = 2 * time.Second
	// gatherTurns is how often a commit may give way to senders.
	gatherTurns = 8
)

var (
	// ErrClosed means that a feed has stopped, and has not taken the message.
	ErrClosed = errors.New("the trigger is not taking messages just now")
	// errLeft ends a feed whose trigger no longer listens.
	errLeft     = errors.New("the trigger has left")
	errStopping = errors.New("nothing is journaled because Sluice is stopping")
)

// Feed writes one trigger's messages to its journal, and tells each sender when its
// message is on disk. All that arrive during one commit share the next.
type Feed struct {
	journal *journal.Journal
	wake    chan struct{}
	leave   chan struct{}
	done    chan struct{}

	mu     sync.Mutex
	batch  *message.Batch
	commit *Commit // of batch; nil while that is empty
	// writing is the commit that Run last started. lent is the commit that the caller of
	// Seal makes in its own transaction; Run writes nothing until lent has ended.
	writing, lent *Commit
	// latest has the events beyond maxWaiting by their names, which the config
	// bounds. added orders them.
	latest         map[string]overflow
	added, dropped uint64
	// losing means that events have been dropped since the last commit.
	losing bool
	// posted counts the messages in batch that are from Post, which has checked that the journal
	// has space. shared means that the batch before had several.
	posted int
	shared bool
	ended  error
	// points is what the events that are added next will see, or nil for what the journal finds.
	points []byte
}

type overflow struct {
	message.Message
	order uint64
}

// Commit is the fate of some events.
type Commit struct {
	done chan struct{}
	err  error
}

// Wait returns nil once the events are on disk, or nobody wants them any more.
func (c *Commit) Wait(ctx context.Context) error {
	select {
	case <-c.done:
		if errors.Is(c.err, errLeft) {
			return nil
		}
		return c.err
	case <-ctx.Done():
		return fmt.Errorf("waiting for a trigger's journal to take events; see `sluice status` for one that is full: %w", ctx.Err())
	}
}

func (c *Commit) end(err error) {
	c.err = err
	close(c.done)
}

// NewFeed makes a feed that holds its events until it runs.
func NewFeed(j *journal.Journal) *Feed {
	return &Feed{
		journal: j, wake: make(chan struct{}, 1), leave: make(chan struct{}), done: make(chan struct{}),
		batch: new(message.Batch), latest: map[string]overflow{},
	}
}

// Add queues an event and never waits. If awaited is set, the caller will wait
// for the commit before it adds more. If not, and too much is waiting, the
// result is nil, and a later event of its name drops this one, which is counted.
func (f *Feed) Add(m *message.Message, awaited bool) *Commit {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.ended != nil:
		c := &Commit{done: make(chan struct{})}
		c.end(f.ended)
		return c
	case !awaited && f.batch.Size() >= maxWaiting:
		if _, replaces := f.latest[m.Topic]; replaces {
			f.dropped, f.losing = f.dropped+1, true
			f.report()
		}
		f.added++
		kept := overflow{*m, f.added}
		kept.Payload = bytes.Clone(m.Payload)
		f.latest[m.Topic] = kept
		return nil
	}
	return f.add(m)
}

// SetPoints records the points as the events that are added next are to see them.
func (f *Feed) SetPoints(points []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.points = points
}

// Post returns nil once m is on disk, and only then may m be acknowledged. It
// refuses m while the journal is full or failing.
func (f *Feed) Post(ctx context.Context, m *message.Message) error {
	if err := cmp.Or(f.journal.Full(), f.journal.Failure()); err != nil {
		return err
	}
	f.mu.Lock()
	if f.ended != nil {
		f.mu.Unlock()
		return ErrClosed
	}
	commit := f.add(m)
	f.posted++
	f.mu.Unlock()
	select {
	case <-commit.done:
		return commit.err
	case <-ctx.Done():
		return fmt.Errorf("the journal has not taken the message yet; see `sluice status`: %w", ctx.Err())
	}
}

// Lend queues an event that is to be in the same transaction as its cause, and
// leaves all that waits to the caller, who must call Seal. That works after Run
// has ended too.
func (f *Feed) Lend(m *message.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lent = f.add(m)
}

// Seal gives the events that were lent, behind those that came before them. It
// does not check that the journal has space.
func (f *Feed) Seal() journal.Sealed {
	f.mu.Lock()
	earlier := f.writing
	batch, commit := f.take(new(message.Batch))
	f.mu.Unlock()
	if earlier != nil {
		<-earlier.done
	}
	entry, done := f.journal.Seal(batch)
	return journal.Sealed{Log: f.journal.Log(), Entry: entry, Done: func(committed bool) {
		done(committed)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.lent = nil
		if committed {
			f.finish(commit, nil)
		} else {
			f.finish(commit, errStopping)
		}
	}}
}

// take gives all that waits, and goes on with the empty batch next.
func (f *Feed) take(next *message.Batch) (*message.Batch, *Commit) {
	f.admitLatest()
	batch, commit := f.batch, f.commit
	f.batch, f.commit, f.posted, f.shared = next, nil, 0, f.posted > 1
	return batch, commit
}

func (f *Feed) finish(c *Commit, err error) {
	c.end(err)
	if f.losing {
		f.losing = false
		f.report()
	}
}

func (f *Feed) add(m *message.Message) *Commit {
	if f.commit == nil {
		f.commit = &Commit{done: make(chan struct{})}
		select {
		case f.wake <- struct{}{}:
		default:
		}
	}
	if f.points != nil {
		f.batch.SetPoints(f.points)
	}
	f.admitLatest()
	f.batch.Add(m)
	return f.commit
}

func (f *Feed) admitLatest() {
	if len(f.latest) == 0 {
		return
	}
	for _, e := range slices.SortedFunc(maps.Values(f.latest), func(a, b overflow) int { return cmp.Compare(a.order, b.order) }) {
		f.batch.Add(&e.Message)
	}
	clear(f.latest)
}

// Dropped counts the events that were lost to a full journal.
func (f *Feed) Dropped() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dropped
}

func (f *Feed) report() {
	source := journal.Source{Listening: f.ended == nil, GrantedQoS: 1}
	if f.losing {
		source.Error = fmt.Sprintf("%d events gave way to later ones of the same name because the journal has no room; drain the backlog or raise its disk limit", f.dropped)
	}
	f.journal.SetSource(source)
}

// Leave ends Run, which must have been started, because the trigger no longer
// listens. It waits until the journal is no longer written.
func (f *Feed) Leave() {
	close(f.leave)
	<-f.done
}

// Run writes until ctx ends or Leave is called, and then writes what is left.
func (f *Feed) Run(ctx context.Context) {
	defer close(f.done)
	writing, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	stopping := make(chan struct{})
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer abandon(nil)
	watcher.Go(func() {
		cause := errLeft
		select {
		case <-f.leave:
		case <-ctx.Done():
			cause = errStopping
		}
		f.mu.Lock()
		f.ended = cause
		f.mu.Unlock()
		close(stopping)
		select {
		case <-time.After(lastWrite):
			abandon(cause)
		case <-writing.Done():
		}
	})

	report := func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.report()
	}
	report()
	defer report()
	spare := new(message.Batch)
	for last := false; !last; {
		select {
		case <-f.wake:
		case <-stopping:
			last = true
		}
		f.gather()
		spare = f.write(writing, spare)
	}
}

// gather lets the senders that are ready to run add their messages first, for as long as
// some do. It waits for no timer, and does nothing for a sender that posts alone.
func (f *Feed) gather() {
	f.mu.Lock()
	defer f.mu.Unlock()
	crowded := f.shared || f.posted > 1
	for before, turns := -1, 0; crowded && f.posted > before && turns < gatherTurns; turns++ {
		before = f.posted
		f.mu.Unlock()
		runtime.Gosched()
		f.mu.Lock()
	}
}

// write journals what waits, and gives an empty batch for the next time. Events
// stay in the feed until the journal has space, so that Seal can take them meanwhile.
func (f *Feed) write(ctx context.Context, spare *message.Batch) *message.Batch {
	f.mu.Lock()
	defer f.mu.Unlock()
	unlocked := func(wait func() error) error {
		f.mu.Unlock()
		defer f.mu.Lock()
		return wait()
	}
	var err error
	if f.commit != nil && f.posted == 0 {
		err = unlocked(func() error { return f.journal.WaitForSpace(ctx) })
	}
	for lent := f.lent; lent != nil && err == nil; lent = f.lent {
		err = unlocked(func() error { return lent.Wait(ctx) })
	}
	if f.commit == nil || f.commit == f.lent {
		return spare
	}
	batch, commit := f.take(spare)
	f.writing = commit
	if err == nil {
		err = unlocked(func() error { return f.journal.Write(ctx, batch) })
	}
	if err != nil && ctx.Err() != nil {
		err, batch = context.Cause(ctx), new(message.Batch)
	}
	f.finish(commit, err)
	return batch
}

// Outlast gives a context for a commit, which ends a moment after ctx does.
func Outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(lastWrite, cancel) })
	return late, func() {
		forget()
		cancel()
	}
}
