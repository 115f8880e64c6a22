// Package internal_test checks the shape of the code as a whole.
package internal_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the bottom up, as docs/architecture.md does.
func layers() [][]string {
	return [][]string{
		{"wire", "health", "mqtt", "message", "value", "setting", "phrase", "sleep", "memory", "clock", "storage/log", "testing/testbed"},
		{"storage", "input", "format", "schedule", "mqtt/connection", "mqtt/broker", "expression", "script", "placement", "config/testcase", "trigger/keyed"},
		{"trigger", "service", "plant", "device"},
		{"config", "engine"},
		{"app", "api", "cli", "console", "scenario", "testing"},
	}
}

// layerOf gives the layer of the nearest folder around name that has one, or -1.
func layerOf(name string) int {
	for ; name != "."; name = path.Dir(name) {
		if i := slices.IndexFunc(layers(), func(layer []string) bool { return slices.Contains(layer, name) }); i >= 0 {
			return i
		}
	}
	return -1
}

func TestImportsNeverPointUp(t *testing.T) {
	t.Parallel()
	imports := 0
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if path = filepath.ToSlash(path); err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		if layerOf(path) < 0 {
			t.Errorf("%s is in no layer; add its package here and to docs/architecture.md", path)
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "sluice/internal/"); ours {
				if imports++; layerOf(imported) > layerOf(path) {
					t.Errorf("%s imports %s, which is above it; declare a small interface instead", path, imported)
				}
			}
		}
		return nil
	})
	if err != nil || imports == 0 {
		t.Fatalf("saw %d imports: %v", imports, err)
	}
}
