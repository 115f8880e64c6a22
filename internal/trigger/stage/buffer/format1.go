package buffer

import (
	"strings"

	"sluice/internal/wire"
)

// ReadShape1 reads the shape of a stored state of format 1. Its buffers are then read
// as changes: format 1 stored them as those that are neither timed nor windows are now.
func (s *Stage) ReadShape1(r *wire.Reader) {
	var names []string
	for range r.Count() {
		names = append(names, strings.Clone(r.String()))
	}
	var each reduction
	each.read(r)
	old := &shape{format1: true, wanted: each.wanted &^ sequential, named: len(names) > 0, discard: r.Byte() != 0}
	each.listed, old.joined = r.Byte() != 0 || each.listed, r.Byte() != 0
	old.delimiter = strings.Clone(r.String())
	if !old.named {
		names = []string{""}
	}
	for _, each.name = range names {
		old.fields = append(old.fields, each)
	}
	s.setShape(old)
}

// upgrade gives the buffers of format 1 their ends and tracks. Their messages count as
// earlier than any that follows. Closed windows were not kept, so what comes for one
// goes out as late.
func (s *Stage) upgrade() {
	s.setShape(&s.config.shape)
	if s.shape.tracked() {
		s.partialUntil, s.partialReason = s.cuts.around(s.env.Now.Wall-int64(s.config.Grace)).opened, "late"
	}
	for _, e := range s.ages.Earliest(s.table.Len()) {
		b := &e.State
		if s.shape.windowed {
			b.closed = s.cuts.around(b.opened).closed
			s.rejoin(e)
			continue
		}
		if s.shape.timed {
			b.latest = -longAgo
		}
		for i := range b.fields {
			if k := b.fields[i].kept; k != nil {
				k.firstAt, k.lastAt = b.latest, b.latest
			}
		}
	}
}

// longAgo is how long before a buffer opened its messages of format 1 are taken to be.
const longAgo = 300 * day
