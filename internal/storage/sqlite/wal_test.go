package sqlite_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/storage/sqlite"
)

func TestDamageInTheLogIsToldFromATornCommit(t *testing.T) {
	t.Parallel()
	const commits = 8
	dir := t.TempDir()
	_, l := open(t, dir)
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		return data
	}
	var ends []int
	for range commits {
		check(t, l.Append(t.Context(), noise(9000)))
		ends = append(ends, len(read(sqlite.File+"-wal")))
	}
	flipped := func(at int) string {
		crashed, wal := t.TempDir(), read(sqlite.File+"-wal")
		wal[at] ^= 1
		check(t, os.WriteFile(filepath.Join(crashed, sqlite.File), read(sqlite.File), 0o600))
		check(t, os.WriteFile(filepath.Join(crashed, sqlite.File+"-wal"), wal, 0o600))
		return crashed
	}

	random := rand.New(rand.NewPCG(1, 0))
	places := []int{0, 3, 17, 31, 32, 40, 50, ends[commits-4] - 1}
	for range 20 {
		places = append(places, random.IntN(ends[commits-4]))
	}
	for _, at := range places {
		crashed := flipped(at)
		before, _ := os.ReadFile(filepath.Join(crashed, sqlite.File+"-wal"))
		if _, err := sqlite.Open(t.Context(), crashed); err == nil || !strings.Contains(err.Error(), "is damaged") {
			t.Errorf("a bit at %d of %v: got %v", at, ends, err)
		}
		if after, _ := os.ReadFile(filepath.Join(crashed, sqlite.File+"-wal")); !bytes.Equal(before, after) {
			t.Errorf("a bit at %d: the log was changed", at)
		}
	}
	// A power cut may keep any pages of the last commit, and lose any.
	for range 5 {
		at := ends[commits-2] + random.IntN(ends[commits-1]-ends[commits-2])
		if _, l := open(t, flipped(at)); l.Extent().Total != commits-1 {
			t.Errorf("a bit at %d of %v: %+v", at, ends, l.Extent())
		}
	}
}

func TestAStoreThatIsRefusedAfterACrashKeepsItsLog(t *testing.T) {
	t.Parallel()
	dir, crashed, entry := t.TempDir(), t.TempDir(), noise(100)
	s, l := open(t, dir)
	check(t, l.Append(t.Context(), entry))
	check(t, s.Close())
	s, _ = open(t, dir)
	check(t, s.SetMetadata(t.Context(), "in the log", []byte("alone")))
	files := map[string][]byte{}
	for _, name := range []string{sqlite.File, sqlite.File + "-wal"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		if files[name] = data; name == sqlite.File {
			data[bytes.Index(data, entry.Data[40:60])] ^= 1
		}
		check(t, os.WriteFile(filepath.Join(crashed, name), files[name], 0o600))
	}
	if _, err := sqlite.Open(t.Context(), crashed); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("got %v", err)
	}
	for name, before := range files {
		if after, _ := os.ReadFile(filepath.Join(crashed, name)); !bytes.Equal(before, after) {
			t.Errorf("%s was changed", name)
		}
	}
}
