package file

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"sluice/internal/service"
	"sluice/internal/setting"
)

// output is an open file.
type output struct {
	// permitted is the set of protected files that path was last checked against.
	permitted *setting.Protected

	path   string
	handle service.Handle
	id     uint64
	// pipe is set for all but regular files: there is no sync and no mark.
	pipe bool
	// writer is the one whose calls were added last.
	writer writer
	// round is the last round that used the file, and modified its time.
	round    uint64
	modified time.Time

	// buffer has all that was added since the last sync, and written says how
	// much of it the file has.
	buffer  []byte
	written int
	// size is that of the file, unless someone else has changed it.
	size  int64
	dirty bool
	// doubtful means that a sync failed. The system may have dropped the data, yet
	// still show it to readers, and a second sync would succeed.
	doubtful bool
	// torn means that the file ends inside a record.
	torn bool
	// full means that the next record needs a new file.
	full bool

	header header
}

// end is the size that the file will have once its buffer is written.
func (o *output) end() int64 { return o.size + int64(len(o.buffer)-o.written) }

// complete adds a record whose first bytes end the torn file. Unless have is 0,
// the buffer must be empty.
func (o *output) complete(record []byte, have int) {
	o.buffer, o.written, o.torn = append(o.buffer, record...), have, false
}

// endLine ends a torn record that nobody will complete, at this place in the buffer.
func (o *output) endLine(at int, delimiter []byte) {
	o.buffer, o.torn = slices.Insert(o.buffer, at, delimiter...), false
}

// flush writes what is left of the buffer. After a short write, as on a full
// disk, the next flush goes on at the very byte.
func (o *output) flush(ctx context.Context) error {
	if o.written == len(o.buffer) {
		return nil
	}
	if o.pipe {
		defer o.interruptAt(ctx)()
	}
	n, err := o.handle.Write(o.buffer[o.written:])
	o.written, o.size, o.dirty = o.written+n, o.size+int64(n), true
	return err
}

// interruptAt ends a write that waits for a reader when ctx ends, until it is
// undone. A terminal or a device takes no deadline, and is waited for.
func (o *output) interruptAt(ctx context.Context) (undo func()) {
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = o.handle.SetWriteDeadline(time.Now())
		close(interrupted)
	})
	return func() {
		if !stop() {
			<-interrupted
			_ = o.handle.SetWriteDeadline(time.Time{})
		}
	}
}

// rewrite writes again what a failed sync may have dropped. That goes over its
// own bytes, unless another program has moved the file or changed its length.
func (s *Service) rewrite(o *output) error {
	info, err := s.disk.Stat(o.path)
	if err == nil && o.handle.Is(info) && info.Size() == o.size {
		err = s.disk.Rewrite(o.path, o.buffer[:o.written], o.size-int64(o.written))
		if !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	o.written = 0
	if len(o.buffer) > len(s.delimiter) && !bytes.HasPrefix(o.buffer, s.delimiter) {
		o.endLine(0, s.delimiter)
	}
	return nil
}

// sync makes the file of o durable.
func (s *Service) sync(ctx context.Context, o *output) error {
	if o.doubtful {
		if err := s.rewrite(o); err != nil {
			return err
		}
		o.doubtful = false
	}
	if err := s.write(ctx, o); err != nil || !o.dirty {
		return err
	}
	if !o.pipe {
		if err := o.handle.Sync(); err != nil {
			o.doubtful = true
			return err
		}
		info, err := o.handle.Stat()
		if err != nil {
			return err
		}
		o.size, s.resized = info.Size(), s.resized || info.Size() != o.size
	}
	if cap(o.buffer) > 4*len(o.buffer) {
		o.buffer = nil // give back the memory that a burst took
	}
	o.buffer, o.written, o.dirty = o.buffer[:0], 0, false
	return nil
}
