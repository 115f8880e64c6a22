package setting

import (
	"reflect"
	"slices"
	"strings"
)

// Key describes one key of a config struct, as its tags define it.
type Key struct {
	Name     string
	Type     reflect.Type
	Doc      string
	Default  string
	Required bool
	Choices  []string
	Min, Max string
	// Names is the section of the elements that the value names, if it names any.
	Names string

	index []int
	// credential is set on the first of the two keys of a Credential, and describes its field.
	credential *Key
}

// Keys lists the keys of a struct type, those of inlined structs among them.
func Keys(t reflect.Type) []Key {
	keys, _ := layout(t, nil)
	return keys
}

// References gives the Names of each key that has one, at any depth under the struct type t.
// A key's path is the keys that lead to it, joined by dots. A list adds nothing to a path.
func References(t reflect.Type) map[string]string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	sections := map[string]string{}
	for _, key := range Keys(t) {
		if key.Names != "" {
			sections[key.Name] = key.Names
		}
		for path, section := range References(key.Type) {
			sections[key.Name+"."+path] = section
		}
	}
	return sections
}

// layout also returns the index of each Place.
func layout(t reflect.Type, parent []int) (keys []Key, places [][]int) {
	for f := range t.Fields() {
		index := slices.Concat(parent, f.Index)
		name := f.Tag.Get("yaml")
		switch {
		case !f.IsExported():
		case f.Type == reflect.TypeFor[Place]():
			places = append(places, index)
		case name == ",inline":
			innerKeys, innerPlaces := layout(f.Type, index)
			keys, places = append(keys, innerKeys...), append(places, innerPlaces...)
		case name != "" && name != "-":
			key := Key{
				Name: name, Type: f.Type, index: index,
				Doc: f.Tag.Get("doc"), Default: f.Tag.Get("default"), Required: f.Tag.Get("required") == "true",
				Choices: strings.FieldsFunc(f.Tag.Get("choice"), func(r rune) bool { return r == ',' }),
				Min:     f.Tag.Get("min"), Max: f.Tag.Get("max"), Names: f.Tag.Get("names"),
			}
			if f.Type == reflect.TypeFor[Credential]() {
				keys = append(keys, credentialKeys(key)...)
			} else {
				keys = append(keys, key)
			}
		}
	}
	return keys, places
}

type shape struct {
	keys   []Key
	places [][]int
}

// layout reads a type's tags once, however many elements of it a config has.
func (k *Checker) layout(t reflect.Type) ([]Key, [][]int) {
	s, known := k.shapes[t]
	if !known {
		s.keys, s.places = layout(t, nil)
		k.shapes[t] = s
	}
	return s.keys, s.places
}
