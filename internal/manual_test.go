package internal_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/testing/testbed"
)

// pages gives the text of every page of the manual, by its path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range []string{"../*.md", "../*/*.md", "../docs/*/*.md"} {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		for _, path := range paths {
			texts[path] = string(read(t, path))
		}
	}
	return texts
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// furnish gives a folder with the files that a config names and its reader would have.
func furnish(t *testing.T, text string, certificates testbed.Certificates) string {
	t.Helper()
	dir := t.TempDir()
	contents := map[string][]byte{
		".pem": read(t, certificates.ServerCert), ".key": read(t, certificates.ServerKey),
		".password": []byte("secret"), ".sas": []byte("secret"), ".js": []byte("function decodeUplink() {}"),
	}
	files := map[string][]byte{"conf.d/more.yaml": []byte("points: {}\n"), "on-message": nil}
	for _, name := range regexp.MustCompile(`[\w-]+\.(pem|key|password|sas|js)\b`).FindAllString(text, -1) {
		files[name] = contents[filepath.Ext(name)]
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestEveryConfigInTheManualPassesCheckAndItsTests(t *testing.T) {
	t.Parallel()
	certificates, blocks := testbed.NewCertificates(t), 0
	options := config.Options{Env: func(string) (string, bool) { return "something", true }}
	for path, page := range pages(t) {
		for _, at := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatchIndex(page, -1) {
			blocks++
			text, place := page[at[2]:at[3]], fmt.Sprintf("the config after %s:%d", path, 1+strings.Count(page[:at[0]], "\n"))
			cfg, err := config.Parse(filepath.Join(furnish(t, text, certificates), "sluice.yaml"), []byte(text), options)
			if err != nil {
				t.Errorf("%s:\n%v", place, err)
				continue
			}
			var results strings.Builder
			report := scenario.Run(cfg)
			warns := strings.Contains(text, "# check warns")
			if report.WriteText(&results); report.Failed() > 0 || warns != (len(cfg.Warnings) > 0) {
				t.Errorf("%s:\n%s%v", place, &results, cfg.Warnings)
			}
		}
	}
	if blocks == 0 {
		t.Fatal("the manual has no configs")
	}
}
