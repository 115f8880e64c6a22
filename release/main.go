// Release builds everything that a release consists of into dist/: a static
// binary for each platform, .deb and .rpm packages for Linux, and checksums.
// Run it from the root of the repository:
//
//	go run ./release [-version 1.2.3] [platform…]
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	nfpm = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0"
	dist = "dist"
)

type platform struct {
	name         string // as in the binary's file name
	goos, goarch string
	packageArch  string // nfpm's name for it; empty if there are no packages
}

func platforms() []platform {
	return []platform{
		{"linux-amd64", "linux", "amd64", "amd64"},
		{"linux-arm64", "linux", "arm64", "arm64"},
		{"linux-armv7", "linux", "arm", "arm7"},
		{"macos-amd64", "darwin", "amd64", ""},
		{"macos-arm64", "darwin", "arm64", ""},
		{"windows-amd64", "windows", "amd64", ""},
	}
}

func main() {
	version := flag.String("version", "", "of the release (default: the git tag of this commit)")
	flag.Parse()
	if err := release(*version, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(version string, names []string) (err error) {
	if _, err := os.Stat("release/nfpm.yaml"); err != nil {
		return fmt.Errorf("%w; run this from the root of the repository", err)
	}
	chosen, err := pick(names)
	if err != nil {
		return err
	}
	if version == "" {
		tag, err := run(nil, "git", "describe", "--tags", "--exact-match", "--dirty")
		if err != nil {
			return fmt.Errorf("%w; tag the commit, or pass -version", err)
		}
		version = strings.TrimSpace(string(tag))
	}
	version = strings.TrimPrefix(version, "v")
	if !regexp.MustCompile(`^\d+\.\d+\.\d+(-[\w.-]+)?$`).MatchString(version) {
		return fmt.Errorf("version %q is not like 1.2.3 or 1.2.3-rc1", version)
	}

	if err := errors.Join(os.RemoveAll(dist), os.Mkdir(dist, 0o755)); err != nil {
		return err
	}
	manual, err := os.MkdirTemp("", "sluice-release")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(manual)) }()
	if err := writeManual(manual); err != nil {
		return err
	}
	for _, p := range chosen {
		fmt.Fprintln(os.Stderr, "building", p.name)
		if err := p.release(version, manual); err != nil {
			return err
		}
	}
	sums, err := checksums(dist)
	if err != nil {
		return err
	}
	fmt.Print(sums)
	return os.WriteFile(filepath.Join(dist, "SHA256SUMS"), []byte(sums), 0o644)
}

// pick returns the named platforms, or all if there are no names.
func pick(names []string) ([]platform, error) {
	var chosen []platform
	var known []string
	for _, p := range platforms() {
		known = append(known, p.name)
		if len(names) == 0 || slices.Contains(names, p.name) {
			chosen = append(chosen, p)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no platform %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func (p platform) release(version, manual string) error {
	binary := filepath.Join(dist, "sluice-"+version+"-"+p.name)
	if p.goos == "windows" {
		binary += ".exe"
	}
	if err := build(binary, version, "GOOS="+p.goos, "GOARCH="+p.goarch, "GOARM=7"); err != nil || p.packageArch == "" {
		return err
	}
	env := []string{"VERSION=" + version, "ARCH=" + p.packageArch, "BINARY=" + binary, "MANUAL=" + manual}
	for _, format := range []string{"deb", "rpm"} {
		if _, err := run(env, "go", "run", nfpm, "package", "--config", "release/nfpm.yaml", "--packager",
			format, "--target", dist); err != nil {
			return err
		}
	}
	return nil
}

func build(binary, version string, env ...string) error {
	_, err := run(append(env, "CGO_ENABLED=0"), "go", "build", "-trimpath",
		"-ldflags", "-s -w -X sluice/internal/cli.version="+version, "-o", binary, "./cmd/sluice")
	return err
}

// checksums lists the files of dir as sha256sum does.
func checksums(dir string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var sums strings.Builder
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), entry.Name())
	}
	return sums.String(), nil
}

// run returns a command's output. Its errors go to the terminal.
func run(env []string, name string, args ...string) ([]byte, error) {
	cmd := exec.Command(name, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}
