//go:build linux

package simulation

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"syscall"
	"time"

	"sluice/internal/service"
)

// outputSector is far below a real one, so that a few short lines are torn as
// many long ones would be.
const outputSector = 48

var errCrashed = errors.New("the process has crashed, or its disk has failed")

func unless(alive bool) error {
	if alive {
		return nil
	}
	return errCrashed
}

// files is the model disk as the file services of one life see it.
type files struct{ *life }

func (f files) Append(name string) (service.Handle, error) {
	h := &handle{life: f.life}
	return h, unless(f.step(fileName, func() { h.inode = f.disk.open(name, outputSector) }))
}

// look calls with for a file that exists.
func (f files) look(name string, with func(*inode) error) error {
	err := errCrashed
	f.do(func() {
		if err = fs.ErrNotExist; f.disk.names[name] != nil {
			err = with(f.disk.names[name])
		}
	})
	return err
}

func (f files) ReadAt(name string, p []byte, offset int64) (n int, err error) {
	err = f.look(name, func(found *inode) (err error) {
		n, err = bytes.NewReader(found.data).ReadAt(p, offset)
		return err
	})
	return n, err
}

func (f files) Rewrite(name string, p []byte, offset int64) error {
	var n *inode
	err := f.look(name, func(found *inode) error {
		n = found
		return nil
	})
	if err != nil {
		return err
	}
	return unless(f.step(fileWrite, func() { n.change(int(offset), p) }) && f.sync(fileSync, n))
}

func (f files) Stat(name string) (i fs.FileInfo, err error) {
	err = f.look(name, func(found *inode) error {
		i = info{path.Base(name), found, len(found.data)}
		return nil
	})
	return i, err
}

func (f files) SyncDir(dir string) error {
	return unless(f.step(fileName, func() { f.disk.syncDir(dir) }))
}

func (f files) List(dir string) (entries []fs.DirEntry, err error) {
	err = unless(f.do(func() {
		for _, name := range slices.Sorted(maps.Keys(f.disk.names)) {
			if path.Dir(name) == path.Clean(dir) {
				entries = append(entries, fs.FileInfoToDirEntry(info{name: path.Base(name), inode: f.disk.names[name]}))
			}
		}
	}))
	return entries, err
}

func (f files) Rename(from, to string) error {
	return unless(f.step(fileName, func() { f.disk.move(from, to) }))
}

func (f files) Remove(name string) error { return f.Rename(name, "") }

type handle struct {
	*life
	inode *inode
}

func (h *handle) Write(p []byte) (int, error) {
	if !h.step(fileWrite, func() { h.inode.change(len(h.inode.data), p) }) {
		return 0, errCrashed
	}
	return len(p), nil
}

func (h *handle) Stat() (i fs.FileInfo, err error) {
	err = unless(h.do(func() { i = info{inode: h.inode, size: len(h.inode.data)} }))
	return i, err
}

func (h *handle) Sync() error                      { return unless(h.sync(fileSync, h.inode)) }
func (h *handle) Is(i fs.FileInfo) bool            { return i.(info).inode == h.inode }
func (h *handle) SetWriteDeadline(time.Time) error { return nil }
func (h *handle) Close() error                     { return nil }

type info struct {
	name  string
	inode *inode
	size  int
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return int64(i.size) }
func (i info) Mode() fs.FileMode  { return 0o644 }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return false }
func (i info) Sys() any           { return &syscall.Stat_t{Ino: i.inode.number} }
