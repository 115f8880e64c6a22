package sqlite

import "golang.org/x/sys/windows"

// deleted is never so, because Windows does not delete a file that SQLite has open.
func (openFile) deleted() bool { return false }

// Free is the space that is left on the store's disk, in bytes.
func (s *Store) Free() (free uint64, err error) {
	dir, err := windows.UTF16PtrFromString(s.dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(dir, &free, nil, nil)
	}
	return free, err
}
