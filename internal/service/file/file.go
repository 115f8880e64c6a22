// Package file owns the service that appends calls to files, exactly once.
//
// A checkpoint syncs the files, and then commits the cursor of each stream and
// a mark for each file: "past this offset are the calls of this stream and run
// that follow its cursor". Between checkpoints a batch is only a write, preceded
// by a handover if the last one was another stream's. After a crash, what lies
// past a mark is a tail, and the calls that are delivered again are looked for
// there before they are written.
package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
	"sluice/internal/storage/log"
	"sluice/internal/value"
)

// maxUnsynced is how many bytes may pass before Deliver itself makes a
// checkpoint. They are held in memory until then, in case the sync fails.
const maxUnsynced = 512 << 10

// Service appends calls to the files of one config.
type Service struct {
	config    *Config
	disk      service.Disk
	state     log.Log
	delimiter []byte
	now       func() time.Time
	// protected gives the files that the running config reads or runs.
	protected func() *setting.Protected

	// arriving counts the Delivers that wait for mu.
	arriving    atomic.Int64
	checkpoints atomic.Uint64

	mu sync.Mutex
	// groupCommit is closed when the Delivers that left their writing to a later one may go on.
	groupCommit chan struct{}
	// loaded is when the state was read, or zero.
	loaded  time.Time
	cursors map[string]message.CallID
	created created
	// outputs has the open files, by path.
	outputs map[string]*output
	// tails has what a crash left unaccounted for, by path, oldest first.
	tails map[string][]*tail
	// newDirs are the folders whose names may not be durable yet.
	newDirs map[string]bool
	// unmarked means that nothing may be written before a checkpoint, and
	// changed that a checkpoint has something to do.
	unmarked, changed bool
	unsynced          int
	// resized means that the checkpoint under way has found a file cut or extended by another program.
	resized bool
	// deferred is the number of the last checkpoint's record if that was deferred, or 0.
	deferred uint64
	// announced are the handovers yet to be committed, and handovers counts all
	// since the checkpoint.
	announced []byte
	handovers int
	// expected is the state's log while that may have a deferred handover.
	expected log.Deferrer
	// unwritten are the files whose buffers may be ahead of them, and behind
	// means that writing one has failed.
	unwritten []*output
	behind    bool

	// round counts the rounds, in each of which a file is written once.
	round   uint64
	touched []*output
	targets []*output
	name    []byte
	// paths caches what filled-in templates resolve to.
	paths map[string]string
	rows  service.Rows
	cells []value.Value
}

// New makes the service. It reads state when it first delivers, so an earlier
// service with the same state must be closed by then.
func New(disk service.Disk, c *Config, state log.Log) *Service {
	return &Service{
		config: c, disk: disk, state: state, delimiter: c.delimiter(), now: time.Now,
		protected: func() *setting.Protected { return c.protected },
		outputs:   map[string]*output{}, newDirs: map[string]bool{}, paths: map[string]string{},
	}
}

// Deliver appends the calls that the files do not have yet.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	s.arriving.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arriving.Add(-1)
	defer s.endGroupCommit()
	done, err := s.take(ctx, calls)
	s.awaitGroupCommit()
	if err := s.flush(ctx); err != nil {
		return message.Report{Err: explain(err)}
	}
	return message.Report{Done: done, Err: explain(err)}
}

// take puts calls in the buffers, and says how many are there or in the files.
func (s *Service) take(ctx context.Context, calls []message.Call) (done int, err error) {
	if err = s.load(ctx); err == nil && s.behind {
		// A call counts as had once it is in a buffer, so a failed write comes first.
		err = s.flush(ctx)
	}
	for cursor := s.cursors[calls[0].ID.Stream]; err == nil && done < len(calls) && cursor.Covers(calls[done].ID); {
		done++
	}
	var n int
	for ; err == nil && done < len(calls); done += n {
		n, err = s.deliverRound(ctx, calls[done:])
	}
	return done, err
}

// awaitGroupCommit lets the Delivers that are arriving join the commit of a handover.
// The last of them finds nobody to wait for.
func (s *Service) awaitGroupCommit() {
	if len(s.announced) == 0 || s.arriving.Load() == 0 {
		return
	}
	if s.groupCommit == nil {
		s.groupCommit = make(chan struct{})
	}
	groupCommit := s.groupCommit
	s.mu.Unlock()
	<-groupCommit
	s.mu.Lock()
}

// endGroupCommit ends that wait, unless another Deliver will and there is still reason to.
func (s *Service) endGroupCommit() {
	if s.groupCommit != nil && (len(s.announced) == 0 || s.arriving.Load() == 0) {
		close(s.groupCommit)
		s.groupCommit = nil
	}
}

// Recall implements service.Keeper. Whether a tail has a call shows only when that
// is delivered, so while one lasts its file's calls count as taken, one at a time.
func (s *Service) Recall(ctx context.Context, calls []message.Call) (service.Stretch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(ctx); err != nil {
		return service.Stretch{}, explain(err)
	}
	stretch, w := service.Against(s.cursors[calls[0].ID.Stream], calls), writerOf(calls[0].ID)
	for i := 0; i < len(calls) && !stretch.Taken && len(s.tails) > 0; i++ {
		if path, err := s.pathOf(&calls[i]); err == nil && s.hasTail(path, w) {
			return service.Stretch{Calls: max(i, 1), Taken: i == 0}, nil
		}
	}
	return stretch, nil
}

