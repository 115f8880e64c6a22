package config

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// The sections whose elements keep their stored data when they are renamed.
const (
	Connections = "connections"
	Services    = "services"
	Triggers    = "triggers"
)

// Renamable lists those sections. An element mostly refers to the ones before its own.
func Renamable() []string { return []string{Connections, Services, Triggers} }

// Renamer gives what is to stand in place of a reference to an element.
type Renamer func(section, name string) string

// Definition is an element as it is written.
type Definition struct {
	Name string
	// Was is its `was`, or empty.
	Was  string
	node *setting.Node
}

// Definitions lists the elements of a section, with the embedded broker as a connection.
func (c *Config) Definitions(section string) []Definition {
	var all []Definition
	if section == Connections && c.Broker != nil {
		all = append(all, Definition{Name: Local})
	}
	if elements := c.Place.Node().Get(section); elements != nil {
		for _, f := range elements.Fields {
			d := Definition{Name: f.Name, node: f.Value}
			if was := f.Value.Get("was"); was != nil && was.Kind == setting.Scalar {
				d.Was = was.Text
			}
			all = append(all, d)
		}
	}
	return all
}

// Digest is equal for two elements that are written alike once rename has replaced
// the names that they refer to. It does not depend on the values of variables.
func (d Definition) Digest(rename Renamer) string {
	n := without(renamed(d.node, rename), "was")
	slices.SortFunc(n.Fields, func(a, b setting.Field) int { return strings.Compare(a.Name, b.Name) })
	sum := sha256.Sum256([]byte(strings.ReplaceAll(n.Stored(), `,"q":true`, ""))) // Quoting a value is no edit.
	return hex.EncodeToString(sum[:8])
}

// references has the keys of triggers and services that name other elements, by their paths.
var references = sync.OnceValue(func() map[string]string {
	sections := setting.References(reflect.TypeFor[trigger.Config]())
	maps.Copy(sections, setting.References(reflect.TypeFor[Service]()))
	return sections
})

// renamed gives a copy of an element in which rename has replaced each reference.
func renamed(element *setting.Node, rename Renamer) *setting.Node {
	return element.Rewrite(func(keys []string, text string) string {
		switch section := references()[strings.Join(keys, ".")]; section {
		case Services, Connections:
			return rename(section, text)
		case "events":
			if parts := strings.SplitN(text, ".", 3); len(parts) == 3 && slices.Contains(Renamable(), parts[0]) {
				return parts[0] + "." + rename(parts[0], parts[1]) + "." + parts[2]
			}
		}
		return text
	})
}

// without gives a copy of a mapping that lacks some keys. The mapping may be nil.
func without(mapping *setting.Node, keys ...string) *setting.Node {
	rest := &setting.Node{Kind: setting.Mapping}
	if mapping != nil {
		rest.Pos = mapping.Pos
		rest.Fields = slices.DeleteFunc(slices.Clone(mapping.Fields), func(f setting.Field) bool {
			return slices.Contains(keys, f.Name)
		})
	}
	return rest
}

// elementName matches what may name an element.
var elementName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

func (c *Config) checkRenames(k *setting.Checker) {
	for _, section := range Renamable() {
		successors := map[string]string{}
		for _, d := range c.Definitions(section) {
			if d.Was == "" {
				continue
			}
			switch pos := d.node.Get("was").Pos; {
			case !elementName.MatchString(d.Was):
				k.Errorf(pos, "was must be the earlier name of %s: letters, digits and _, starting with a letter", d.Name)
			case d.Was == d.Name:
				k.Errorf(pos, "%s has this name now; give its earlier name, or remove was", d.Name)
			case section == Connections && d.Was == Local && c.Broker != nil:
				k.Errorf(pos, "local is the embedded broker, which cannot be renamed; remove was")
			case successors[d.Was] != "":
				k.Errorf(pos, "%s has was: %s too, and only one can take over; remove was from the other", successors[d.Was], d.Was)
			}
			successors[d.Was] = d.Name
		}
	}
}
