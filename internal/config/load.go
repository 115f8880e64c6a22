// Package config owns the way from files to one checked tree. Each element
// defines its own part of the tree; this package joins the parts, and derives
// the JSON Schema from them.
package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sluice/internal/setting"
)

// Options has what a config takes from its surroundings.
type Options struct {
	// Env looks up a ${VAR}. The default is the process's environment.
	Env func(name string) (string, bool)
	// Drafts stand in for the content of the files that they are named after.
	Drafts map[string][]byte
}

// Load reads and checks the config at path. If the file can be read, an error
// is a setting.Problems with everything that is wrong.
func Load(path string, o Options) (*Config, error) {
	if draft, ok := o.Drafts[path]; ok {
		return Parse(path, draft, o)
	}
	src, err := readMain(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, src, o)
}

// Parse is Load with src in place of the main file's content. Included files
// and relative paths are still found from path.
func Parse(path string, src []byte, o Options) (*Config, error) {
	return parse(path, src, o, newChecker(path, o))
}

func parse(path string, src []byte, o Options, k *setting.Checker) (*Config, error) {
	root := parseFile(path, src, k)
	if root == nil {
		return nil, k.Err()
	}
	sources := map[string][]byte{path: src}
	files, whole := include(path, root, o.Drafts, sources, k)
	if !whole {
		return nil, k.Err() // references to what could not be read would all look wrong
	}
	c := new(Config)
	setting.Decode(root, c, k)
	k.MessageLimit = int(c.Limits.Message)
	c.Check(k)
	c.protect(k, files)
	k.CheckTemplates(root.Get("tests"))
	if err := k.Err(); err != nil {
		return nil, err
	}
	c.Files, c.Sources, c.Warnings = files, sources, k.Warnings()
	return c, nil
}

// DataDir finds the data directory of the config at path. It works on a config
// with mistakes or unset variables too, since that is when one asks the running
// Sluice for its status.
func DataDir(path string, o Options) (string, error) {
	src, err := readMain(path)
	if err != nil {
		return "", err
	}
	k := newChecker(path, o)
	root := setting.Parse(path, src, k)
	if root == nil { // the syntax is broken, so read that one line alone
		k = newChecker(path, o)
		root = setting.Parse(path, regexp.MustCompile("(?m)^\ufeff?data_dir:.*").Find(src), k)
	}
	var c Config
	setting.Decode(root, &c, k)
	problems, _ := errors.AsType[setting.Problems](k.Err())
	for _, p := range problems {
		if root == nil || c.Has("data_dir") && p.Pos == c.At("data_dir") {
			return "", fmt.Errorf("%s: data_dir: %s", path, p.Message)
		}
	}
	return k.Path(c.DataDir), nil
}

func newChecker(path string, o Options) *setting.Checker {
	// Abs fails only without a working directory, and then so does reading path.
	dir, _ := filepath.Abs(filepath.Dir(path))
	k := setting.NewChecker(dir)
	if o.Env != nil {
		k.Env = o.Env
	}
	return k
}

// parseFile returns a file's mapping, without the x- keys that only hold
// anchors, or nil if there is none to go on with.
func parseFile(path string, src []byte, k *setting.Checker) *setting.Node {
	root := setting.Parse(path, src, k)
	switch {
	case root == nil:
	case root.Kind == setting.Scalar || root.Kind == setting.List:
		k.Errorf(root.Pos, "a config is a mapping with keys such as triggers: and services:; `sluice init` writes an example")
		return nil
	default:
		root.Kind = setting.Mapping
		root.Fields = slices.DeleteFunc(root.Fields, func(f setting.Field) bool { return strings.HasPrefix(f.Name, "x-") })
	}
	return root
}

func readMain(path string) ([]byte, error) {
	src, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name the config with -c, or write one with `sluice init`", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w; the config must be a file that this user may read", err)
	}
	return src, nil
}

// read stops just past the size that setting.Parse refuses.
func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, setting.MaxFileSize+1))
}
