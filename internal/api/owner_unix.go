//go:build unix

package api

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives f the owner and group of like, as far as this user may.
func copyOwner(f *os.File, like fs.FileInfo) error {
	stat, ok := like.Sys().(*syscall.Stat_t)
	if !ok {
		return nil
	}
	if err := errors.Join(f.Chown(-1, int(stat.Gid)), f.Chown(int(stat.Uid), -1)); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
