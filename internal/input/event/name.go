// Package event owns what can happen to an element: the names of events, the
// bus that tells listeners of them, and the feed that journals them for
// triggers.
package event

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/setting"
)

// Kind is the first part of an event's name: the section that its element is in.
type Kind string

// The kinds of element that have events.
const (
	Points      Kind = "points"
	Topics      Kind = "topics"
	Pipelines   Kind = "pipelines"
	Connections Kind = "connections"
	Triggers    Kind = "triggers"
	Services    Kind = "services"
	Devices     Kind = "devices"
)

// What can happen: the last part of an event's name.
const (
	Changed      = "changed"
	StateChanged = "state.changed"
	Published    = "published"
	Connected    = "connected"
	Disconnected = "disconnected"
	Online       = "online"
	Offline      = "offline"
	Replied      = "replied"
	Dead         = "dead"

	ValueChanged      = "value.changed"
	QualityChanged    = "quality.changed"
	ErrorChanged      = "error.changed"
	UpdateTimeChanged = "update_time.changed"
	ChangeTimeChanged = "change_time.changed"
)

// Any stands in place of a name for every element of a kind.
const Any = "*"

// Element names one element among those of all kinds.
type Element struct {
	Kind Kind
	Name string
}

func (e Element) String() string { return string(e.Kind) + "." + e.Name }

// Event names one of the element's events.
func (e Element) Event(what string) Name { return Name{Element: e, What: what} }

// Declared reports whether the config has the element, and if not tells k.
// Devices live in the store, so any name passes.
func (e Element) Declared(k *setting.Checker, pos setting.Pos) bool {
	return e.Kind == Devices || k.Refer(e.Kind.singular(), e.Name, pos)
}

// Name names an event, as in points.boiler_temp.changed.
type Name struct {
	Element Element
	// What is the rest of the name. For a device's module it starts with the
	// module, as in m1.changed.
	What string
}

func (n Name) String() string { return n.Element.String() + "." + n.What }

// Covers reports whether a listener to n hears the event other.
func (n Name) Covers(other Name) bool {
	return n == other || n.Element == Element{other.Element.Kind, Any} && n.What == other.What
}

// Hears reports whether a trigger with this `on` takes the event named topic.
func Hears(on []string, topic string) bool {
	fired, err := Parse(topic)
	return err == nil && slices.ContainsFunc(on, func(text string) bool {
		name, _ := Parse(text) // the trigger's check reports one that is wrong
		return name.Covers(fired)
	})
}

// Expand gives a name for each element of the config that a * stands for. Devices
// are not in the config, so theirs stays.
func (n Name) Expand(k *setting.Checker) []Name {
	if n.Element.Name != Any || n.Element.Kind == Devices {
		return []Name{n}
	}
	var names []Name
	for _, element := range k.Names(n.Element.Kind.singular()) {
		names = append(names, Element{n.Element.Kind, element}.Event(n.What))
	}
	return names
}

func (k Kind) singular() string { return strings.TrimSuffix(string(k), "s") }

// events lists what can happen to an element of this kind.
func (k Kind) events() []string {
	switch k {
	case Points:
		return []string{Changed, ValueChanged, QualityChanged, ErrorChanged, UpdateTimeChanged, ChangeTimeChanged, StateChanged}
	case Topics:
		return []string{Published, StateChanged}
	case Connections:
		return []string{Connected, Disconnected, StateChanged}
	case Devices:
		return []string{Online, Offline, StateChanged}
	case Triggers:
		return []string{Dead, StateChanged}
	case Services:
		return []string{Replied, StateChanged}
	case Pipelines:
		return []string{StateChanged}
	}
	return nil
}

// Parse reads an event's name, without asking whether its element exists.
func Parse(text string) (Name, error) {
	parts := strings.SplitN(strings.TrimSpace(text), ".", 3)
	if len(parts) < 3 || parts[1] == "" {
		return Name{}, fmt.Errorf("%q is not an event; write KIND.NAME.EVENT, as in points.boiler_temp.changed", text)
	}
	name := Element{Kind(parts[0]), parts[1]}.Event(parts[2])
	what, known := name.What, name.Element.Kind.events()
	if known == nil {
		return Name{}, fmt.Errorf("%q is not an event; it must start with points, topics, pipelines, connections, triggers, services or devices", text)
	}
	if _, rest, ok := strings.Cut(what, "."); ok && name.OfModule() {
		what, known = rest, Points.events()
	}
	if !slices.Contains(known, what) {
		return Name{}, fmt.Errorf("%s has no event %q; %s", name.Element, what, setting.Suggest(what, known, ""))
	}
	return name, nil
}

// OfModule reports whether a device's reading fires the event.
func (n Name) OfModule() bool {
	module, _, _ := strings.Cut(n.What, ".")
	return n.Element.Kind == Devices && isModule(module)
}

func isModule(word string) bool {
	number, ok := strings.CutPrefix(word, "m")
	return ok && number != "" && strings.Trim(number, "0123456789") == ""
}

// Check reads one item of an `on` list, and tells k what is wrong with it.
func Check(k *setting.Checker, text string, pos setting.Pos) (Name, bool) {
	name, err := Parse(text)
	if err != nil {
		k.Errorf(pos, "%v", err)
		return Name{}, false
	}
	return name, name.Element.Name == Any || name.Element.Declared(k, pos)
}
