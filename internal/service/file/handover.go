package file

import (
	"context"
	"strings"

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
	case s.unmarked || o.writer == writer{} || o.torn || o.doubtful || s.handovers >= maxHandovers:
		s.unmarked = true
	default:
		s.announced = wire.AppendString(wire.AppendString(s.announced, o.path), w.stream)
		s.announced = wire.AppendInt(wire.AppendUint(s.announced, w.run), o.end())
		s.handovers++
	}
	o.writer = w
}

// write commits the handovers that are announced, and then writes the buffer of o.
func (s *Service) write(ctx context.Context, o *output) error {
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
