package setting

import (
	"encoding/json"
	"fmt"
	"strings"
)

// storedNode is a node as the store keeps it: with no position, and with ${VAR}
// in place of each variable's value, which may be a secret.
type storedNode struct {
	Kind   Kind   `json:"k,omitempty"`
	Text   string `json:"t,omitempty"`
	Quoted bool   `json:"q,omitempty"`
	// Name is the key, if the node is a mapping's value.
	Name     string       `json:"n,omitempty"`
	Children []storedNode `json:"c,omitempty"`
}

// Stored gives the node as text for Restore. It holds no variable's value.
func (n *Node) Stored() string {
	text, _ := json.Marshal(n.stored("")) // Strings and lists always marshal.
	return string(text)
}

func (n *Node) stored(name string) storedNode {
	if n == nil || n.Kind == Null {
		return storedNode{Name: name}
	}
	s := storedNode{Kind: n.Kind, Text: n.Written(), Quoted: n.Quoted, Name: name}
	for _, item := range n.Items {
		s.Children = append(s.Children, item.stored(""))
	}
	for _, f := range n.Fields {
		s.Children = append(s.Children, f.Value.stored(f.Name))
	}
	return s
}

// Restore reads the result of Stored, and fills in the variables as they are now.
// Every position in the result has file as its File.
func Restore(file, stored string, k *Checker) (*Node, error) {
	var s storedNode
	if err := json.Unmarshal([]byte(stored), &s); err != nil {
		return nil, fmt.Errorf("reading the stored config of %s: %w", file, err)
	}
	return s.restore(Pos{File: file}, k), nil
}

func (s *storedNode) restore(pos Pos, k *Checker) *Node {
	n := &Node{Kind: s.Kind, Text: s.Text, Quoted: s.Quoted, Pos: pos}
	k.substitute(n)
	for _, child := range s.Children {
		if s.Kind == List {
			n.Items = append(n.Items, child.restore(pos, k))
		} else {
			n.Fields = append(n.Fields, Field{Name: child.Name, Pos: pos, Value: child.restore(pos, k)})
		}
	}
	return n
}

// Rewrite gives a copy of the node in which change has replaced the text of each
// scalar. keys are those that lead to the scalar, through lists too.
func (n *Node) Rewrite(change func(keys []string, text string) string) *Node {
	return n.rewrite(nil, change)
}

func (n *Node) rewrite(keys []string, change func(keys []string, text string) string) *Node {
	if n == nil {
		return nil
	}
	changed := *n
	changed.Items, changed.Fields = nil, nil
	if n.Kind == Scalar {
		if text := change(keys, n.Text); text != n.Text {
			changed.Text, changed.written = text, ""
		}
	}
	for _, item := range n.Items {
		changed.Items = append(changed.Items, item.rewrite(keys, change))
	}
	for _, f := range n.Fields {
		f.Value = f.Value.rewrite(append(keys, f.Name), change)
		changed.Fields = append(changed.Fields, f)
	}
	return &changed
}

// WithoutSecrets gives a copy of the node that has *** for each value in which a secret is
// spelled out. A secret that comes from a variable stays, as Stored keeps only its name.
func (n *Node) WithoutSecrets() *Node { return n.withoutSecrets("") }

func (n *Node) withoutSecrets(key string) *Node {
	if n == nil {
		return nil
	}
	safe := *n
	safe.Items, safe.Fields = nil, nil
	// What is spelled out is all but the variables' names, so their defaults count.
	spelled := " " + variable.ReplaceAllStringFunc(n.Written(), func(match string) string {
		return strings.TrimPrefix(variable.FindStringSubmatch(match)[2], ":-")
	})
	if n.Kind == Scalar && (NamesSecret(key) && spelled != " " || strings.ReplaceAll(Redact(spelled), hidden, "") != spelled) {
		safe.Text, safe.written = hidden, ""
	}
	for _, item := range n.Items {
		safe.Items = append(safe.Items, item.withoutSecrets(key))
	}
	for _, f := range n.Fields {
		f.Value = f.Value.withoutSecrets(f.Name)
		safe.Fields = append(safe.Fields, f)
	}
	return &safe
}