// deliverRound buffers calls from the front, up to one that fails, fills its
// file, or would need too many files open. The error is that of the next call.
func (s *Service) deliverRound(ctx context.Context, calls []message.Call) (int, error) {
	s.dropOldTails(calls[0].ID)
	stop := s.route(ctx, calls)
	if len(s.targets) == 0 {
		return 0, stop
	}
	if s.unmarked || s.unsynced > maxUnsynced {
		if err := s.checkpoint(ctx); err != nil {
			return 0, err
		}
	}
	n := 0
	for ; n < len(s.targets); n++ {
		if taken, err := s.add(s.targets[n], &calls[n]); !taken {
			stop = err
			break
		}
	}
	if n > 0 {
		id := calls[n-1].ID
		id.Stream = s.targets[0].writer.stream // a copy, which holds no record in memory
		s.cursors[id.Stream], s.changed = id, true
	}
	s.unwritten = append(s.unwritten, s.touched...)
	return n, stop
}

// add puts call in the buffer of o, unless a tail has it. It reports false,
// with no error, if o must rotate first.
func (s *Service) add(o *output, call *message.Call) (bool, error) {
	start := len(o.buffer)
	buffer, err := s.appendRecord(o.buffer, o, call)
	if err != nil {
		return false, err
	}
	o.buffer = buffer[:start]
	record := buffer[start:]
	if len(record) == 0 {
		return true, nil
	}
	if len(s.tails) > 0 && s.recovering(o) {
		have, err := s.recover(o, record)
		if err != nil || have == len(record) {
			return err == nil, err
		}
		if have > 0 {
			o.complete(record, have)
			return true, nil
		}
	} else if s.overflows(o, len(record)) {
		o.full = true
		return false, nil
	}
	o.buffer = buffer
	if o.torn {
		o.endLine(start, s.delimiter)
	}
	s.unsynced += len(record)
	return true, nil
}

// flush writes all buffers.
func (s *Service) flush(ctx context.Context) error {
	s.behind = true
	for _, o := range s.unwritten {
		if err := s.write(ctx, o); err != nil {
			return err
		}
	}
	clear(s.unwritten)
	s.unwritten, s.behind = s.unwritten[:0], false
	return nil
}

// Sync makes all that was delivered durable. After a failure the service still
// holds those calls, and a later Sync succeeds only once they are on disk.
func (s *Service) Sync(ctx context.Context) error {
	before := s.checkpoints.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	// No Deliver returns during a checkpoint, so one that ended meanwhile will do.
	if !s.changed || s.checkpoints.Load() != before {
		return nil
	}
	return explain(s.checkpointLater(ctx, true))
}

// closeTimeout bounds the last checkpoint.
const closeTimeout = 3 * time.Second

// Close syncs and closes the files. It leaves no marks behind, so that what
// others append later is never taken for a call.
func (s *Service) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.outputs) == 0 && !s.changed && s.deferred == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	err := s.syncFiles(ctx)
	for path, o := range s.outputs {
		err = errors.Join(err, o.handle.Close())
		delete(s.outputs, path)
	}
	if err == nil {
		err = s.commit(ctx, false)
	}
	return explain(err)
}

// explain adds the remedy to an error of the file system.
func explain(err error) error {
	var remedy string
	switch {
	case err == nil, message.Sort(err).Severity != message.IsOutage:
		return err
	case errors.Is(err, errTaken):
		remedy = "give each service a path of its own"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		remedy = "let Sluice's user read and write there, or change path"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		remedy = "free some space on that disk"
	case errors.Is(err, syscall.EFBIG):
		remedy = "set rotate.size"
	case errors.Is(err, syscall.EMFILE):
		remedy = "lower max_open, or raise the limit on open files"
	case errors.Is(err, syscall.ENXIO), errors.Is(err, syscall.EPIPE), errors.Is(err, os.ErrDeadlineExceeded):
		remedy = "start a program that reads the pipe"
	case badName(err):
		remedy = "change path to name a file"
	default:
		return err
	}
	return fmt.Errorf("%w; %s", err, remedy)
}

// badName reports whether err is about the path itself, and not the disk.
func badName(err error) bool {
	const invalidNameOnWindows = syscall.Errno(123)
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENAMETOOLONG, syscall.EISDIR, syscall.ENOTDIR, syscall.EINVAL, syscall.EILSEQ:
		return true
	}
	return errno == invalidNameOnWindows && os.PathSeparator == '\\'
}

// writer is a stream's run: what may write past a mark.
type writer struct {
	stream string
	run    uint64
}

func (w writer) made(id message.CallID) bool { return w.run == id.Run && w.stream == id.Stream }

func writerOf(id message.CallID) writer { return writer{strings.Clone(id.Stream), id.Run} }
