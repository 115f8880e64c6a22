package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
)

const (
	// ownerWait is how long after a start other streams leave a torn record for
	// its own stream to complete.
	ownerWait = 3 * time.Second
	// readAhead is the least that is read of a tail at a time.
	readAhead = 64 << 10
	// searchLimit is how far ahead a record is looked for.
	searchLimit = 16 << 20
)

// tail is a part of a file that was written after the last checkpoint before a
// crash. It holds the next calls of its writer, in order, but it may end inside
// one, have zeros where a power cut lost a page, or hold a stranger's lines.
// Each byte is matched once at most, so a wrong guess can only double a call.
type tail struct {
	writer writer
	// id is the fileID of its file.
	id uint64
	// mark is the offset of the mark that it lies past. The tails that share one
	// follow each other, and a later crash may leave the same calls past another.
	mark, from, to int64
	// rotated is where the file is, if calls now go to another. rotating is where
	// it was about to go: whether that exists tells whether it did.
	rotated, rotating string

	// window caches the file's bytes from offset windowAt.
	window   []byte
	windowAt int64
}

func (t *tail) location(path string) string {
	if t.rotated != "" {
		return t.rotated
	}
	return path
}

// recovering reports whether the next record for o may be in a tail.
func (s *Service) recovering(o *output) bool { return s.hasTail(o.path, o.writer) }

func (s *Service) hasTail(path string, w writer) bool {
	return slices.ContainsFunc(s.tails[path], func(t *tail) bool { return t.writer == w })
}

// recover says how many bytes of record are already in the file of o: all, none,
// or a part at its very end.
func (s *Service) recover(o *output, record []byte) (int, error) {
	defer s.dropTails(o.path, func(t *tail) bool { return t.from >= t.to })
	tails := s.tails[o.path]
	var home *tail // where the record was written, though it is not whole
	for i, t := range tails {
		if t.writer != o.writer || home != nil && t.mark == home.mark && t.rotated == home.rotated {
			continue
		}
		have, placed, err := s.match(t, t.location(o.path), record)
		if err != nil {
			return 0, err
		}
		if placed {
			home = t
		}
		// Nothing more will be added to a file that was set aside, not even a delimiter.
		if have == len(record) || have > 0 && t.rotated != "" && have == len(record)-len(s.delimiter) {
			// A record that was completed after one crash runs into the tail of the next.
			for _, later := range tails[i+1:] {
				if later.rotated == t.rotated {
					later.from = max(later.from, t.from)
				}
			}
			return len(record), nil
		}
		if have > 0 && t.rotated == "" && t.from == o.size {
			if len(o.buffer) == 0 {
				return have, nil
			}
			// It may have lacked only the delimiter that is about to end the torn line.
			if bytes.HasPrefix(o.buffer[o.written:], record[have:]) {
				return len(record), nil
			}
		}
	}
	return 0, nil
}

// match moves t past record, and says how much of it is there. placed means that
// t had a place for it, even if nothing of use is left there.
func (s *Service) match(t *tail, path string, record []byte) (have int, placed bool, err error) {
	lead := min(t.from, int64(len(s.delimiter)))
	got, err := t.read(s.disk, path, t.from-lead, int(lead)+len(record))
	if err != nil {
		return 0, false, err
	}
	if len(got) <= int(lead) {
		t.from = t.to
		return 0, false, nil
	}
	startsLine := t.from == 0 || bytes.Equal(got[:lead], s.delimiter)
	got = got[lead:]
	if survives(got, record) {
		t.from += int64(len(got))
		if startsLine && bytes.HasPrefix(record, got) {
			return len(got), true, nil
		}
		return 0, true, nil
	}
	// A stranger's lines, or those of calls that have since expired, may come first.
	wanted := slices.Concat(s.delimiter, record)
	if got, err = t.read(s.disk, path, t.from-lead, int(lead+min(t.to-t.from, searchLimit))); err != nil {
		return 0, false, err
	}
	if at := bytes.Index(got, wanted); at >= 0 {
		t.from += int64(at+len(wanted)) - lead
		return len(record), true, nil
	}
	// A tail that begins by ending or completing a torn line is out of step by less
	// than a record, so the zeros that took this one may lie that much further on.
	lost := !startsLine && bytes.IndexByte(got[:min(len(got), int(lead)+2*len(record))], 0) >= 0
	t.from += int64(len(record))
	if !lost {
		t.from = t.to
	}
	return 0, lost, nil
}

// survives reports whether got is the start of record, but for zeros.
func survives(got, record []byte) bool {
	for i, b := range got {
		if b != record[i] && b != 0 {
			return false
		}
	}
	return true
}

// read gives n bytes of the file from offset, or as many as there are.
func (t *tail) read(disk service.Disk, path string, offset int64, n int) ([]byte, error) {
	if offset < t.windowAt || offset+int64(n) > t.windowAt+int64(len(t.window)) {
		window := make([]byte, max(n, int(min(t.to-offset, readAhead))))
		got, err := disk.ReadAt(path, window, offset)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		t.window, t.windowAt = window[:got], offset
	}
	rest := t.window[offset-t.windowAt:]
	return rest[:min(n, len(rest))], nil
}

// awaitOwner is an outage while the end of o may yet be completed by another stream.
func (s *Service) awaitOwner(o *output) error {
	if !o.torn || s.now().Sub(s.loaded) > ownerWait {
		return nil
	}
	for _, t := range s.tails[o.path] {
		if t.writer != o.writer && t.rotated == "" && t.to == o.size {
			return fmt.Errorf("waiting a moment for trigger %s to complete the last line of %s", t.writer.stream, o.path)
		}
	}
	return nil
}

// dropOldTails forgets the earlier runs of a stream: delivery has committed
// their end before it hands over another.
func (s *Service) dropOldTails(id message.CallID) {
	for path := range s.tails {
		s.dropTails(path, func(t *tail) bool { return t.writer.stream == id.Stream && !t.writer.made(id) })
	}
}

func (s *Service) dropTails(path string, drop func(*tail) bool) {
	s.tails[path] = slices.DeleteFunc(s.tails[path], drop)
	if len(s.tails[path]) == 0 {
		delete(s.tails, path)
	}
}
