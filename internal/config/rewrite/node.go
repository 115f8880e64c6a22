package rewrite

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"
)

// scalar has no tag, so that it is quoted only where YAML's syntax needs that.
func scalar(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if text == "" {
		n.Style = yaml.SingleQuotedStyle
	}
	return n
}

// index gives the place of a key in a mapping's content, or -1. The mapping may be nil.
func index(n *yaml.Node, key string) int {
	for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func child(n *yaml.Node, key string) *yaml.Node {
	if i := index(n, key); i >= 0 {
		return n.Content[i+1]
	}
	return nil
}

func same(a, b *yaml.Node) bool {
	return a != nil && b != nil && bytes.Equal(appendJSON(nil, a), appendJSON(nil, b))
}

// merge gives next, made of the nodes of old wherever they are the same.
func merge(old, next *yaml.Node) *yaml.Node {
	if same(old, next) {
		return old
	}
	if old == nil || old.Kind != next.Kind {
		return next
	}
	next.Anchor, next.LineComment, next.HeadComment = old.Anchor, old.LineComment, old.HeadComment
	if next.Kind != yaml.ScalarNode && len(old.Content) > 0 {
		next.Style = old.Style
	}
	for i, n := range next.Content {
		if next.Kind == yaml.SequenceNode {
			if at := slices.IndexFunc(old.Content, func(item *yaml.Node) bool { return same(item, n) }); at >= 0 {
				next.Content[i] = old.Content[at]
			}
		} else if at := index(old, n.Value); i%2 == 0 && at >= 0 {
			next.Content[i], next.Content[i+1] = old.Content[at], merge(old.Content[at+1], next.Content[i+1])
		}
	}
	return next
}

func appendJSON(b []byte, n *yaml.Node) []byte {
	brackets := "[]"
	switch n.Kind {
	case yaml.AliasNode:
		return appendJSON(b, n.Alias)
	case yaml.ScalarNode:
		if n.Value == "" && n.Style == 0 {
			return append(b, "null"...)
		}
		quoted, _ := json.Marshal(n.Value) // a string cannot fail
		return append(b, quoted...)
	case yaml.MappingNode:
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for i, item := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 1 {
			b = append(b, ':')
		} else if i > 0 {
			b = append(b, ',')
		}
		b = appendJSON(b, item)
	}
	return append(b, brackets[1])
}

// fromJSON reads one value, with its keys in their order.
func fromJSON(d *json.Decoder) (*yaml.Node, error) {
	token, err := d.Token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	switch token {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode}, nil
	case json.Delim('['):
		n.Kind = yaml.SequenceNode
	case json.Delim('{'):
	default:
		return scalar(fmt.Sprint(token)), nil
	}
	for d.More() {
		item, err := fromJSON(d)
		if err != nil {
			return nil, err
		}
		n.Content = append(n.Content, item)
	}
	if n.Kind == yaml.SequenceNode && !slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode }) {
		n.Style = yaml.FlowStyle
	}
	_, err = d.Token()
	return n, err
}
