package file

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/storage/log"
	"sluice/internal/wire"
)

// This file decides which files a call may choose through a templated path.
//
// None may be one that Sluice reads or runs. Files below a folder of the path's own,
// as in out/{{ topic }}, are the service's. Anywhere else they lie among other
// people's, so the service writes only files that it has created itself.

const ownFolderRemedy = "start path with a folder of its own, such as out/"

// Avoid keeps calls from choosing these files.
func (c *Config) Avoid(files *setting.Protected) { c.protected = files }

// vet rejects a filled-in path that no call may choose. It reports whether the path
// alone shows that the file is the service's.
func (c *Config) vet(path string, protected *setting.Protected) (own bool, err error) {
	if protected.Covers(path) {
		return false, message.Rejection(fmt.Errorf("%.200q is part of Sluice's own config or data, or a file that it reads, runs or writes; %s",
			path, ownFolderRemedy))
	}
	fixed, name := filepath.Split(c.path.Prefix())
	folder, target := setting.RealPath(c.resolve(fixed)), setting.RealPath(path)
	home, _ := os.UserHomeDir() // without one there is none to keep out of
	shared := within(setting.RealPath(c.base), folder) || within(setting.RealPath(home), folder)
	if !shared && within(target, folder) {
		return true, nil
	}
	// A program that Sluice runs may load a new file that lies beside it, or a hidden one.
	ending, chosen := filepath.Ext(c.Path), string(filepath.Separator)+strings.TrimPrefix(path, c.resolve(fixed))
	if strings.Contains(chosen, string(filepath.Separator)+".") || isCode(target) && filepath.Ext(target) != ending {
		return false, message.Rejection(fmt.Errorf("%.200q would be a program or a hidden file among other files; %s", path, ownFolderRemedy))
	}
	// A name with a fixed start and ending, as in readings-{{ key }}.csv, marks the service's files too.
	return name != "" && ending != "" && filepath.Ext(target) == ending && filepath.Dir(target) == folder &&
		strings.HasPrefix(filepath.Base(target), name), nil
}

// within reports whether path is folder or lies below it.
func within(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func isCode(path string) bool {
	const endings = ".bat .cjs .cmd .dll .exe .js .lua .mjs .php .pl .pm .ps1 .pth .py .pyc .rb .sh .so"
	return slices.Contains(strings.Fields(endings), strings.ToLower(filepath.Ext(path)))
}

// created is the durable list of the files that a service has created among other people's.
type created struct {
	log log.Log
	// digests is nil until the log has been read.
	digests map[[sha256.Size]byte]bool
}

func (c *created) load(ctx context.Context) error {
	if c.digests != nil {
		return nil
	}
	digests := map[[sha256.Size]byte]bool{}
	for next := uint64(1); next < c.log.Extent().Next; {
		records, err := c.log.Read(ctx, next, 1<<20)
		if err != nil {
			return err
		}
		if len(records) == 0 {
			return wire.ErrDamaged
		}
		for _, r := range records {
			digests[sha256.Sum256(r.Data)], next = true, r.Seq+1
		}
	}
	c.digests = digests
	return nil
}

// permit checks that a call may write path. A new file is recorded before it is
// made, so that it is still the service's after a crash.
func (s *Service) permit(ctx context.Context, path string, protected *setting.Protected) error {
	own, err := s.config.vet(path, protected)
	if err != nil || own {
		return err
	}
	if err := s.created.load(ctx); err != nil {
		return err
	}
	// The name is relative, so that the config's folder can be moved.
	name := []byte(strings.TrimPrefix(path, s.config.base))
	digest := sha256.Sum256(name)
	if s.created.digests[digest] {
		return nil
	}
	switch _, err := s.disk.Stat(path); {
	case err == nil && len(s.tails[path]) == 0:
		return message.Rejection(fmt.Errorf("%.200q exists, and this service did not create it; move it away, or %s", path, ownFolderRemedy))
	case err != nil && !os.IsNotExist(err):
		return err
	}
	if err := s.created.log.Append(ctx, log.Entry{Data: name}); err != nil {
		return err
	}
	s.created.digests[digest] = true
	return nil
}
