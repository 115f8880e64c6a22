package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"sluice/internal/config"
	"sluice/internal/storage/sqlite"
)

// lastDataDir is the data directory that a config last ran with. It is kept in a file
// beside the config, since an edited data_dir no longer leads to anything in the old one.
type lastDataDir struct {
	// Written is data_dir as it stood in the config. Several Sluices may share a config
	// whose data_dir has a variable, and then only Path differs.
	Written string `json:"written"`
	Path    string `json:"path"`
}

func lastDataDirFile(cfg *config.Config) string {
	dir, name := filepath.Split(cfg.Files[0])
	return filepath.Join(dir, "."+name+".last-run")
}

func presentDataDir(cfg *config.Config) lastDataDir {
	present := lastDataDir{Path: cfg.DataDir}
	if n := cfg.Place.Node().Get("data_dir"); n != nil {
		present.Written = n.Written()
	}
	return present
}

func hasStore(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, sqlite.File))
	return !errors.Is(err, fs.ErrNotExist)
}

// checkDataDir refuses to begin a new store after an edit of data_dir, while the old one
// is still there with its sessions and its waiting work.
func checkDataDir(cfg *config.Config, logger *slog.Logger) error {
	var last lastDataDir
	if text, err := os.ReadFile(lastDataDirFile(cfg)); err == nil {
		_ = json.Unmarshal(text, &last) // A damaged file tells as little as none.
	}
	present, isNew := presentDataDir(cfg), !hasStore(cfg.DataDir)
	leaves := last.Path != "" && last.Path != present.Path && hasStore(last.Path)
	switch {
	case leaves && isNew && last.Written != present.Written:
		return fmt.Errorf("%s: data_dir is now %s, which has no store, and the sessions and waiting work are in %s; "+
			"move that folder here, or change data_dir back, or to start afresh delete %s",
			cfg.At("data_dir"), present.Path, last.Path, lastDataDirFile(cfg))
	case leaves:
		logger.Warn("this config last ran with another data_dir, and what waits there is not delivered from here",
			"data_dir", present.Path, "last", last.Path)
	}
	return nil
}

// rememberDataDir writes the file that checkDataDir reads. A config that is only in
// memory has no folder for it, and one that is mounted read-only cannot have it.
func rememberDataDir(cfg *config.Config, logger *slog.Logger) {
	if _, err := os.Stat(cfg.Files[0]); err != nil {
		return
	}
	text, err := json.Marshal(presentDataDir(cfg))
	if last, _ := os.ReadFile(lastDataDirFile(cfg)); err == nil && string(last) != string(text) {
		err = os.WriteFile(lastDataDirFile(cfg), text, 0o600)
	}
	if err != nil {
		logger.Debug("an edit of data_dir will not be noticed", "error", err)
	}
}
