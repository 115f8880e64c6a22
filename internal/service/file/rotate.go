package file

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"
)

// stampLayout sorts by time, and is a valid name on every system.
const stampLayout = "20060102T150405.000Z"

// overflows reports whether a record of this size would take o past
// rotate.size. A file always gets one record.
func (s *Service) overflows(o *output, size int) bool {
	r := s.config.Rotate
	return r != nil && r.Size > 0 && !o.pipe && o.end() > o.header.size && o.end()+int64(size) > int64(r.Size)
}

// due reports whether o is to be rotated before it is written.
func (s *Service) due(o *output) bool {
	r := s.config.Rotate
	if r == nil || o.pipe || o.end() == 0 || s.recovering(o) {
		return false
	}
	return o.full || r.Every > 0 && s.now().Truncate(r.Every).After(o.modified)
}

// rotate renames out.jsonl to out-<time>.jsonl, and removes the oldest of those.
func (s *Service) rotate(ctx context.Context, o *output) error {
	extension := filepath.Ext(o.path)
	prefix := strings.TrimSuffix(o.path, extension) + "-"
	old, newest, err := s.rotated(prefix, extension)
	if err != nil {
		return err
	}
	// Names must rise, whatever the clock does: none is replaced, and the oldest is known.
	stamp := s.now()
	if next := newest.Add(time.Millisecond); stamp.Before(next) {
		stamp = next
	}
	target := prefix + stamp.UTC().Format(stampLayout) + extension

	for _, t := range s.tails[o.path] {
		if t.rotated == "" {
			t.rotating = target
		}
	}
	if o.torn {
		o.endLine(0, s.delimiter)
	}
	// After the checkpoint no tail can be in the file but those that are known.
	if err := s.checkpoint(ctx); err != nil {
		return err
	}
	if err := s.release(ctx, o); err != nil {
		return err
	}
	if err := s.disk.Rename(o.path, target); err != nil {
		return err
	}
	for _, t := range s.tails[o.path] {
		if t.rotated == "" {
			t.rotated, t.rotating = target, ""
		}
	}
	if keep := s.config.Rotate.Keep; keep > 0 && len(old) >= keep {
		for _, path := range old[:len(old)+1-keep] {
			if err := s.disk.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// rotated lists the files that rotation has renamed, oldest first.
func (s *Service) rotated(prefix, extension string) (paths []string, newest time.Time, err error) {
	dir, start := filepath.Split(prefix)
	entries, err := s.disk.List(dir)
	for _, entry := range entries {
		rest, starts := strings.CutPrefix(entry.Name(), start)
		stamp, ends := strings.CutSuffix(rest, extension)
		if !starts || !ends {
			continue
		}
		if at, err := time.Parse(stampLayout, stamp); err == nil {
			paths, newest = append(paths, dir+entry.Name()), at
		}
	}
	return paths, newest, err
}
