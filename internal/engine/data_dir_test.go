package engine_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/engine"
)

func TestAnEditedDataDirIsRefusedWhereTheConfigsFolderIsReadOnly(t *testing.T) {
	s, state := newSite(t, ""), t.TempDir()
	t.Setenv("STATE_DIRECTORY", state)
	check(t, os.WriteFile(filepath.Join(s.dir, "sluice.yaml"), nil, 0o600))
	// A folder of that name keeps even root from writing the file.
	check(t, os.Mkdir(filepath.Join(s.dir, ".sluice.yaml.last-run"), 0o700))
	s.start(local + out + hot)
	s.stop()
	_, err := engine.New(t.Context(), s.parse("data_dir: other\n"+local+out+hot), engine.Options{})
	if err == nil || !strings.Contains(err.Error(), "to start afresh delete "+state) {
		t.Errorf("got %v", err)
	}
}
