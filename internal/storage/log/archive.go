package log

import "context"

// Archive is a log together with the records that Trim has let go of, as far as those
// are kept. It is what a trigger's history is read from.
type Archive interface {
	// Keep says whether Trim keeps records from now on. A log starts with false.
	Keep(keep bool)
	// Kept says what the archive holds. Its Bytes counts only what Trim has let go of.
	Kept() Extent
	// ReadKept is Log.Read. The Data of a damaged record is nil, and that of an erased one is empty.
	ReadKept(ctx context.Context, from uint64, limit int) ([]Record, error)
	// Forget deletes the records before seq, as far as Trim has let go of them.
	Forget(seq uint64)
	// Erase deletes the data of such records, from one number up to but not including
	// another, if the backend can do that.
	Erase(ctx context.Context, from, until uint64) error
	// Measure makes the sizes in Kept and Log.Extent exact. After a large Trim they are
	// otherwise estimates for a moment.
	Measure(ctx context.Context) error
}

// Keep is that of Archive.
func (v *View) Keep(keep bool) {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	v.keeping = keep
}

// Kept is that of Archive.
func (v *View) Kept() Extent {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	return Extent{First: v.kept, Next: v.tail.Next, Total: v.tail.Total, Bytes: max(v.start-v.keptStart, 0)}
}

// Release gives up the kept records before seq, as Forget asks, and reports whether there
// were any. The backend is to delete them, and then to Correct their size.
func (v *View) Release(seq uint64) bool {
	v.cache.mu.Lock()
	defer v.cache.mu.Unlock()
	seq = min(seq, v.first)
	if seq <= v.kept {
		return false
	}
	v.keptStart += int64(float64(seq-v.kept) / float64(v.first-v.kept) * float64(v.start-v.keptStart))
	v.kept = seq
	return true
}
