package file

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"sluice/internal/service"
	"sluice/internal/service/servicetest"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

// machine is a real disk and a real store, which can die at any step, and which
// knows what a power cut may take.
type machine struct {
	OS
	log.Log
	created log.Log
	t       testing.TB
	dir     string

	// life is how many steps are left, or negative for no end. The last is half done.
	life int
	// room is how many bytes may still be written, or negative for any number.
	room      int
	failSyncs int
	// synced is the durable size of each file, and unnamed has those whose name is not durable.
	synced  map[string]int64
	unnamed map[string]bool
	handles []service.Handle

	writes, syncs, commits int
}

var errDead = errors.New("the process is dead")

func openStore(t testing.TB) *sqlite.Store {
	t.Helper()
	s, err := sqlite.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func newMachine(t testing.TB) *machine {
	t.Helper()
	return newMachineOn(t, openStore(t))
}

func newMachineOn(t testing.TB, s *sqlite.Store) *machine {
	t.Helper()
	m := &machine{t: t, dir: t.TempDir(), life: -1, room: -1, synced: map[string]int64{}, unnamed: map[string]bool{}}
	var err error
	m.Log, err = s.Log(t.Context(), m.dir)
	must(t, err)
	m.created, err = s.Log(t.Context(), m.dir+"/created")
	must(t, err)
	t.Cleanup(m.kill)
	return m
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start ends the running process, if any, and starts a service.
func (m *machine) start(yaml string) *Service {
	m.t.Helper()
	m.kill()
	s := New(disk{m.OS, m}, servicetest.Configure[Config](m.t, m.dir, yaml), m)
	s.created.log = m.created
	return s
}

func (m *machine) kill() {
	for _, h := range m.handles {
		_ = h.Close() // Some are closed already.
	}
	m.handles, m.life = nil, -1
}

// cutPower loses or zeroes some of what was not synced.
func (m *machine) cutPower(r *rand.Rand) {
	for _, path := range m.files() {
		data, err := os.ReadFile(path)
		must(m.t, err)
		if m.unnamed[path] && r.IntN(2) == 0 {
			must(m.t, os.Remove(path))
			delete(m.synced, path)
			continue
		}
		safe := int(m.synced[path])
		data = data[:safe+r.IntN(len(data)-safe+1)]
		if from := safe + r.IntN(len(data)-safe+1); r.IntN(2) == 0 {
			clear(data[from : from+r.IntN(len(data)-from+1)])
		}
		must(m.t, os.WriteFile(path, data, 0o600))
		m.synced[path] = int64(len(data))
	}
	clear(m.unnamed)
}

func (m *machine) files() []string {
	paths, err := filepath.Glob(filepath.Join(m.dir, "*"))
	must(m.t, err)
	return paths
}

func (m *machine) path(name string) string { return filepath.Join(m.dir, name) }

func (m *machine) write(name, content string) {
	m.t.Helper()
	must(m.t, os.WriteFile(m.path(name), []byte(content), 0o600))
}

func (m *machine) read(name string) string {
	m.t.Helper()
	data, err := os.ReadFile(m.path(name))
	must(m.t, err)
	return string(data)
}

func (m *machine) expect(name, want string) {
	m.t.Helper()
	if got := m.read(name); got != want {
		m.t.Fatalf("%s has %q, want %q", name, got, want)
	}
}

// step reports whether the process lives to begin a step, and to see its end.
func (m *machine) step() (begins, ends bool) {
	if begins = m.life != 0; m.life > 0 {
		m.life--
	}
	return begins, m.life != 0
}

func (m *machine) Append(ctx context.Context, e log.Entry) error {
	begins, ends := m.step()
	if begins {
		m.commits++
		must(m.t, m.Log.Append(ctx, e))
	}
	if !ends {
		return errDead
	}
	return nil
}

type disk struct {
	OS
	m *machine
}

func (d disk) Append(path string) (service.Handle, error) {
	if begins, _ := d.m.step(); !begins {
		return nil, errDead
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		d.m.unnamed[path] = true
	}
	h, err := d.OS.Append(path)
	if err != nil {
		return nil, err
	}
	d.m.handles = append(d.m.handles, h)
	return handle{h, d.m, path}, nil
}

func (d disk) SyncDir(dir string) error {
	if begins, _ := d.m.step(); !begins {
		return errDead
	}
	if dir == d.m.dir {
		clear(d.m.unnamed)
	}
	return nil
}

func (d disk) Rename(from, to string) error {
	if begins, _ := d.m.step(); !begins {
		return errDead
	}
	d.m.synced[to], d.m.synced[from] = d.m.synced[from], 0
	return d.OS.Rename(from, to)
}

type handle struct {
	service.Handle
	m    *machine
	path string
}

func (h handle) Write(p []byte) (int, error) {
	var short error
	switch begins, ends := h.m.step(); {
	case !begins:
		return 0, errDead
	case !ends:
		p, short = p[:len(p)*5/8], errDead
	case h.m.room >= 0 && len(p) > h.m.room:
		p, short = p[:h.m.room], syscall.ENOSPC
	}
	if h.m.writes++; h.m.room >= 0 {
		h.m.room -= len(p)
	}
	n, err := h.Handle.Write(p)
	return n, errors.Join(err, short)
}

func (h handle) Sync() error {
	if begins, _ := h.m.step(); !begins {
		return errDead
	}
	info, err := h.Stat()
	must(h.m.t, err)
	if h.m.failSyncs > 0 {
		// As on Linux, the data is gone and the next sync will not say so.
		h.m.failSyncs--
		data, err := os.ReadFile(h.path)
		must(h.m.t, err)
		clear(data[h.m.synced[h.path]:])
		must(h.m.t, os.WriteFile(h.path, data, 0o600))
		return syscall.EIO
	}
	h.m.syncs++
	h.m.synced[h.path] = info.Size()
	return nil
}
