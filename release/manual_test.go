package main

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualHasWhatThePackagesInstall(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	must(writeManual(dir))
	recipe, err := os.ReadFile("nfpm.yaml")
	must(err)
	wanted := regexp.MustCompile(`MANUAL\}?/([\w.]+)`).FindAllStringSubmatch(string(recipe), -1)
	if len(wanted) < 4 {
		t.Errorf("the packages install %v", wanted)
	}
	for _, name := range wanted {
		_, err := os.Stat(filepath.Join(dir, name[1]))
		must(err)
	}
	file, err := os.Open(filepath.Join(dir, "sluice.1.gz"))
	must(err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	must(err)
	page, err := io.ReadAll(unpacked)
	must(err)
	for _, part := range []string{".TH SLUICE 1", "sluice dead replay", "--url"} {
		if !strings.Contains(string(page), part) {
			t.Errorf("the man page lacks %q", part)
		}
	}
}
