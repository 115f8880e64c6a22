package config

import (
	"context"
	"maps"
	"os"
	"time"

	"sluice/internal/setting"
)

const watchInterval = 250 * time.Millisecond

// Watcher notices edits to a config and the files that it includes or reads, such
// as scripts.
//
// It polls by name. Notifications follow a file rather than its name, so they
// miss a rename or a swapped symlink, and those for the folder would fire on
// every write of an output file beside the config.
type Watcher struct {
	path     string
	options  Options
	patterns []string
	read     []string
	loaded   stamps
}

// stamps has nil for a file that is missing.
type stamps map[string]os.FileInfo

// NewWatcher notes the present state of the files. Call it before Load, so that
// no edit falls between the two.
func NewWatcher(path string, o Options) *Watcher {
	w := &Watcher{path: path, options: o}
	w.note()
	return w
}

// Run calls changed after each edit, until ctx ends. It waits for the files to
// be left alone for a moment, so that it does not catch one half written.
func (w *Watcher) Run(ctx context.Context, changed func()) {
	tick := time.NewTicker(watchInterval)
	defer tick.Stop()
	for before := w.loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now := w.look()
		if now.equal(before) && !now.equal(w.loaded) {
			w.note()
			changed()
		}
		before = now
	}
}

func (w *Watcher) note() {
	main, _ := os.Stat(w.path)
	src, _ := read(w.path) // the reload reports a file that cannot be read
	w.patterns = nil
	for _, pattern := range patterns(setting.Parse(w.path, src, newChecker(w.path, w.options))) {
		w.patterns = append(w.patterns, pattern.Text)
	}
	k := newChecker(w.path, w.options)
	_, _ = parse(w.path, src, w.options, k) // Even a config with mistakes says which files it reads.
	w.read = k.FilesRead()
	w.loaded = w.look()
	w.loaded[w.path] = main
}

func (w *Watcher) look() stamps {
	files := append([]string{w.path}, w.read...)
	for _, pattern := range w.patterns {
		found, _ := expand(w.path, pattern)
		files = append(files, found...)
	}
	now := stamps{}
	for _, file := range files {
		now[file], _ = os.Stat(file)
	}
	return now
}

func (s stamps) equal(other stamps) bool {
	return maps.EqualFunc(s, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
	})
}
