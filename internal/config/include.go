package config

import (
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"sluice/internal/setting"
)

const (
	maxFiles = 1000
	maxTotal = 32 << 20 // bytes in all included files
)

// include merges the files that root includes into it. It returns all the
// files, and whether each could be read. It adds their contents to sources.
func include(path string, root *setting.Node, drafts, sources map[string][]byte, k *setting.Checker) (files []string, whole bool) {
	files, whole = []string{path}, true
	total := 0
	sections := newSections(root)
	for _, pattern := range patterns(root) {
		found, err := expand(path, pattern.Text, slices.Collect(maps.Keys(drafts))...)
		switch {
		case err != nil:
			k.Errorf(pattern.Pos, "%q is not a glob; close its [, or write it as [[]", pattern.Written())
		case len(found) == 0:
			k.Warnf(pattern.Pos, "no file matches %q", pattern.Written())
		}
		for _, file := range found {
			if slices.Contains(files, file) || file == filepath.Clean(path) {
				continue
			}
			files = append(files, file)
			src, err := read(file)
			if draft, ok := drafts[file]; ok {
				src, err = draft, nil
			}
			sources[file] = src
			total += len(src)
			if len(files) > maxFiles || total > maxTotal {
				k.Errorf(pattern.Pos, "a config may have %d files and %s in all; include fewer", maxFiles, setting.Size(maxTotal))
				return nil, false
			}
			if err != nil {
				k.Errorf(pattern.Pos, "%v; include files that this user may read", err)
				whole = false
			} else if part := parseFile(file, src, k); part != nil {
				sections.merge(part, k)
			} else {
				whole = false
			}
		}
	}
	return files, whole
}

// Included lists the files that the config at path includes now, also if it has mistakes.
func Included(path string, o Options) (files []string) {
	src, _ := read(path) // a file that cannot be read includes nothing
	for _, pattern := range patterns(setting.Parse(path, src, newChecker(path, o))) {
		found, _ := expand(path, pattern.Text)
		files = append(files, found...)
	}
	return files
}

// patterns lists the globs under include. Decoding reports any of wrong shape.
func patterns(root *setting.Node) []*setting.Node {
	n := root.Get("include")
	if n == nil {
		return nil
	}
	return slices.DeleteFunc(append([]*setting.Node{n}, n.Items...), func(n *setting.Node) bool {
		return n.Kind != setting.Scalar || n.Text == ""
	})
}

// expand lists the files that a pattern in the config at path names. As in a
// shell, a wildcard passes over hidden files, which editors leave behind.
// unsaved names files that count also if they are not on disk.
func expand(path, pattern string, unsaved ...string) ([]string, error) {
	dir := filepath.Dir(path)
	if filepath.IsAbs(pattern) {
		dir = ""
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{filepath.Join(dir, pattern)}, nil
	}
	dir = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]").Replace(dir)
	found, err := filepath.Glob(filepath.Join(dir, pattern))
	for _, file := range unsaved {
		if matches, _ := filepath.Match(filepath.Join(dir, pattern), file); matches && !slices.Contains(found, file) {
			found = append(found, file)
			slices.Sort(found)
		}
	}
	hidden := func(file string) bool { return strings.HasPrefix(filepath.Base(file), ".") }
	return slices.DeleteFunc(found, func(file string) bool { return hidden(file) && !hidden(pattern) }), err
}

// sections joins the top-level keys of several files in the main file's mapping.
type sections struct {
	root *setting.Node
	// joined has the kind of each key that several files may add to.
	joined map[string]setting.Kind
}

func newSections(root *setting.Node) sections {
	s := sections{root: root, joined: map[string]setting.Kind{"tests": setting.List}}
	for _, key := range setting.Keys(reflect.TypeFor[Config]()) {
		if _, named := setting.MapValue(key.Type); named {
			s.joined[key.Name] = setting.Mapping
		}
	}
	return s
}

func (s sections) merge(part *setting.Node, k *setting.Checker) {
	for _, f := range part.Fields {
		i := slices.IndexFunc(s.root.Fields, func(have setting.Field) bool { return have.Name == f.Name })
		switch kind := s.joined[f.Name]; {
		case f.Name == "include" || f.Name == "data_dir":
			k.Errorf(f.Pos, "%s cannot stand in an included file; move it to the main one", f.Name)
		case i < 0:
			s.root.Fields = append(s.root.Fields, f)
		case f.Value.Kind == setting.Null:
		case s.root.Fields[i].Value.Kind == setting.Null:
			s.root.Fields[i] = f
		case kind == setting.Null:
			k.Errorf(f.Pos, "%s is already at %s; keep one of them", f.Name, s.root.Fields[i].Pos)
		case f.Value.Kind != kind || s.root.Fields[i].Value.Kind != kind:
			k.Errorf(f.Pos, "%s is also at %s; make each of them %s", f.Name, s.root.Fields[i].Pos, kind)
		default:
			s.root.Fields[i].Value = join(s.root.Fields[i].Value, f.Value, k)
		}
	}
}

// join makes a new node, since an alias may share either of these.
func join(a, b *setting.Node, k *setting.Checker) *setting.Node {
	n := &setting.Node{Kind: a.Kind, Pos: a.Pos, Items: slices.Concat(a.Items, b.Items), Fields: slices.Clone(a.Fields)}
	added := make(map[string]setting.Pos, len(b.Fields))
	for _, f := range b.Fields {
		added[f.Name] = f.Pos
	}
	for _, f := range a.Fields {
		if pos, twice := added[f.Name]; twice {
			k.Errorf(pos, "%q is already at %s; rename one of them", f.Name, f.Pos)
			delete(added, f.Name)
		}
	}
	for _, f := range b.Fields {
		if _, once := added[f.Name]; once {
			n.Fields = append(n.Fields, f)
		}
	}
	return n
}
