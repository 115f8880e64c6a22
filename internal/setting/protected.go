package setting

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Protected is the set of files that a config reads or runs, which a message must
// never create or change. It knows each file by its name in any letter case, by
// the name that its symbolic links lead to, and, if it exists, by its identity.
// A nil set is empty.
type Protected struct {
	// names are absolute paths in lower case, with the folders on the way to them.
	names map[string]bool
	// patterns are such paths too, split at their separators. A part may be a glob.
	patterns [][]string
	existing []fs.FileInfo
}

// Paths lists what Path was asked for so far, and so every file that the config names.
func (k *Checker) Paths() []string { return slices.Compact(slices.Sorted(slices.Values(k.paths))) }

// AddFiles protects files, and those that SQLite keeps beside a database. It
// passes over folders, such as the one that a program runs in.
func (p *Protected) AddFiles(paths ...string) {
	if p.names == nil {
		p.names = map[string]bool{}
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		if path == "" || err == nil && info.IsDir() {
			continue
		}
		if err == nil {
			p.existing = append(p.existing, info)
		}
		for _, name := range namesOf(path) {
			p.names[name+"-wal"], p.names[name+"-shm"], p.names[name+"-journal"] = true, true, true
			for ; !p.names[name]; name = filepath.Dir(name) {
				p.names[name] = true
			}
		}
	}
}

// AddPattern protects whatever matches a glob or lies below a match, now or later.
func (p *Protected) AddPattern(pattern string) {
	for _, name := range namesOf(pattern) {
		p.patterns = append(p.patterns, pathParts(name))
	}
}

// Covers reports whether writing path would change a protected file, or take its place.
func (p *Protected) Covers(path string) bool {
	if p == nil {
		return false
	}
	for _, name := range namesOf(path) {
		parts := pathParts(name)
		if p.names[name] || slices.ContainsFunc(p.patterns, func(pattern []string) bool { return overlap(pattern, parts) }) {
			return true
		}
	}
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(p.existing, func(known fs.FileInfo) bool { return os.SameFile(known, info) })
}

// overlap reports whether a path matches pattern, lies below a match, or is a folder on the way to one.
func overlap(pattern, parts []string) bool {
	for i := range min(len(pattern), len(parts)) {
		if pattern[i] == parts[i] {
			continue
		}
		// A wildcard in a folder's place must not claim every file beside such folders.
		if matched, _ := filepath.Match(pattern[i], parts[i]); !matched || i == len(parts)-1 && i < len(pattern)-1 {
			return false
		}
	}
	return true
}

func pathParts(path string) []string {
	return strings.Split(path, string(filepath.Separator))
}

// namesOf gives the absolute path, and the real one if that differs, in lower case.
func namesOf(path string) []string {
	absolute, _ := filepath.Abs(path) // it fails only without a working directory, and then so does any use of path
	return slices.Compact([]string{strings.ToLower(absolute), strings.ToLower(RealPath(absolute))})
}

// RealPath follows the symbolic links in an absolute path, which need not exist.
func RealPath(path string) string {
	const maxLinks = 40 // as in Linux
	rest := ""
	for links := 0; links < maxLinks; {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Join(resolved, rest)
		}
		dir := filepath.Dir(path)
		switch target, err := os.Readlink(path); {
		case err == nil && filepath.IsAbs(target): // a link to what does not exist yet
			path, links = target, links+1
		case err == nil:
			path, links = filepath.Join(RealPath(dir), target), links+1
		case dir == path:
			return filepath.Join(path, rest)
		default:
			path, rest = dir, filepath.Join(filepath.Base(path), rest)
		}
	}
	return filepath.Join(path, rest)
}
