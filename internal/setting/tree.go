package setting

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// tree turns the parser's nodes into ours.
type tree struct {
	*source
	anchors   map[*yaml.Node]anchor
	size      int // so far, with aliases expanded
	depth     int
	deepest   int
	overgrown bool
}

type anchor struct {
	node         *Node
	size, height int
}

const quotedStyles = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle | yaml.LiteralStyle | yaml.FoldedStyle

// leftOut reports whether nothing stands in the place of a value.
func leftOut(y *yaml.Node) bool { return y.Kind == yaml.ScalarNode && y.Style == 0 && y.Value == "" }

// node converts a value, which stands inside {…} or […] if flow is set.
func (t *tree) node(y *yaml.Node, flow bool) *Node {
	size, deepest := t.size, t.deepest
	t.depth++
	t.deepest, t.size = t.depth, t.size+nodeCost
	n := t.content(y, flow || y.Style&yaml.FlowStyle != 0)
	if y.Anchor != "" {
		n.loneAnchor = true
		t.anchors[y] = anchor{node: n, size: t.size - size, height: t.deepest - t.depth}
	}
	t.depth--
	t.deepest = max(t.deepest, deepest)
	return n
}

func (t *tree) content(y *yaml.Node, flow bool) *Node {
	n := &Node{Pos: t.pos(y.Line, y.Column)}
	tagged := y.Style&yaml.TaggedStyle != 0
	written := t.from(n.Pos)
	switch {
	case t.overgrown:
	case t.depth > maxDepth:
		t.overgrown = true
		t.invalidate(n, tooDeep)
	case t.skipped[n.Pos]:
		n.broken = true
	case tagged && y.Tag != "!!str", !tagged && !leftOut(y) && strings.HasPrefix(written, "!"):
		t.invalidate(n, tagTrap)
	case y.Kind == yaml.AliasNode:
		return t.alias(n, y.Alias)
	case y.Kind == yaml.MappingNode && strings.HasPrefix(written, "{{"):
		t.invalidate(n, templateTrap)
	case y.Kind == yaml.MappingNode:
		t.mapping(n, y.Content, flow)
	case y.Kind == yaml.SequenceNode:
		n.Kind, n.Items = List, make([]*Node, len(y.Content))
		for i, item := range y.Content {
			n.Items[i] = t.node(item, flow)
		}
	default:
		t.scalar(n, y, flow)
	}
	return n
}

func (t *tree) scalar(n *Node, y *yaml.Node, flow bool) {
	if leftOut(y) {
		t.checkLeftOut(n)
		return
	}
	n.Kind, n.Text, n.Quoted = Scalar, y.Value, y.Style&(quotedStyles|yaml.TaggedStyle) != 0
	if !n.Quoted {
		if slices.Contains([]string{"~", "null", "Null", "NULL"}, n.Text) {
			n.Kind = Null
		}
		start := n.Pos
		if y.Anchor != "" {
			written := t.from(start)
			start.Col += len(written) - len(strings.TrimLeft(strings.TrimPrefix(written, "&"+y.Anchor), " \t"))
		}
		t.checkCut(n, t.after(start, n.Text), flow)
	}
	t.k.substitute(n)
	if y.Style&yaml.DoubleQuotedStyle != 0 {
		t.checkEscapes(n, t.from(n.Pos))
	}
	t.size += len(n.Text)
}

// mapping takes keys and values in turn.
func (t *tree) mapping(n *Node, entries []*yaml.Node, flow bool) {
	n.Kind, n.Fields = Mapping, make([]Field, 0, len(entries)/2)
	seen := make(map[string]Pos, len(entries)/2)
	var merged []*Node
	for entry := range slices.Chunk(entries, 2) {
		key, value := entry[0], entry[1]
		pos := t.pos(key.Line, key.Column)
		switch first, twice := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode || key.Anchor != "" || key.Style&yaml.TaggedStyle != 0:
			t.k.Errorf(pos, "a key must be plain text; put it in quotes")
		case flow && leftOut(value) && !t.colonFollows(pos, key):
			t.keyWithoutColon(n, pos)
		case key.Style == 0 && key.Value == "<<":
			merged = append(merged, t.node(value, flow))
		case key.Style == 0 && strings.Contains(key.Value, " ? "):
			t.invalidate(n, colonCut)
			return
		case twice:
			t.k.Errorf(pos, "%q is already on line %d; keep one of them", key.Value, first.Line)
		default:
			seen[key.Value] = pos
			t.size += len(key.Value)
			n.Fields = append(n.Fields, Field{Name: key.Value, Pos: pos, Value: t.node(value, flow)})
		}
	}
	for _, from := range merged {
		t.merge(n, from, seen)
	}
}

func (t *tree) colonFollows(pos Pos, key *yaml.Node) bool {
	var rest string
	if key.Style == 0 {
		rest = t.after(pos, key.Value)
	} else {
		rest = t.from(pos)
		rest = rest[len(quoted.FindString(rest)):]
	}
	return strings.HasPrefix(strings.TrimLeft(rest, " \t"), ":")
}

// merge adds the fields that a << key brings and n does not have.
func (t *tree) merge(n, from *Node, seen map[string]Pos) {
	if from.Kind == Scalar || from.Kind == Null {
		t.k.Errorf(from.Pos, "<< merges mappings only; give it an alias of one, such as *defaults")
	}
	for _, item := range from.Items {
		t.merge(n, item, seen)
	}
	for _, f := range from.Fields {
		if _, has := seen[f.Name]; !has {
			seen[f.Name] = f.Pos
			n.Fields = append(n.Fields, f)
		}
	}
}

// alias gives the node that an alias stands for, or else invalidates n.
func (t *tree) alias(n *Node, of *yaml.Node) *Node {
	switch target, known := t.anchors[of]; {
	case !known:
		t.invalidate(n, aliasTrap)
	case t.k.growth+target.size > maxGrowth || t.depth+target.height > maxDepth:
		t.overgrown = true
		t.k.refuse(n, "aliases grow the config by more than %s, or nest it more than %d deep; use fewer of them", Size(maxGrowth), maxDepth)
	default:
		target.node.loneAnchor = false
		t.size += target.size
		t.k.growth += target.size
		t.deepest = t.depth + target.height
		return target.node
	}
	return n
}
