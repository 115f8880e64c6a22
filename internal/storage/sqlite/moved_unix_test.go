//go:build unix

package sqlite_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

func TestAStoreThatIsNotInItsPlaceCommitsNothingAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(t *testing.T, dir string){
		"renamed":         func(t *testing.T, dir string) { check(t, os.Rename(dir, dir+".moved")) },
		"deleted":         func(t *testing.T, dir string) { check(t, os.RemoveAll(dir)) },
		"its WAL deleted": func(t *testing.T, dir string) { check(t, os.Remove(filepath.Join(dir, sqlite.File+"-wal"))) },
		"replaced": func(t *testing.T, dir string) {
			check(t, os.CopyFS(dir+".copy", os.DirFS(dir)))
			check(t, os.RemoveAll(dir))
			check(t, os.Rename(dir+".copy", dir))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(t.TempDir(), "data")
			openLog := func(dir string) (*sqlite.Store, log.Log) {
				s, err := sqlite.Open(t.Context(), dir)
				check(t, err)
				l, err := s.Log(t.Context(), "journal")
				check(t, err)
				return s, l
			}
			s, l := openLog(dir)
			check(t, l.Append(t.Context(), log.Entry{Data: []byte("acknowledged")}))
			change(t, dir)
			err := l.Append(t.Context(), log.Entry{Data: []byte("refused")})
			if err == nil || !strings.Contains(err.Error(), "nothing more is acknowledged") || s.Moved() == nil {
				t.Fatalf("the append gave %v", err)
			}
			want := uint64(1)
			if name == "renamed" {
				check(t, os.Rename(dir+".moved", dir))
				check(t, l.Append(t.Context(), log.Entry{Data: []byte("acknowledged")}))
				want++
			}
			_ = s.Close() // SQLite may fail to tidy up files that are gone.
			if name != "renamed" {
				rescued, _ := filepath.Glob(dir + "-rescued/*.db")
				if len(rescued) != 1 || !strings.Contains(err.Error(), rescued[0]) {
					t.Fatalf("the copies are %v, and the error is %v", rescued, err)
				}
				dir = t.TempDir()
				check(t, os.Rename(rescued[0], filepath.Join(dir, sqlite.File)))
			}
			s, l = openLog(dir)
			defer s.Close()
			last, err := log.Last(t.Context(), l)
			if err != nil || last.Seq != want || string(last.Data) != "acknowledged" {
				t.Errorf("the last record is %d, %q, %v", last.Seq, last.Data, err)
			}
		})
	}
}
