// Package rewrite changes one element in the text of a config file, and leaves all other
// lines as they are. An element is given as JSON in which each single value is a string.
package rewrite

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

var errLayout = errors.New("the form cannot change a file that is laid out like this one; use the editor")

// Get gives the element with a name in a section, or nil. Aliases are resolved.
// The text must have passed the config's parser, which bounds what they expand to.
func Get(text, section, name string) (json.RawMessage, error) {
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	if n := child(child(root, section), name); n != nil {
		return appendJSON(nil, n), nil
	}
	return nil, nil
}

// Set adds or changes an element. Its unchanged values keep their style and comments.
func Set(text, section, name string, element json.RawMessage) (string, error) {
	d := json.NewDecoder(bytes.NewReader(element))
	d.UseNumber()
	next, err := fromJSON(d)
	if err != nil {
		return "", err
	}
	root, err := parse(text)
	if err != nil {
		return "", err
	}
	parent := child(root, section)
	entry, at := []*yaml.Node{scalar(name), next}, index(parent, name)
	if at >= 0 {
		if same(parent.Content[at+1], next) {
			return text, nil
		}
		entry = []*yaml.Node{parent.Content[at], merge(parent.Content[at+1], next)}
	}
	text, err = put(text, root, section, &yaml.Node{Kind: yaml.MappingNode, Content: entry}, at)
	if root, unreadable := parse(text); err == nil && (unreadable != nil || !same(child(child(root, section), name), next)) {
		return "", errLayout
	}
	return text, err
}

// SetTest adds an entry to `tests`, in place of one with the same name. entry is a YAML list of one test.
func SetTest(text, entry string) (string, error) {
	root, err := parse(text)
	if err != nil {
		return "", err
	}
	var list yaml.Node
	if err := yaml.Unmarshal([]byte(entry), &list); err != nil || len(list.Content) == 0 || len(list.Content[0].Content) != 1 {
		return text, err
	}
	name, at := child(list.Content[0].Content[0], "name"), -1
	if tests := child(root, "tests"); tests != nil {
		at = slices.IndexFunc(tests.Content, func(test *yaml.Node) bool { return same(child(test, "name"), name) })
	}
	return put(text, root, "tests", list.Content[0], at)
}

func parse(text string) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, fmt.Errorf("the file's YAML is broken; mend it in the editor: %w", err)
	}
	if len(document.Content) == 0 {
		return &yaml.Node{Kind: yaml.MappingNode}, nil
	}
	if root := document.Content[0]; root.Kind == yaml.MappingNode && root.Style&yaml.FlowStyle == 0 {
		return root, nil
	}
	return nil, errLayout
}

// put writes the one entry of part into a section, over the entry that starts at an index of its content, or last if that is -1.
func put(text string, root *yaml.Node, section string, part *yaml.Node, at int) (string, error) {
	lines := strings.SplitAfter(strings.TrimSuffix(text, "\n")+"\n", "\n")
	i := index(root, section)
	if i < 0 {
		written, err := write(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar(section), part}}, "")
		return strings.TrimLeft(strings.TrimRight(text, "\n")+"\n\n", "\n") + written, err
	}
	key, parent, limit := root.Content[i], root.Content[i+1], len(lines)
	if i+2 < len(root.Content) {
		limit = root.Content[i+2].Line - 1
	}
	from, width := key.Line-1, len(part.Content)
	switch {
	case parent.Kind == yaml.ScalarNode && parent.ShortTag() == "!!null":
		part = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, part}}
	case parent.Kind != part.Kind:
		return "", errLayout
	case parent.Style&yaml.FlowStyle != 0:
		// A section in brackets has no lines for each entry, so it is written anew.
		if at < 0 {
			parent.Content = append(parent.Content, part.Content...)
		} else {
			copy(parent.Content[at:], part.Content)
		}
		key.LineComment = cmp.Or(key.LineComment, parent.LineComment)
		parent.Style, parent.LineComment = 0, ""
		part = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, parent}}
	case at < 0:
		from = parent.Content[len(parent.Content)-width].Line - 1
	default:
		from = parent.Content[at].Line - 1
		if at+width < len(parent.Content) {
			limit = parent.Content[at+width].Line - 1
		}
	}
	to := limit
	for to > from+1 && (strings.TrimSpace(lines[to-1]) == "" || strings.HasPrefix(strings.TrimSpace(lines[to-1]), "#")) {
		to--
	}
	written, err := write(part, lines[from][:len(lines[from])-len(strings.TrimLeft(lines[from], " "))])
	if at < 0 && part.Content[0] != key {
		from = to
	}
	return strings.Join(slices.Replace(lines, from, to, written), ""), err
}

// write gives the lines of an entry, without the comments above and below it, which stay in the file.
func write(part *yaml.Node, indent string) (string, error) {
	part.Content[0].HeadComment = ""
	for n := part; len(n.Content) > 0; n = n.Content[len(n.Content)-1] {
		n.Content[len(n.Content)-1].FootComment = ""
		if n.Kind == yaml.MappingNode {
			n.Content[len(n.Content)-2].FootComment = ""
		}
	}
	dumped, err := yaml.Dump(part, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(false))
	var b strings.Builder
	for line := range strings.Lines(string(dumped)) {
		if line != "\n" {
			b.WriteString(indent)
		}
		b.WriteString(line)
	}
	return b.String(), err
}
