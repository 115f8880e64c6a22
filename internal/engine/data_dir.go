package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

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

// lastDataDirFiles adds the place for that file where the config's folder is read-only,
// as it is in the package's systemd unit.
func lastDataDirFiles(cfg *config.Config) []string {
	files := []string{lastDataDirFile(cfg)}
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 {
		files = append(files, filepath.Join(dirs[0], filepath.Base(files[0])))
	}
	return files
}

// readLastDataDir gives what the last run wrote, and in which file.
func readLastDataDir(cfg *config.Config) (last lastDataDir, file string) {
	for _, name := range lastDataDirFiles(cfg) {
		text, err := os.ReadFile(name)
		// A damaged file tells as little as none.
		if err == nil && json.Unmarshal(text, &last) == nil {
			file = name
		}
	}
	return last, file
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
	last, file := readLastDataDir(cfg)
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
			cfg.At("data_dir"), present.Path, last.Path, file)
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
// memory has no folder for it.
func rememberDataDir(cfg *config.Config, logger *slog.Logger) {
	if _, err := os.Stat(cfg.Files[0]); err != nil {
		return
	}
	present := presentDataDir(cfg)
	last, file := readLastDataDir(cfg)
	if last == present {
		return
	}
	text, err := json.Marshal(present)
	files := lastDataDirFiles(cfg)
	for _, name := range files[max(slices.Index(files, file), 0):] {
		err = os.WriteFile(name, text, 0o600)
		if err == nil {
			return
		}
	}
	logger.Debug("an edit of data_dir will not be noticed", "error", err)
}
