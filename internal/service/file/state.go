package file

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/storage/log"
	"sluice/internal/wire"
)

// The stored state is a checkpoint's record, and those of the handovers since. The
// first has the cursors, and then the tails.
const (
	checkpointRecord = iota
	handoverRecord
)

// A mark is stored as a tail that has no end yet.
const openEnded = math.MaxInt64

// checkpoint syncs the files and then commits the state. A crash between the
// two leaves the earlier state, whose tails are then longer.
func (s *Service) checkpoint(ctx context.Context) error { return s.checkpointLater(ctx, false) }

// checkpointLater is checkpoint, but with later its record may be deferred. The store commits that
// no later than a delivery's progress, and until then the earlier marks are still true.
func (s *Service) checkpointLater(ctx context.Context, later bool) error {
	later = later && !s.unmarked && len(s.tails) == 0
	// A commit that fails may yet have happened, so neither state can be written under.
	s.unmarked, s.resized = true, false
	if err := s.syncFiles(ctx); err != nil {
		return err
	}
	if err := s.commit(ctx, later && !s.resized); err != nil {
		return err
	}
	s.unmarked, s.changed, s.unsynced, s.handovers = false, false, 0, 0
	s.checkpoints.Add(1)
	return nil
}

// syncFiles keeps a fixed order, so that a simulated crash can be repeated.
func (s *Service) syncFiles(ctx context.Context) error {
	for _, path := range slices.Sorted(maps.Keys(s.outputs)) {
		if err := s.sync(ctx, s.outputs[path]); err != nil {
			return err
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(s.newDirs)) {
		if err := s.disk.SyncDir(dir); err != nil {
			return err
		}
		delete(s.newDirs, dir)
	}
	return nil
}

func (s *Service) commit(ctx context.Context, later bool) error {
	data := wire.AppendUint([]byte{checkpointRecord}, uint64(len(s.cursors)))
	for _, id := range s.cursors {
		data = wire.AppendUint(wire.AppendUint(wire.AppendString(data, id.Stream), id.Run), id.N)
	}
	for path, tails := range s.tails {
		for _, t := range tails {
			data = t.append(data, path)
			t.window = nil
		}
	}
	for path, o := range s.outputs {
		if !o.pipe {
			data = (&tail{writer: o.writer, id: o.id, mark: o.size, from: o.size, to: openEnded}).append(data, path)
		}
	}
	if state, ok := s.state.(log.Deferrer); ok && later {
		if seq, deferred := state.Defer(log.Entry{Data: data}); deferred {
			if s.deferred < s.state.Extent().Next {
				s.state.Trim(s.deferred)
			}
			s.deferred = seq
			return nil
		}
	}
	if err := s.record(ctx, data); err != nil {
		return err
	}
	s.deferred = 0
	s.state.Trim(s.state.Extent().Next - 1)
	return nil
}

func (s *Service) record(ctx context.Context, data []byte) error {
	if err := s.state.Append(ctx, log.Entry{Data: data}); err != nil {
		return fmt.Errorf("recording the file's position: %w", err)
	}
	return nil
}

func (t *tail) append(dst []byte, path string) []byte {
	dst = wire.AppendString(wire.AppendString(wire.AppendString(dst, path), t.rotated), t.rotating)
	dst = wire.AppendUint(wire.AppendUint(wire.AppendString(dst, t.writer.stream), t.writer.run), t.id)
	return wire.AppendInt(wire.AppendInt(wire.AppendInt(dst, t.mark), t.from), t.to)
}

// read gives the last checkpoint's record, and the handovers since by path.
func (s *Service) read(ctx context.Context) (checkpoint []byte, handovers map[string][]handover, err error) {
	handovers = map[string][]handover{}
	for seq, end := uint64(1), s.state.Extent().Next; seq < end; {
		records, err := s.state.Read(ctx, seq, readAhead)
		if err != nil || len(records) == 0 {
			return nil, nil, cmp.Or(err, wire.ErrDamaged)
		}
		for _, record := range records {
			r := wire.NewReader(record.Data)
			seq = record.Seq + 1
			if r.Byte() == checkpointRecord {
				checkpoint = r.Rest()
				clear(handovers)
			} else if readHandovers(&r, handovers); r.Err() != nil {
				return nil, nil, r.Err()
			}
		}
	}
	return checkpoint, handovers, nil
}

// load reads the state once.
func (s *Service) load(ctx context.Context) error {
	if !s.loaded.IsZero() {
		return nil
	}
	stored, handovers, err := s.read(ctx)
	if err != nil {
		return fmt.Errorf("reading the file's position: %w", err)
	}
	s.cursors, s.tails = map[string]message.CallID{}, map[string][]*tail{}
	r := wire.NewReader(stored)
	text := func() string { return strings.Clone(r.String()) }
	if stored != nil {
		for range r.Count() {
			id := message.CallID{Stream: text(), Run: r.Uint(), N: r.Uint()}
			s.cursors[id.Stream] = id
		}
	}
	files := finder{s.disk, map[string]map[uint64]string{}}
	for r.Len() > 0 {
		path := text()
		t := &tail{rotated: text(), rotating: text(), writer: writer{text(), r.Uint()}, id: r.Uint(), mark: r.Int(), from: r.Int(), to: r.Int()}
		if err := s.adopt(t, path, handovers[path], &files); err != nil {
			return err
		}
	}
	if r.Err() == nil {
		s.loaded = s.now()
	}
	return r.Err()
}

// Release implements service.Releaser.
func (s *Service) Release(ctx context.Context) error {
	// Close would drop what it cannot sync, while a failed Sync keeps that for another try.
	if err := s.Sync(ctx); err != nil {
		return err
	}
	return s.Close()
}
