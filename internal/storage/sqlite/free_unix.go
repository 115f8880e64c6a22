//go:build unix

package sqlite

import "golang.org/x/sys/unix"

// Free is the room that is left on the store's disk, in bytes.
func (s *Store) Free() (uint64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(s.dir, &fs)
	return fs.Bavail * uint64(fs.Bsize), err
}
