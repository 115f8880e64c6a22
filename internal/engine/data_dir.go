package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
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

// checkDataDir refuses to begin a new store after an edit of data_dir, while the old one
// is still there with its sessions and its waiting work.
func checkDataDir(cfg *config.Config, logger *slog.Logger) error {
	var last lastDataDir
	if text, err := os.ReadFile(lastDataDirFile(cfg)); err == nil {
		_ = json.Unmarshal(text, &last) // A damaged file tells as little as none.
	}
	present, isNew := presentDataDir(cfg), !sqlite.Exists(cfg.DataDir)
	for _, dir := range []string{present.Path, cmp.Or(last.Path, present.Path)} {
		if err := checkRescued(dir, present.Path); err != nil {
			return err
		}
	}
	leaves := last.Path != "" && last.Path != present.Path && sqlite.Exists(last.Path)
	switch {
	case leaves && isNew && last.Written != present.Written:
		return fmt.Errorf("%s: data_dir is now %s, which has no store, and the sessions and waiting work are in %s; "+
			"move that folder here, or change data_dir back, or to start afresh delete %s",
			cfg.At("data_dir"), present.Path, last.Path, lastDataDirFile(cfg))
	case leaves:
		logger.Warn("this config last ran with another data_dir, and what waits there is not delivered from here",
			"data_dir", present.Path, "last", last.Path)
	case isNew && last.Path == present.Path:
		logger.Warn("the store that this config last ran with is gone, so this start begins a new one; "+
			"if it was moved, stop Sluice and set data_dir", "data_dir", present.Path)
	}
	return nil
}

// checkRescued refuses to run on dataDir if the store in dir was deleted under a running
// Sluice, and its rescued copy is later than what dataDir has.
func checkRescued(dir, dataDir string) error {
	path, store := sqlite.Rescued(dir), filepath.Join(dataDir, sqlite.File)
	rescued, err := os.Stat(path)
	if err != nil {
		return nil
	}
	present, err := os.Stat(store)
	if err == nil && !present.ModTime().Before(rescued.ModTime()) {
		return nil
	}
	return fmt.Errorf("the store in %s was deleted while Sluice was running, and all that it had acknowledged is in %s; "+
		"move that file to %s, with no -wal file beside it, or delete it to go on without", dir, path, store)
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
