// Package setting owns the config's syntax: it parses YAML into nodes that
// know their position, decodes nodes into tagged structs, and collects every
// problem found on the way.
//
// A struct field is described by its tags, which also feed the JSON Schema and
// the reference: yaml (the key, or ",inline"), doc, default, required, choice,
// min and max.
package setting

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Pos is a position in a config file. Lines and columns start at 1.
type Pos struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Col  int    `json:"col"`
}

// String gives file:line:col, or the file alone if there is no line.
func (p Pos) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Col)
}

// Kind is the shape of a node.
type Kind uint8

// The kinds of node.
const (
	Null Kind = iota
	Scalar
	List
	Mapping
)

// String names the kind as an error message would.
func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// Node is a piece of YAML with its aliases and variables resolved. A scalar
// keeps its text: what it means is up to the setting that reads it.
type Node struct {
	Kind   Kind
	Text   string // of a scalar; of a null, "", "~" or "null"
	Quoted bool   // the scalar stood in quotes or in a | or > block
	Items  []*Node
	Fields []Field
	Pos    Pos

	written     string   // Text before its variables were substituted, if it had any
	depends     []string // the digests of what else the node's meaning depends on
	broken      bool     // a problem has been reported, and more would only be noise
	loneAnchor  bool     // it follows an &anchor that no alias uses, which may be its start
	hashFollows bool     // " #x" follows: a comment, or the rest of the value
}

// Field is one entry of a mapping.
type Field struct {
	Name  string
	Pos   Pos
	Value *Node
}

// Get returns the value of a mapping's key, or nil. The node may be nil.
func (n *Node) Get(name string) *Node {
	if n == nil {
		return nil
	}
	for _, f := range n.Fields {
		if f.Name == name {
			return f.Value
		}
	}
	return nil
}

// Written is a scalar's text as it stands in the file, with ${VAR} in place of
// the variable's value. Errors quote this, since a variable may hold a secret.
func (n *Node) Written() string {
	if n.written != "" {
		return n.written
	}
	return n.Text
}

// Fingerprint is a digest of the content. Comments, layout and position do not
// change it. The node may be nil.
func (n *Node) Fingerprint() string {
	h := sha256.New()
	n.digest(h)
	return hex.EncodeToString(h.Sum(nil)[:16])
}

// DependOn makes the fingerprint of n, and of every node around it, also cover
// something outside the config, such as a file's content. The node may be nil.
func (n *Node) DependOn(content string) {
	if n == nil {
		return
	}
	sum := sha256.Sum256([]byte(content))
	n.depends = append(n.depends, hex.EncodeToString(sum[:16]))
	slices.Sort(n.depends)
	n.depends = slices.Compact(n.depends)
}

// Outside gives the digests of what n and the nodes below it depend on.
func (n *Node) Outside() string {
	digests := strings.Join(n.depends, "")
	for _, item := range n.Items {
		digests += item.Outside()
	}
	for _, f := range n.Fields {
		digests += f.Value.Outside()
	}
	return digests
}

func (n *Node) digest(w io.Writer) {
	if n == nil || n.Kind == Null {
		fmt.Fprint(w, "~")
		return
	}
	// Quotes are content only where they turn a number or a boolean into text.
	_, notNumber := strconv.ParseFloat(n.Text, 64)
	_, notBool := strconv.ParseBool(n.Text)
	quoted := n.Quoted && (notNumber == nil || notBool == nil)
	fmt.Fprintf(w, "%d%t%q%s(", n.Kind, quoted, n.Text, strings.Join(n.depends, ""))
	for _, item := range n.Items {
		item.digest(w)
	}
	for _, f := range n.Fields {
		fmt.Fprintf(w, "%q", f.Name)
		f.Value.digest(w)
	}
	fmt.Fprint(w, ")")
}

// Place, embedded in a config struct, remembers where its mapping stands.
type Place struct {
	node *Node
	pos  Pos
}

// PlaceOf is the place of a node, for types that decode themselves.
func PlaceOf(n *Node) Place { return Place{node: n, pos: n.Pos} }

// Pos is the position of the mapping: that of its key, if it has one.
func (p Place) Pos() Pos { return p.pos }

// At is the position of a key's value, or of the mapping if the key is absent.
func (p Place) At(key string) Pos {
	if n := p.node.Get(key); n != nil {
		return n.Pos
	}
	return p.pos
}

// AtItem is the position of item i of a key's list, or else At(key).
func (p Place) AtItem(key string, i int) Pos {
	if n := p.node.Get(key); n != nil && i < len(n.Items) {
		return n.Items[i].Pos
	}
	return p.At(key)
}

// Has reports whether the key was written.
func (p Place) Has(key string) bool { return p.node.Get(key) != nil }

// Node is the mapping as it was parsed, or nil if it was absent.
func (p Place) Node() *Node { return p.node }

// Fingerprint changes only when the mapping's content does.
func (p Place) Fingerprint() string { return p.node.Fingerprint() }
