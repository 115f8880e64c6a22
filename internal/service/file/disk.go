package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"sluice/internal/service"
)

// errTaken means that a file's lock is held.
var errTaken = errors.New("another service or program is writing it")

// OS is the real Disk.
type OS struct{}

// Append implements Disk.
func (OS) Append(path string) (service.Handle, error) {
	if f := standardStream(path); f != nil {
		return shared{osFile{File: f}}, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	f, err := openToAppend(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Mode().IsRegular() && !lock(f) {
		err = &fs.PathError{Op: "lock", Path: path, Err: errTaken}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return osFile{f, info}, nil
}

// ReadAt implements Disk.
func (OS) ReadAt(path string, p []byte, offset int64) (int, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.ReadAt(p, offset)
}

// Rewrite implements Disk.
func (OS) Rewrite(path string, p []byte, offset int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(p, offset); err == nil {
		err = osFile{File: f}.Sync()
	}
	return errors.Join(err, f.Close())
}

// SyncDir implements Disk. Windows has no such step, and a folder that Sluice
// may not read is not one that it made.
func (OS) SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(dir)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	return osFile{File: f}.Sync()
}

// Stat implements Disk.
func (OS) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// List implements Disk.
func (OS) List(dir string) ([]fs.DirEntry, error) { return os.ReadDir(dir) }

// Rename implements Disk.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements Disk.
func (OS) Remove(path string) error { return os.Remove(path) }

type osFile struct {
	*os.File
	opened fs.FileInfo
}

func (f osFile) Is(info fs.FileInfo) bool { return os.SameFile(f.opened, info) }

// Sync passes over the errors by which fsync(2) says that there is no such step.
func (f osFile) Sync() error {
	err := f.File.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// shared is standard output or error, which stays open for the rest of the process.
type shared struct{ osFile }

func (shared) Close() error { return nil }

// standardStream knows the streams by name, because opening /dev/stdout fails
// when it is a socket, as under systemd.
func standardStream(path string) *os.File {
	switch path {
	case "/dev/stdout":
		return os.Stdout
	case "/dev/stderr":
		return os.Stderr
	}
	return nil
}
