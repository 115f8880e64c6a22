//go:build unix

package sqlite

import "golang.org/x/sys/unix"

// deleted reports whether the file has no name left.
func (f openFile) deleted() bool {
	var stat unix.Stat_t
	return unix.Fstat(int(f.Fd()), &stat) == nil && stat.Nlink == 0
}

// Free is the space that is left on the store's disk, in bytes.
func (s *Store) Free() (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(s.dir, &fs)
	return fs.Bavail * uint64(fs.Bsize), err
}
