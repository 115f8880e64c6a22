package point

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Why a point cannot be set.
var (
	ErrUnknown  = errors.New("there is no such point")
	ErrReadOnly = errors.New("it cannot be set")
	ErrNull     = errors.New("null is no value")
	ErrInvalid  = errors.New("the value is refused")
)

// Assignment is a new value for a point.
type Assignment struct {
	Name  string
	Value value.Value
	// Setter is the stream of the trigger that sets it, or empty.
	Setter string
	// Cause is inherited by the events of the set. All values of one step have the same.
	Cause message.Cause
}

// Constraints say which values a point may be set to.
type Constraints struct {
	Type string  `yaml:"type" choice:"number,integer,bool,string" doc:"A set of another type is refused. Without it, a person's set must keep the type that the point has."`
	Min  float64 `yaml:"min" doc:"A set below this is refused."`
	Max  float64 `yaml:"max" doc:"A set above this is refused."`

	// lowest and highest are null if there is no limit.
	lowest, highest value.Value
}

func (c *Constraints) check(k *setting.Checker, place setting.Place) {
	// The text keeps the digits of a 64-bit integer, which a float64 would lose.
	limit := func(key string, rounded float64) value.Value {
		if !place.Has(key) {
			return value.Null()
		}
		c.Type = cmp.Or(c.Type, "number")
		if c.Type != "number" && c.Type != "integer" {
			k.Errorf(place.At(key), "%s only applies to numbers, and this point is a %s; remove it", key, c.Type)
		}
		if exact, err := value.ParseNumber(place.Node().Get(key).Text, false); err == nil && exact.IsNumber() {
			return exact
		}
		return value.Float(rounded)
	}
	c.lowest, c.highest = limit("min", c.Min), limit("max", c.Max)
	if place.Has("min") && place.Has("max") && c.Min > c.Max {
		k.Errorf(place.At("min"), "min is above max, so no value would fit; swap them")
	}
}

// refusal says what to give in place of v, or is empty if v fits.
func (c *Constraints) refusal(v value.Value) string {
	whole := c.Type == "integer" && v.IsNumber() && v.Float() == math.Trunc(v.Float())
	if c.Type != "" && c.Type != typeOf(v) && !whole || c.Type == "number" && math.IsInf(v.Float(), 0) {
		return "give " + example(c.Type)
	}
	if !c.lowest.IsNull() {
		if order, err := value.Compare(v, c.lowest); err != nil || order < 0 {
			return fmt.Sprintf("give at least %s, its min", c.lowest)
		}
	}
	if !c.highest.IsNull() {
		if order, err := value.Compare(v, c.highest); err != nil || order > 0 {
			return fmt.Sprintf("give at most %s, its max", c.highest)
		}
	}
	return ""
}

func typeOf(v value.Value) string {
	switch kind := v.Kind(); {
	case kind.IsNumber():
		return "number"
	case kind == value.KindBool:
		return "bool"
	case kind == value.KindList:
		return "list"
	case kind == value.KindObject:
		return "object"
	}
	return "string" // which is also how a person gives bytes or a time
}

func example(typ string) string {
	return map[string]string{
		"number": "a number, such as 21.5", "integer": "a whole number", "bool": "true or false",
		"string": `text, in quotes if it looks like a number: "7"`, "list": "a JSON list", "object": "a JSON object",
	}[typ]
}

func invalid(a Assignment, remedy string) error {
	const longest = 40
	shown := fmt.Sprintf("%.*s", longest, a.Value.AppendJSON(nil))
	return fmt.Errorf("point %s: %w: %s; %s", a.Name, ErrInvalid, shown, remedy)
}

// CheckAssignment says why the point with config c, which may be nil, refuses a.
// With asServer, a stands in for what a server would give, as in a test.
func CheckAssignment(c *Config, a Assignment, asServer bool) error {
	switch {
	case c == nil:
		return unknown(a.Name)
	case c.Compute != nil:
		return fmt.Errorf("point %s is computed, so %w; set its inputs", a.Name, ErrReadOnly)
	case c.Polled() && !asServer && !c.Writable:
		return fmt.Errorf("point %s is read from a server, so %w; %s", a.Name, ErrReadOnly, c.HowToSet())
	case a.Value.IsNull():
		return fmt.Errorf("point %s: %w; give a number, text, true, false or JSON", a.Name, ErrNull)
	case c.Polled() && asServer:
		return nil
	}
	if remedy := c.refusal(a.Value); remedy != "" {
		return invalid(a, remedy)
	}
	if c.Writable {
		if err := c.binding.Fits(a.Value); err != nil {
			return fmt.Errorf("point %s: %w: %w", a.Name, ErrInvalid, err)
		}
	}
	return nil
}

// HowToSet is the remedy for a set of a point that has a source and is not writable.
func (c *Config) HowToSet() string {
	if c.binding.Fits != nil {
		return "give it writable: true if Sluice may write to the equipment"
	}
	return "set a point that has no source"
}

// CheckManual is CheckAssignment for a person's set, which must also keep the type of the
// present value. A point with a unit and no value yet is taken to be a number. The
// result says whether the set is a write.
func (t *Table) CheckManual(a Assignment) (writable bool, err error) {
	p, err := t.target(a, false)
	if err != nil {
		return false, err
	}
	typ := ""
	if present := p.reading.Load().Value; !present.IsNull() {
		typ = typeOf(present)
	} else if p.config.Unit != "" {
		typ = "number"
	}
	if p.config.Type == "" && typ != "" && typ != typeOf(a.Value) {
		return false, invalid(a, "give "+example(typ)+", or change the point's type in the config")
	}
	return p.config.Writable, nil
}

func (t *Table) target(a Assignment, asServer bool) (*Point, error) {
	p := t.find(a.Name)
	if p == nil {
		return nil, unknown(a.Name)
	}
	return p, CheckAssignment(p.config, a, asServer)
}

func unknown(name string) error {
	const longest = 100
	return fmt.Errorf("point %.*q: %w; add it to the points in the config", longest, name, ErrUnknown)
}

// Origin says where the values of Table.Set come from.
type Origin int

const (
	// FromOutside is a person or a service. A writable point refuses it, and needs a Write.
	FromOutside Origin = iota
	// FromSimulatedService is FromOutside in a test, where every write is confirmed.
	FromSimulatedService
	// FromSimulatedServer stands in for the servers in a test.
	FromSimulatedServer
)

// Set gives points new values, all of them or none, and adds their readings to dst.
func (t *Table) Set(dst []*Reading, values []Assignment, origin Origin) ([]*Reading, error) {
	start := len(dst)
	for _, a := range values {
		p, err := t.target(a, origin == FromSimulatedServer)
		if err == nil && p.config.Writable && origin == FromOutside {
			err = errReloaded(a.Name)
		}
		if err != nil {
			return dst[:start], err
		}
		dst = append(dst, p.reading.Load())
	}
	for i, a := range values {
		dst[start+i] = dst[start+i].point.refreshAt(0, a.Setter, a.Value.Clone(), Good, "")
	}
	return dst, nil
}

func errReloaded(name string) error {
	return fmt.Errorf("a reload has changed whether point %s is writable, so %w by this call; set it again", name, ErrReadOnly)
}

// MayName takes a template to give any name that starts and ends as it does.
func MayName(template, name string) bool {
	start, _, _ := strings.Cut(template, "{{")
	end := template[max(strings.LastIndex(template, "}}"), 0):]
	return strings.HasPrefix(name, start) && strings.HasSuffix(name, strings.TrimPrefix(end, "}}"))
}
