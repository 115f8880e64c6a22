package sqlite_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/storage/log"
	"sluice/internal/storage/log/logtest"
	"sluice/internal/storage/sqlite"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) (*sqlite.Store, log.Log) {
	t.Helper()
	s, err := sqlite.Open(t.Context(), dir)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	l, err := s.Log(t.Context(), "test")
	check(t, err)
	return s, l
}

func noise(size int) log.Entry {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return log.Entry{Data: data, Items: 1, Urgent: true}
}

func TestBackend(t *testing.T) {
	t.Parallel()
	logtest.Run(t, func(t *testing.T) func() log.Backend {
		dir := filepath.Join(t.TempDir(), "a folder #1 100%")
		var s *sqlite.Store
		return func() log.Backend {
			if s != nil {
				check(t, s.Close())
			}
			s, _ = open(t, dir)
			return s
		}
	})
}

func TestOneProcessToADirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	open(t, dir)
	if _, err := sqlite.Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "locked by another Sluice") {
		t.Fatalf("got %v", err)
	}
}

func TestARefusedStoreIsLeftUntouched(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil func(db []byte) []byte
		want  string
	}{
		"newer":           {func(db []byte) []byte { db[63] = 99; return db }, "has format 99"},
		"foreign":         {func(db []byte) []byte { db[68]++; return db }, "another program"},
		"not a database":  {func(db []byte) []byte { return append([]byte("hello"), db...) }, "is damaged"},
		"cut short":       {func(db []byte) []byte { return db[:len(db)/2] }, "is damaged"},
		"a page is zeros": {func(db []byte) []byte { clear(db[len(db)/2:][:8192]); return db }, "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s, l := open(t, dir)
			check(t, l.Append(t.Context(), noise(200_000)))
			check(t, s.Close())
			path := filepath.Join(dir, sqlite.File)
			db, err := os.ReadFile(path)
			check(t, err)
			db = c.spoil(db)
			check(t, os.WriteFile(path, db, 0o600))

			if _, err := sqlite.Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want one line with %q", err, c.want)
			}
			if after, _ := os.ReadFile(path); !bytes.Equal(after, db) {
				t.Error("the file was changed")
			}
		})
	}
}

func TestAFlippedBitIsNeverDelivered(t *testing.T) {
	t.Parallel()
	flipped := func(entry log.Entry) (dir string) {
		dir = t.TempDir()
		s, l := open(t, dir)
		check(t, l.Append(t.Context(), entry))
		check(t, s.Close())
		path := filepath.Join(dir, sqlite.File)
		db, err := os.ReadFile(path)
		check(t, err)
		db[bytes.Index(db, entry.Data[500:520])] ^= 1
		check(t, os.WriteFile(path, db, 0o600))
		return dir
	}
	_, l := open(t, flipped(noise(5000)))
	if _, err := l.Read(t.Context(), 1, 1); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("a large record: got %v", err)
	}
	if _, err := sqlite.Open(t.Context(), flipped(noise(1000))); err == nil || !strings.Contains(err.Error(), "checksum") {
		t.Errorf("a pending record: got %v", err)
	}
}

func TestATornLastWriteKeepsAllThatWasCommitted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, l := open(t, dir)
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		return data
	}
	for range 5 {
		check(t, l.Append(t.Context(), noise(100)))
	}
	committed := len(read(sqlite.File + "-wal"))
	check(t, l.Append(t.Context(), noise(20_000)))
	wal := read(sqlite.File + "-wal")

	for _, torn := range [][]byte{wal[:committed+1], wal[:committed+9000], append(bytes.Clone(wal[:len(wal)-512]), make([]byte, 511)...)} {
		crashed := t.TempDir()
		check(t, os.WriteFile(filepath.Join(crashed, sqlite.File), read(sqlite.File), 0o600))
		check(t, os.WriteFile(filepath.Join(crashed, sqlite.File+"-wal"), torn, 0o600))
		if _, l := open(t, crashed); l.Extent().Total != 5 {
			t.Errorf("with %d bytes of log: %+v, want 5 items", len(torn), l.Extent())
		}
	}
}

func TestOneJobsErrorIsItsOwn(t *testing.T) {
	t.Parallel()
	s, l := open(t, t.TempDir())
	mistake := errors.New("mistake")
	var jobs sync.WaitGroup
	for i := range 40 {
		jobs.Go(func() {
			var want error
			if i%2 == 0 {
				want = mistake
			}
			err := s.Commit(t.Context(), func(tx *sqlite.Tx) error { return errors.Join(tx.Append(l, noise(10)), want) })
			if !errors.Is(err, want) {
				t.Errorf("job %d got %v", i, err)
			}
		})
	}
	jobs.Wait()
	if e := l.Extent(); e.Total != 20 || e.Next != 21 {
		t.Errorf("extent %+v, want 20 records", e)
	}
}

func TestTrimmingGivesSpaceBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, l := open(t, dir)
	for range 40 {
		check(t, l.Append(t.Context(), noise(1<<20)))
	}
	check(t, l.Append(t.Context(), noise(1)))
	size := func() int64 {
		info, err := os.Stat(filepath.Join(dir, sqlite.File))
		check(t, err)
		return info.Size()
	}
	if size() < 30<<20 || l.Extent().Bytes < 40<<20 {
		t.Fatalf("the file has %d bytes, and the log %+v", size(), l.Extent())
	}
	l.Trim(41)
	for deadline := time.Now().Add(time.Minute); size() > 10<<20 || l.Extent().Bytes > 100; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the file still has %d bytes, and the log %+v", size(), l.Extent())
		}
	}
}

func TestABackupOpensAsAStore(t *testing.T) {
	t.Parallel()
	s, l := open(t, t.TempDir())
	check(t, l.Append(t.Context(), noise(10)))
	restored := t.TempDir()
	path := filepath.Join(restored, sqlite.File)
	check(t, s.Backup(t.Context(), path, false))
	if err := s.Backup(t.Context(), path, false); err == nil {
		t.Error("a backup overwrote a file")
	}
	if copied, l := open(t, restored); l.Extent().Total != 1 || copied.ID() != s.ID() || copied.Edition() == s.Edition() {
		t.Errorf("the copy %s has %+v", copied.ID(), l.Extent())
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, messages := range []int{1, 20, 1000} {
		b.Run(fmt.Sprint(messages), func(b *testing.B) {
			_, l := open(b, b.TempDir())
			var data []byte
			for i := range messages {
				data = fmt.Appendf(data, `plant/d%d/telemetry{"device":"d%[1]d","seq":%d,"ts":%d,"temp":%.2f,"hum":%.1f,"status":"ok","site":"north","rssi":-%d}`,
					i*7919%1000, i, 1700000000000+i, float64(i*104729%4000)/100, float64(i*613%1000)/10, 40+i*31%50)
			}
			for b.Loop() {
				check(b, l.Append(b.Context(), log.Entry{Data: data, Urgent: true}))
				l.Trim(l.Extent().Next)
			}
			b.ReportMetric(float64(b.N*messages)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
