package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"sluice/internal/message"
)

// route starts a round: it sets s.targets to the file of each call from the
// front, ready to be written. The error is that of the call after those.
func (s *Service) route(ctx context.Context, calls []message.Call) error {
	s.round++
	s.touched, s.targets = s.touched[:0], s.targets[:0]
	w, now := writerOf(calls[0].ID), s.now()
	var o *output
	for i := range calls {
		path, err := s.pathOf(&calls[i])
		if err != nil {
			return err
		}
		if o == nil || o.path != path {
			o = s.outputs[path]
			if o == nil || o.round != s.round {
				if len(s.touched) == s.config.MaxOpen {
					return nil
				}
				if o, err = s.prepare(ctx, path, w, &calls[i]); s.config.fixed == "" && badName(err) {
					return message.Rejection(fmt.Errorf("%w; fill the path with a value that can be a file's name", err))
				} else if err != nil {
					return err
				}
				o.round, o.modified, s.touched = s.round, now, append(s.touched, o)
			}
		}
		s.targets = append(s.targets, o)
	}
	return nil
}

// pathOf gives the whole path for call.
func (s *Service) pathOf(call *message.Call) (path string, err error) {
	if s.config.fixed != "" {
		return s.config.fixed, nil
	}
	if s.name, err = s.config.path.Fill(s.name[:0], call); err != nil {
		return "", err
	}
	path, known := s.paths[string(s.name)]
	if !known {
		if len(s.paths) >= s.config.MaxOpen {
			clear(s.paths)
		}
		path = s.config.resolve(string(s.name))
		if len(s.name) <= maxCachedName {
			s.paths[string(s.name)] = path
		}
	}
	return path, nil
}

// maxCachedName keeps what cannot be a path out of memory.
const maxCachedName = 4096

// prepare gives the file that is now at path, for w to write to, starting with first.
func (s *Service) prepare(ctx context.Context, path string, w writer, first *message.Call) (*output, error) {
	protected := s.protected()
	if o := s.outputs[path]; s.config.fixed == "" && (o == nil || o.permitted != protected) {
		if err := s.permit(ctx, path, protected); err != nil {
			return nil, err
		}
	}
	o, err := s.current(ctx, path)
	if err != nil {
		return nil, err
	}
	o.permitted = protected
	s.setWriter(o, w)
	if err := s.awaitOwner(o); err != nil {
		return nil, err
	}
	if s.due(o) {
		if err := s.rotate(ctx, o); err != nil {
			return nil, err
		}
		return s.prepare(ctx, path, w, first)
	}
	if s.config.Format == "csv" && o.header.names == nil {
		err = s.settleHeader(o, first)
	}
	return o, err
}

// current gives the open file for path, after a look at whether someone has
// renamed, removed, cut or extended it.
func (s *Service) current(ctx context.Context, path string) (*output, error) {
	o := s.outputs[path]
	if o == nil {
		return s.open(ctx, path)
	}
	if o.pipe {
		return o, nil
	}
	info, err := s.disk.Stat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil && o.handle.Is(info) && info.Size() == o.size {
		return o, nil
	}
	if err := s.checkpoint(ctx); err != nil {
		return nil, err
	}
	if err := s.release(ctx, o); err != nil {
		return nil, err
	}
	return s.open(ctx, path)
}

func (s *Service) open(ctx context.Context, path string) (*output, error) {
	if err := s.closeIdle(ctx); err != nil {
		return nil, err
	}
	handle, err := s.disk.Append(path)
	if err != nil {
		return nil, err
	}
	o := &output{path: path, handle: handle}
	if err := s.inspect(o); err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	s.outputs[path] = o
	// An earlier process may have made these names and died before it synced them.
	for dir := filepath.Dir(path); !o.pipe && !s.newDirs[dir]; dir = filepath.Dir(dir) {
		s.newDirs[dir] = true
	}
	return o, nil
}

// inspect learns how a file that was just opened ends.
func (s *Service) inspect(o *output) error {
	info, err := o.handle.Stat()
	if err != nil {
		return err
	}
	o.id = fileID(info)
	o.pipe = !info.Mode().IsRegular() || standardStream(o.path) != nil
	if o.pipe || info.Size() == 0 {
		return nil
	}
	o.size, o.modified, o.dirty = info.Size(), info.ModTime(), true
	last := make([]byte, len(s.delimiter))
	if _, err := s.disk.ReadAt(o.path, last, max(0, o.size-int64(len(last)))); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	o.torn = !bytes.Equal(last, s.delimiter)
	return nil
}

// closeIdle closes the files that were used least lately, if max_open are open.
// It takes an eighth at a time, to spread the cost of finding them.
func (s *Service) closeIdle(ctx context.Context) error {
	if len(s.outputs) < s.config.MaxOpen {
		return nil
	}
	idle := make([]*output, 0, len(s.outputs))
	for _, o := range s.outputs {
		if o.round != s.round {
			idle = append(idle, o)
		}
	}
	slices.SortFunc(idle, func(a, b *output) int { return cmp.Or(cmp.Compare(a.round, b.round), cmp.Compare(a.path, b.path)) })
	for _, o := range idle[:min(len(idle), s.config.MaxOpen/8+1)] {
		if err := s.release(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// release syncs and closes o. Its mark stays true until the next checkpoint drops it.
func (s *Service) release(ctx context.Context, o *output) error {
	if err := s.sync(ctx, o); err != nil {
		return err
	}
	delete(s.outputs, o.path)
	return o.handle.Close()
}
