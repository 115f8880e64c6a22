package point

import (
	"context"
	"fmt"
	"sync"

	"sluice/internal/expression"
	"sluice/internal/storage/log"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// A record is its kind, a base time, and for each of some points its name,
// value, times relative to the base, and, if the kind has withSetters, its setter.
const (
	changes     byte = iota // these points have new values
	snapshot                // these are all the points that have values
	withSetters             // a bit that format 1 does not have

	// minTail is the least bytes of changes between two snapshots. Beyond it,
	// snapshots take at most a quarter of what is written.
	minTail     = 256 << 10
	tailPerByte = 3
	readAtOnce  = 4 << 20
)

// Saver keeps the points' last values in a log.
type Saver struct {
	log log.Log

	mu    sync.Mutex
	table *Table
	dirty []*Point
	// whole is the size of the last snapshot, and tail that of the changes since.
	whole, tail int
}

// OpenSaver reads the last values from l, for Table.Load.
func OpenSaver(ctx context.Context, l log.Log, t *Table) (*Saver, map[string]expression.Reading, error) {
	s, last := &Saver{log: l, table: t}, map[string]expression.Reading{}
	for next := l.Extent().First; next < l.Extent().Next; {
		records, err := l.Read(ctx, next, readAtOnce)
		if err == nil && len(records) == 0 {
			err = wire.ErrDamaged
		}
		for i := 0; i < len(records) && err == nil; i++ {
			err, next = s.replay(records[i].Data, last), records[i].Seq+1
		}
		if err != nil {
			return nil, nil, fmt.Errorf("reading the points' last values: %w", err)
		}
	}
	return s, last, nil
}

func (s *Saver) replay(record []byte, last map[string]expression.Reading) error {
	r := wire.NewReader(record)
	kind := r.Byte()
	s.tail += len(record)
	if kind&^withSetters == snapshot {
		clear(last)
		s.whole, s.tail = len(record), 0
	}
	base := r.Int()
	for r.Len() > 0 {
		name := string(r.Bytes())
		v, err := value.Read(&r)
		if err != nil {
			return err
		}
		reading := expression.Reading{Value: v.Clone(), UpdateTime: base + r.Int(), ChangeTime: base + r.Int()}
		if kind&withSetters != 0 {
			if err := readSetter(&r, &reading); err != nil {
				return err
			}
		}
		last[name] = reading
	}
	return r.Err()
}

// Save returns nil once these readings, or later ones, would survive a power
// cut. It writes only values that differ from those on disk.
func (s *Saver) Save(ctx context.Context, readings []*Reading) error {
	// What Join has deferred counts as saved, but may have missed the commit that it was meant for.
	if to, defers := s.log.(log.Deferrer); defers {
		if err := to.Flush(ctx); err != nil {
			return fmt.Errorf("saving the points' values: %w", err)
		}
	}
	return s.save(readings, false, func(e log.Entry, _ bool) error { return s.log.Append(ctx, e) })
}

// SaveTimes writes the readings that have refreshed the value on disk, so that
// their update times outlast a clean stop.
func (s *Saver) SaveTimes(ctx context.Context, readings []*Reading) error {
	return s.save(readings, true, func(e log.Entry, _ bool) error { return s.log.Append(ctx, e) })
}

// Defers reports whether the store defers at all.
func (s *Saver) Defers() bool { return log.PaceOf(s.log).Defers }

// Join makes the readings part of the store's next commit. queued is that of log.Entry.
// Save must follow with the same readings, and costs nothing if that commit has happened.
func (s *Saver) Join(ctx context.Context, readings []*Reading, queued func()) {
	_ = s.save(readings, false, func(e log.Entry, whole bool) error {
		// A snapshot must be on disk before the records that it replaces are trimmed.
		if to, defers := s.log.(log.Deferrer); defers && !whole {
			if _, deferred := to.Defer(e); deferred {
				return nil
			}
		}
		e.Queued = queued
		return s.log.Append(ctx, e)
	})
}

func (s *Saver) save(readings []*Reading, times bool, write func(e log.Entry, whole bool) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range readings {
		p := r.point
		if p.latest == nil {
			s.dirty = append(s.dirty, p)
		}
		if p.latest == nil || r.version > p.latest.version {
			p.latest = r
		}
	}
	defer func() {
		for _, p := range s.dirty {
			p.latest = nil
		}
		s.dirty = s.dirty[:0]
	}()

	var w recordWriter
	for _, p := range s.dirty {
		if p.needsSaving(times) {
			w.add(changes, p.latest, len(s.dirty))
		} else if !times {
			// The disk holds this value, and an older one must not replace it.
			p.confirmed = max(p.confirmed, p.latest.version)
		}
	}
	if w.data == nil {
		return nil
	}
	whole := s.tail+len(w.data) > max(minTail, tailPerByte*s.whole)
	if whole {
		w = s.snapshot(times)
	}
	if err := write(log.Entry{Data: w.data}, whole); err != nil {
		return fmt.Errorf("saving the points' values: %w", err)
	}
	for _, p := range s.dirty {
		if p.needsSaving(times) {
			p.saved, p.confirmed = p.latest, p.latest.version
		}
	}
	s.tail += len(w.data)
	if whole {
		s.whole, s.tail = len(w.data), 0
		s.log.Trim(s.log.Extent().Next - 1)
	}
	return nil
}

func (p *Point) needsSaving(times bool) bool {
	r := p.latest
	switch {
	case r == nil || r.Value.IsNull() || r.version < p.confirmed:
		return false
	case p.saved == nil:
		return !times
	case value.Equal(r.Value, p.saved.Value) && r.Setter == p.saved.Setter && r.Displaced == p.saved.Displaced:
		return times && r.UpdateTime != p.saved.UpdateTime
	}
	return !times
}

// snapshot takes no reading that it was not given: the events of a newer one
// may not be on disk yet, and would not fire again after a crash.
func (s *Saver) snapshot(times bool) (w recordWriter) {
	points := *s.table.points.Load()
	for _, p := range points {
		if p.needsSaving(times) {
			w.add(snapshot, p.latest, len(points))
		} else if p.saved != nil {
			w.add(snapshot, p.saved, len(points))
		}
	}
	if w.data == nil {
		w.data = wire.AppendInt([]byte{snapshot}, 0)
	}
	return w
}

type recordWriter struct {
	data []byte
	base int64
}

func (w *recordWriter) add(kind byte, r *Reading, expected int) {
	if w.data == nil {
		const usualSize = 24
		w.base = r.UpdateTime
		w.data = wire.AppendInt(append(make([]byte, 0, usualSize*(expected+1)), kind|withSetters), w.base)
	}
	w.data = r.Value.Append(wire.AppendString(w.data, r.point.name))
	w.data = wire.AppendInt(wire.AppendInt(w.data, r.UpdateTime-w.base), r.ChangeTime-w.base)
	w.data = appendSetter(w.data, &r.Reading)
}
