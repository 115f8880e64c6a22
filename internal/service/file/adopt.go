package file

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"

	"sluice/internal/service"
)

// adopt takes up a stored tail of path. It finds the file, wherever that has gone,
// and ends the tail where the file now ends.
func (s *Service) adopt(t *tail, path string, handovers []handover, files *finder) error {
	if _, err := s.disk.Stat(t.rotating); t.rotating != "" && err == nil {
		t.rotated = t.rotating
	}
	at, info, err := files.find(t.location(path), t.id)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	isMark := t.to == openEnded
	t.to = min(t.to, info.Size())
	if t.from >= t.to {
		return nil
	}
	if !isMark {
		handovers = nil
	} else if err := s.harden(t, at); err != nil {
		return err
	}
	// If path was edited, the calls that the old file has are not for the new one.
	path = cmp.Or(s.config.fixed, path)
	t.rotating, t.rotated = "", at
	if at == path {
		t.rotated = ""
	}
	s.tails[path] = append(s.tails[path], t.split(handovers)...)
	return nil
}

// harden makes a tail durable before it is relied on. A sync would not do, since
// the last one may have failed, which leaves data that is seen and never written.
func (s *Service) harden(t *tail, path string) error {
	data := make([]byte, min(t.to-t.from, searchLimit+maxUnsynced))
	n, err := s.disk.ReadAt(path, data, t.from)
	if err == nil || errors.Is(err, io.EOF) {
		err = s.disk.Rewrite(path, data[:n], t.from)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil // It may only be appended to, and is synced when it is.
	}
	return err
}

// finder follows files that another program renamed within their folder.
type finder struct {
	disk service.Disk
	// folders has the paths in each folder that was searched, by fileID.
	folders map[string]map[uint64]string
}

// find gives the present name of the file that was at path. It searches only if
// that is missing or empty, because some file systems number files anew at each start.
func (f *finder) find(path string, id uint64) (string, fs.FileInfo, error) {
	info, err := f.disk.Stat(path)
	if id == 0 || err == nil && (info.Size() > 0 || fileID(info) == id) {
		return path, info, err
	}
	if renamed, ok := f.folder(filepath.Dir(path))[id]; ok {
		path = renamed
		info, err = f.disk.Stat(path)
	}
	return path, info, err
}

func (f *finder) folder(dir string) map[uint64]string {
	if f.folders[dir] == nil {
		f.folders[dir] = map[uint64]string{}
		entries, _ := f.disk.List(dir) // What cannot be found is written again.
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				f.folders[dir][fileID(info)] = filepath.Join(dir, entry.Name())
			}
		}
	}
	return f.folders[dir]
}
