package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/trigger/table"
	"sluice/internal/value"
)

// Given is what an evaluation starts with, besides its message.
type Given struct {
	// Pins is by the name of a chain's step, State by that of a variable, and so on.
	Pins, State, Points, Rows map[string]value.Value
}

// ParseGiven reads lists of NAME=VALUE. A value is JSON, or else text.
func ParseGiven(pins, state, points, rows []string) (g Given, err error) {
	for _, list := range []struct {
		what, name string
		written    []string
		into       *map[string]value.Value
	}{{"pin", "STEP", pins, &g.Pins}, {"variable", "NAME", state, &g.State}, {"point", "NAME", points, &g.Points}, {"table", "NAME", rows, &g.Rows}} {
		*list.into = map[string]value.Value{}
		for _, item := range list.written {
			name, text, ok := strings.Cut(item, "=")
			if !ok {
				return g, fmt.Errorf("the %s %q has no value; write %s=VALUE", list.what, item, list.name)
			}
			v, err := value.ParseJSON([]byte(text))
			if err != nil || text == "" {
				v = value.String(text)
			}
			(*list.into)[strings.TrimSpace(name)] = v
		}
	}
	return g, nil
}

// fieldsOf lists values in the order of their names.
func fieldsOf(values map[string]value.Value) (fields []value.Field) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fields = append(fields, value.Field{Name: name, Value: values[name]})
	}
	return fields
}

// pin fixes a step of a chain in one of the world's triggers or their services.
func (w *world) pin(step string, v value.Value) error {
	if _, found := slices.BinarySearch(w.chainSteps(), step); !found {
		return unknown("step of a chain", step, w.chainSteps())
	}
	w.pins[step] = v
	return nil
}

// giveState sets variables for one key. With a null key they are those of a stage that has
// no `by`, and those with which any new key starts.
func (t *running) giveState(key, variables value.Value) error {
	if key.IsNull() {
		for _, f := range variables.Fields() {
			t.initialState[f.Name] = f.Value
		}
	}
	if key.IsNumber() {
		// A level of a topic is text, but a test's author writes it as a number.
		if err := t.logic.SetVariables(value.String(key.String()), variables); err != nil {
			return err
		}
	}
	return t.logic.SetVariables(key, variables)
}

// giveRows replaces the rows of a table.
func (w *world) giveRows(name string, rows value.Value) error {
	c, ok := w.config.Tables.Get(name)
	if !ok {
		return unknown("table", name, w.config.Tables.Names())
	}
	given, err := table.FromValue(rows, c.Key)
	if err != nil {
		return fmt.Errorf("table %s: %w", name, err)
	}
	w.rows[name] = given
	return nil
}

// Lookup implements expression.Tables, with the rows that were given, or else those of the table's file.
func (w *world) Lookup(name string, key value.Value, field string) (v value.Value, known bool, err error) {
	rows := w.rows[name]
	if rows == nil {
		read := w.files[name]
		if read == nil {
			return v, false, fmt.Errorf("table %s comes from a database, which test and eval do not ask; give it rows with the step rows, or with --rows", name)
		}
		rows, err = read()
		if err != nil {
			return v, false, fmt.Errorf("table %s: %w", name, err)
		}
	}
	v, known = rows.Lookup(key, field)
	return v, known, nil
}
