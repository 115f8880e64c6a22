package service

import (
	"io"
	"io/fs"
	"time"
)

// Disk is all that a service asks of a file system, so that a simulation can
// fail it, or throw away what was not synced.
type Disk interface {
	// Append opens path for this writer alone, and makes it and its folders.
	Append(path string) (Handle, error)
	// ReadAt reads from path as an io.ReaderAt does.
	ReadAt(path string, p []byte, offset int64) (int, error)
	// Rewrite writes p over the bytes of path from offset on, and syncs the file.
	Rewrite(path string, p []byte, offset int64) error
	Stat(path string) (fs.FileInfo, error)
	// SyncDir makes the names in a folder durable.
	SyncDir(dir string) error
	List(dir string) ([]fs.DirEntry, error)
	Rename(from, to string) error
	Remove(path string) error
}

// Handle is a file that is open for appending.
type Handle interface {
	io.WriteCloser
	Sync() error
	Stat() (fs.FileInfo, error)
	// Is reports whether info describes this very file.
	Is(info fs.FileInfo) bool
	// SetWriteDeadline bounds the wait for a pipe's reader.
	SetWriteDeadline(t time.Time) error
}
