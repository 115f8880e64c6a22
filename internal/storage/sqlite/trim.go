package sqlite

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// trimEvery spaces out the commits that also delete trimmed records.
	trimEvery = 20 * time.Millisecond
	// trimAlone is how many trimmed bytes are worth a commit of their own, after
	// tidyAfter. Fewer wait for the next append, so an idle store writes nothing.
	trimAlone = 256 << 10
	tidyAfter = 100 * time.Millisecond
	// shrinkAbove is how many free pages the file may keep for reuse. Beyond that
	// it shrinks once half of it is free, by shrinkStep pages to a transaction.
	shrinkAbove = 2048
	shrinkStep  = 1024
)

// trimmer holds the trimming that is still to be done.
type trimmer struct {
	// logs, bytes and last are guarded by the store's lock.
	logs  map[*Log]struct{}
	bytes int64
	last  time.Time

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
	running sync.WaitGroup
}

// Trim hides the records before seq at once, and deletes them with a later
// commit. After a crash they may be back.
func (l *Log) Trim(seq uint64) {
	freed, exact := l.Hide(seq)
	if !exact {
		l.trimSoon(freed + trimAlone)
	} else if freed > 0 {
		l.trimSoon(freed)
	}
}

// trimSoon has a later commit delete what l no longer keeps, about so many bytes.
func (l *Log) trimSoon(freed int64) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trimmer.bytes += freed
	if s.trimmer.logs == nil {
		s.trimmer.logs = map[*Log]struct{}{}
	}
	s.trimmer.logs[l] = struct{}{}
	if s.trimmer.bytes >= trimAlone {
		s.tidySoon()
	}
}

// trim deletes trimmed records as part of tx, unless it did so a moment ago.
func (s *Store) trim(tx *Tx, now time.Time) error {
	s.mu.Lock()
	var logs []*Log
	if len(s.trimmer.logs) > 0 && now.Sub(s.trimmer.last) >= trimEvery {
		logs = slices.Collect(maps.Keys(s.trimmer.logs))
		s.trimmer.last, s.trimmer.bytes = now, 0
	}
	s.mu.Unlock()
	for _, l := range logs {
		if err := tx.trim(l); err != nil {
			return err
		}
	}
	return nil
}

// trim deletes what l no longer keeps, and corrects the sizes that were estimated.
func (tx *Tx) trim(l *Log) error {
	kept, first := l.Kept().First, l.Extent().First
	pending, deletable := tx.place(l).pending, kept
	if len(pending) > 0 {
		deletable = min(kept, pending[0].seq-1)
	}
	if err := tx.deleteBefore(l, deletable); err != nil {
		return err
	}
	for _, seq := range slices.Compact([]uint64{kept, first}) {
		var start int64
		if len(pending) > 0 && seq >= pending[0].seq {
			start = pending[seq-pending[0].seq].start
		} else if err := tx.QueryRow(startOfRecord, l.key(seq)).Scan(&start); err != nil {
			return err
		}
		tx.committed = append(tx.committed, func() { l.Correct(seq, start) })
	}
	tx.committed = append(tx.committed, func() {
		if l.Kept().First == kept && l.Extent().First == first {
			delete(l.store.trimmer.logs, l)
		}
	})
	return nil
}

func (tx *Tx) deleteBefore(l *Log, seq uint64) (err error) {
	if at := tx.place(l); seq > at.oldest {
		at.oldest = seq
		_, err = tx.Exec(`DELETE FROM records WHERE key >= ? AND key < ?`, l.key(0), l.key(seq))
	}
	return err
}

func (s *Store) tidySoon() {
	k := &s.trimmer
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.timer != nil || k.stopped {
		return
	}
	k.running.Add(1)
	k.timer = time.AfterFunc(tidyAfter, func() {
		defer k.running.Done()
		k.mu.Lock()
		k.timer = nil
		k.mu.Unlock()
		if s.tidy() {
			s.tidySoon()
		}
	})
}

// tidy deletes what is trimmed or unused, and gives free pages back to the file system.
// It reports whether there is more to do.
func (s *Store) tidy() (more bool) {
	var shrunk bool
	for began := time.Now(); time.Since(began) < tidyAfter; {
		err := s.writer.group.commit(func(tx *Tx) (err error) {
			shrunk, err = tx.deleteUnusedBlob()
			if err == nil && !shrunk {
				shrunk, err = shrink(tx)
			}
			return err
		}, false)
		if err != nil || !shrunk {
			s.mu.Lock()
			defer s.mu.Unlock()
			return err != nil || s.trimmer.bytes >= trimAlone
		}
	}
	return true
}

func shrink(tx *Tx) (bool, error) {
	var free, pages int64
	err := tx.QueryRow(`SELECT freelist_count, page_count FROM pragma_freelist_count, pragma_page_count`).Scan(&free, &pages)
	if err != nil || free < shrinkAbove || free < pages/2 {
		return false, err
	}
	rows, err := tx.Query(`PRAGMA incremental_vacuum`)
	if err != nil {
		return false, err
	}
	defer rows.Close()
	// The pragma frees one page for each row that is read from it.
	for n := 0; n < shrinkStep && rows.Next(); {
		n++
	}
	return true, rows.Err()
}

func (k *trimmer) stop() {
	k.mu.Lock()
	k.stopped = true
	if k.timer != nil && k.timer.Stop() {
		k.running.Done()
	}
	k.mu.Unlock()
	k.running.Wait()
}
