package setting

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Decoder is a type that reads itself from a node, such as one that takes
// either a word or a mapping.
type Decoder interface {
	Decode(n *Node, k *Checker)
}

// Worded is a Decoder that takes a mapping, or one of a few words in its place.
type Worded interface {
	Words() []string
}

// Decode fills the value that target points to from a node, and reports what
// does not fit. Absent keys get their defaults; with a nil node, all do. It
// does not call target's own Decode method, so that method may call it.
func Decode(n *Node, target any, k *Checker) {
	v := reflect.ValueOf(target).Elem()
	switch {
	case n == nil:
		if v.Kind() == reflect.Struct {
			k.decodeStruct(nil, v, Key{}, Pos{})
		}
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[Node]():
		k.decodeStruct(n, v, Key{}, n.Pos)
	default:
		k.decodeShape(n, v, Key{Name: "this value"}, n.Pos)
	}
}

// decode reads the value n of a key whose name stands at pos.
func (k *Checker) decode(n *Node, v reflect.Value, key Key, pos Pos) {
	if d, ok := v.Addr().Interface().(Decoder); ok {
		d.Decode(n, k)
		return
	}
	k.decodeShape(n, v, key, pos)
}

func (k *Checker) decodeShape(n *Node, v reflect.Value, key Key, pos Pos) {
	switch target := v.Addr().Interface().(type) {
	case **Node:
		*target = n
	case *Node:
		*target = *n
	case namedValues:
		v.SetZero()
		if k.isMapping(n, key) {
			for _, f := range n.Fields {
				key.Name = f.Name
				k.decode(f.Value, target.add(f), key, f.Pos)
			}
		}
	default:
		switch v.Kind() {
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			k.decode(n, v.Elem(), key, pos)
		case reflect.Struct:
			k.decodeStruct(n, v, key, pos)
		case reflect.Slice:
			k.decodeList(n, v, key)
		default:
			k.decodeScalar(n, v, key)
		}
	}
}

func (k *Checker) isMapping(n *Node, key Key) bool {
	if n.Kind == Scalar || n.Kind == List {
		k.refuse(n, "%s takes a mapping, not %s; write `key: value` pairs, with a space after each colon",
			cmp.Or(key.Name, "this"), n.Kind)
		return false
	}
	return true
}

func (k *Checker) decodeList(n *Node, v reflect.Value, key Key) {
	items := n.Items
	if n.Kind == Scalar || n.Kind == Mapping {
		items = []*Node{n}
	}
	if !n.Quoted && strings.Contains(n.Text, ",") && v.Type().Elem().Kind() == reflect.String {
		k.refuse(n, "%s takes a list, and a comma alone does not make one; write [a, b], or put a single item in quotes", key.Name)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		k.decode(item, v.Index(i), key, item.Pos)
	}
}

// decodeStruct takes a nil node for a mapping that is absent, and so cannot
// lack a required key.
func (k *Checker) decodeStruct(n *Node, v reflect.Value, key Key, pos Pos) {
	keys, places := k.layout(v.Type())
	if n != nil && (!k.isMapping(n, key) || n.broken && n.Kind != Mapping) {
		n, pos = nil, n.Pos
	}
	for _, index := range places {
		v.FieldByIndex(index).Set(reflect.ValueOf(Place{node: n, pos: pos}))
	}
	for _, key := range keys {
		field := v.FieldByIndex(key.index)
		switch {
		case key.Default != "":
			k.decode(defaultNode(key.Default), field, key, pos)
		case field.Kind() == reflect.Struct && field.Type() != reflect.TypeFor[Node]():
			k.decodeStruct(nil, field, key, pos)
		}
	}
	if n == nil {
		return
	}
	misspelt := k.decodeFields(n, v, keys)
	for _, key := range keys {
		if key.credential != nil && !n.broken && !slices.Contains(misspelt, key.Name) {
			k.checkCredential(n, v, *key.credential, pos)
		}
		value := n.Get(key.Name)
		if !key.Required || n.broken || slices.Contains(misspelt, key.Name) {
			continue
		}
		if value == nil {
			k.Errorf(pos, "%s is missing; add it", key.Name)
		} else if isEmpty(value) && key.Type.Kind() != reflect.Pointer {
			k.refuse(value, "%s is empty; give it a value", key.Name)
		}
	}
}

// decodeFields returns the keys that it suggested in place of unknown ones.
func (k *Checker) decodeFields(n *Node, v reflect.Value, keys []Key) (misspelt []string) {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Name
	}
	for _, f := range n.Fields {
		i := slices.Index(names, f.Name)
		switch {
		case i >= 0:
			k.decode(f.Value, v.FieldByIndex(keys[i].index), keys[i], f.Pos)
		case len(k.errors) <= maxProblems:
			misspelt = append(misspelt, Near(f.Name, names))
			k.Errorf(f.Pos, "unknown key %q; %s", ShownKey(f.Name), Suggest(f.Name, names, "remove it"))
		}
	}
	return misspelt
}

func isEmpty(n *Node) bool {
	return n.Kind == Null || n.Kind == Scalar && n.Text == "" || n.Kind == List && len(n.Items) == 0
}

// defaultNode reads a default tag: a scalar, or a list as in "[a, b]".
func defaultNode(text string) *Node {
	if text[0] == '[' {
		if n := Parse("", []byte(text), NewChecker("")); n != nil {
			return n
		}
	}
	return &Node{Kind: Scalar, Text: text}
}
