package sqlite_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

func countPieces(t *testing.T, s *sqlite.Store) (n int) {
	t.Helper()
	check(t, s.DB().QueryRow(`SELECT count(*) FROM blob_pieces`).Scan(&n))
	return n
}

func awaitNoPieces(t *testing.T, s *sqlite.Store) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); countPieces(t, s) > 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("an unused blob stays in the store")
		}
	}
}

func wantLast(t *testing.T, l log.Log, want []byte) {
	t.Helper()
	last, err := log.Last(t.Context(), l)
	check(t, err)
	if !bytes.Equal(last.Data, want) {
		t.Fatalf("the record of %d bytes is not the one of %d that was written", len(last.Data), len(want))
	}
}

func TestALargeRecordIsWrittenInSmallCommits(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, l := open(t, dir)
	large := noise(3 << 20)
	before, _ := s.Commits()
	check(t, l.Append(t.Context(), large))
	if after, _ := s.Commits(); after-before < 6 {
		t.Errorf("3 MiB took only %d commits", after-before)
	}
	extent := l.Extent()
	check(t, s.Close())

	s, l = open(t, dir)
	wantLast(t, l, large.Data)
	if l.Extent() != extent || extent.Bytes < 3<<20 {
		t.Errorf("the extent was %v, and is now %v", extent, l.Extent())
	}
	_, err := s.DB().Exec(`DELETE FROM blob_pieces WHERE key = (SELECT max(key) FROM blob_pieces)`)
	check(t, err)
	if _, err := log.Last(t.Context(), l); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a record that lacks a piece gave %v", err)
	}
	check(t, l.Append(t.Context(), noise(8<<10)))
	l.Trim(2)
	awaitNoPieces(t, s)
}

func TestABlobLastsWhileItIsPinnedOrUsed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, first := open(t, dir)
	second, err := s.Log(t.Context(), "second")
	check(t, err)
	payload := noise(600 << 10).Data
	blob, err := s.WriteBlob(t.Context(), payload)
	check(t, err)
	pieces := countPieces(t, s)
	awaitTidying := func() {
		unused, err := s.WriteBlob(t.Context(), []byte("x"))
		check(t, err)
		s.Unpin(unused)
		for deadline := time.Now().Add(time.Minute); countPieces(t, s) != pieces; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("there are %d pieces, not %d", countPieces(t, s), pieces)
			}
		}
	}
	awaitTidying()
	entry := log.Entry{Data: []byte("<>"), Insets: []log.Inset{{Blob: blob, At: 1}}}
	check(t, first.Append(t.Context(), entry))
	check(t, second.Append(t.Context(), entry))
	s.Unpin(blob)
	check(t, s.Drop(t.Context(), "second"))
	awaitTidying()
	wantLast(t, first, slices.Concat([]byte("<"), payload, []byte(">")))

	// This one is still pinned at the stop, as at a crash.
	_, err = s.WriteBlob(t.Context(), payload)
	check(t, err)
	check(t, s.Drop(t.Context(), "test"))
	check(t, s.Close())
	s, _ = open(t, dir)
	awaitNoPieces(t, s)
}
