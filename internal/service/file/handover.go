package file

import (
	"context"
	"fmt"
	"strings"

	"sluice/internal/storage/log"
	"sluice/internal/wire"
)

// maxHandovers is how many may lie between two checkpoints. It bounds the tails
// that a crash leaves.
const maxHandovers = 2048

// handover is a mark that is set between checkpoints: from this offset on, the
// file has another writer. It must commit before those bytes are written, but
// it needs no sync of the file, and one commit serves all who are waiting.
type handover struct {
	writer writer
	from   int64
}

// setWriter lets w write next to o.
func (s *Service) setWriter(o *output, w writer) {
	switch {
	case o.writer == w || o.pipe:
	case !s.canHandOver(o):
		s.unmarked = true
	default:
		s.announced = appendHandover(s.announced, o, w)
		s.handovers++
	}
	o.writer = w
}

// canHandOver reports whether o can have another writer without a checkpoint.
func (s *Service) canHandOver(o *output) bool {
	return !s.unmarked && o.writer != writer{} && !o.torn && !o.doubtful && s.handovers < maxHandovers
}

func appendHandover(dst []byte, o *output, w writer) []byte {
	return wire.AppendInt(wire.AppendUint(wire.AppendString(wire.AppendString(dst, o.path), w.stream), w.run), o.end())
}

// Expect implements service.Expecter. It hands the file over ahead of the calls, if the
// path is fixed and no other stream is about to write.
func (s *Service) Expect(stream string, run uint64) {
	state, defers := s.state.(log.Deferrer)
	if !defers || !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	o, w := s.outputs[s.config.fixed], writer{stream, run}
	if o == nil || o.pipe || o.writer == w || !s.canHandOver(o) || s.expected != nil || len(s.announced)+len(s.unwritten)+len(s.tails) > 0 {
		return
	}
	if _, deferred := state.Defer(log.Entry{Data: appendHandover([]byte{handoverRecord}, o, w)}); deferred {
		o.writer, s.expected = w, state
		s.handovers++
	}
}

// write commits the handovers that are announced or deferred, and then writes the buffer of o.
func (s *Service) write(ctx context.Context, o *output) error {
	if s.expected != nil {
		if err := s.expected.Flush(ctx); err != nil {
			return fmt.Errorf("recording the file's position: %w", err)
		}
		s.expected = nil
	}
	if len(s.announced) > 0 {
		if err := s.record(ctx, append([]byte{handoverRecord}, s.announced...)); err != nil {
			return err
		}
		s.announced = s.announced[:0]
	}
	return o.flush(ctx)
}

// readHandovers adds those of a record to the ones of each path.
func readHandovers(r *wire.Reader, byPath map[string][]handover) {
	for r.Len() > 0 {
		path := strings.Clone(r.String())
		h := handover{writer{strings.Clone(r.String()), r.Uint()}, r.Int()}
		// A commit that failed is made again, and may be there twice.
		if known := byPath[path]; len(known) == 0 || h.from >= known[len(known)-1].from {
			byPath[path] = append(known, h)
		}
	}
}

// split cuts what follows a mark into a tail for each turn of a writer.
func (t *tail) split(handovers []handover) (turns []*tail) {
	for _, h := range handovers {
		next := *t
		t.to = min(t.to, max(t.from, h.from))
		next.writer, next.from = h.writer, t.to
		if t.from < t.to {
			turns = append(turns, t)
		}
		t = &next
	}
	if t.from < t.to {
		turns = append(turns, t)
	}
	return turns
}
