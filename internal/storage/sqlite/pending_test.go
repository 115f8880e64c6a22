package sqlite_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

// Small and large records take different ways to the disk. Whatever the mix, and
// wherever a crash falls, a log reads back whole and with no gap.
func TestSmallAndLargeRecordsMakeOneLog(t *testing.T) {
	t.Parallel()
	random, dir := rand.New(rand.NewPCG(1, 0)), t.TempDir()
	s, _ := open(t, dir)
	type model struct {
		data  [][]byte // of every record ever appended
		first uint64
	}
	models := make([]model, 4)
	logOf := func(i int) log.Log {
		l, err := s.Log(t.Context(), fmt.Sprintf("log%d/", i))
		check(t, err)
		return l
	}
	verify := func(step int) {
		for i, m := range models {
			l := logOf(i)
			e := l.Extent()
			if e.First > max(m.first, 1) || e.Next != uint64(len(m.data))+1 {
				t.Fatalf("step %d, log %d: %+v, want records %d to %d", step, i, e, m.first, len(m.data))
			}
			for seq := e.First; seq < e.Next; {
				records, err := l.Read(t.Context(), seq, 1+random.IntN(20_000))
				if err != nil || len(records) == 0 {
					t.Fatalf("step %d, log %d: record %d is missing: %v", step, i, seq, err)
				}
				for _, r := range records {
					if r.Seq != seq || r.Total != seq || !bytes.Equal(r.Data, m.data[seq-1]) {
						t.Fatalf("step %d, log %d: got record %d with total %d, want %d", step, i, r.Seq, r.Total, seq)
					}
					seq++
				}
			}
		}
	}
	for step := range 1200 {
		i := random.IntN(len(models))
		m, l := &models[i], logOf(i)
		switch n := random.IntN(300); {
		case n == 0:
			check(t, s.Drop(t.Context(), fmt.Sprintf("log%d/", i)))
			*m = model{}
		case n < 3:
			// A backup is what a crash would leave.
			crashed := t.TempDir()
			check(t, s.Backup(t.Context(), filepath.Join(crashed, sqlite.File), false))
			check(t, s.Close())
			check(t, os.RemoveAll(dir))
			dir = crashed
			s, _ = open(t, dir)
			verify(step)
		case n < 6:
			// This pushes all else out of memory.
			filler, err := s.Log(t.Context(), "filler")
			check(t, err)
			check(t, filler.Append(t.Context(), log.Entry{Data: make([]byte, 5<<20)}))
			verify(step)
		case n < 50 && len(m.data) > 0:
			m.first = max(m.first, uint64(len(m.data)-random.IntN(min(len(m.data), 5))))
			l.Trim(m.first)
		default:
			entries := make([]log.Entry, 1+random.IntN(3))
			for j := range entries {
				if entries[j] = noise(random.IntN(1500)); random.IntN(10*(i+1)) == 0 {
					entries[j] = noise(6000)
				}
				m.data = append(m.data, entries[j].Data)
			}
			check(t, s.Commit(t.Context(), func(tx *sqlite.Tx) error {
				for _, e := range entries {
					if err := tx.Append(l, e); err != nil {
						return err
					}
				}
				return nil
			}))
		}
	}
	verify(-1)
}
