package mqtt

import "strings"

// Tree maps filters to values. The zero value is empty. Any number
// of goroutines may read it while none writes, and a visit must not change it.
type Tree[V any] struct {
	root node[V]
	size int
}

type node[V any] struct {
	children map[string]*node[V]
	// one and rest are the children + and #, kept at hand for Match.
	one, rest *node[V]
	value     V
	set       bool
}

// Len is the number of keys.
func (t *Tree[V]) Len() int { return t.size }

// Get gives the value of exactly this key.
func (t *Tree[V]) Get(key string) (value V, ok bool) {
	n := &t.root
	for level := range strings.SplitSeq(key, "/") {
		n = n.children[level]
		if n == nil {
			return value, false
		}
	}
	return n.value, n.set
}

// Set gives key a value. It keeps no part of key itself.
func (t *Tree[V]) Set(key string, value V) {
	n := &t.root
	for level := range strings.SplitSeq(key, "/") {
		child := n.children[level]
		if child == nil {
			child = &node[V]{}
			n.link(strings.Clone(level), child)
		}
		n = child
	}
	if !n.set {
		t.size++
	}
	n.value, n.set = value, true
}

// link sets the child at level, or removes it if child is nil.
func (n *node[V]) link(level string, child *node[V]) {
	switch {
	case child == nil:
		delete(n.children, level)
	case n.children == nil:
		n.children = map[string]*node[V]{level: child}
	default:
		n.children[level] = child
	}
	switch level {
	case "+":
		n.one = child
	case "#":
		n.rest = child
	}
}

// Delete removes key, and the levels that only it needed.
func (t *Tree[V]) Delete(key string) {
	if t.root.remove(key) {
		t.size--
	}
}

func (n *node[V]) remove(key string) (found bool) {
	level, rest, more := cut(key)
	child := n.children[level]
	switch {
	case child == nil:
		return false
	case more:
		found = child.remove(rest)
	default:
		var none V
		found, child.value, child.set = child.set, none, false
	}
	if !child.set && len(child.children) == 0 {
		n.link(level, nil)
	}
	return found
}

// Match visits the value of each filter in the tree that matches topic.
func (t *Tree[V]) Match(topic string, visit func(V)) {
	t.root.match(topic, !strings.HasPrefix(topic, "$"), visit)
}

func (n *node[V]) match(topic string, wild bool, visit func(V)) {
	level, rest, more := cut(topic)
	next := [2]*node[V]{n.children[level]}
	if wild {
		n.rest.visit(visit)
		next[1] = n.one
	}
	for _, child := range next {
		switch {
		case child == nil:
		case more:
			child.match(rest, true, visit)
		default:
			child.visit(visit)
			child.rest.visit(visit)
		}
	}
}

func (n *node[V]) visit(visit func(V)) {
	if n != nil && n.set {
		visit(n.value)
	}
}
