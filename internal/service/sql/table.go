package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/value"
)

// column is one that a row may give a value for.
type column struct {
	name string
	// defaulted means that leaving the column out is not the same as null.
	defaulted bool
	// numbered means that the column is the primary key or counts rows, so it stays when a row is replaced.
	numbered bool
	// forbidden means that Sluice's user may not write to the column.
	forbidden bool
	// provisional means that the column holds text only until its first number.
	provisional bool
	dataType
}

// table matches fields to columns. It is read again in each transaction, so a
// change to the table needs no reload.
type table struct {
	columns []column
	// grows means that Sluice created the table, and so adds columns to it.
	grows bool
	// key holds the columns of the config's key.
	key []column
	// otherIndexes means that the table has unique indexes besides that of the key.
	otherIndexes bool

	// exact and folded give a column's place by its name, and by that in lower case.
	exact, folded map[string]int
	// given says which columns the latest row has, and values holds it.
	given  []bool
	values []value.Value
}

func newTable(columns []column, grows bool) *table {
	t := &table{
		columns: columns, grows: grows, exact: map[string]int{}, folded: map[string]int{},
		given: make([]bool, len(columns)), values: make([]value.Value, len(columns)),
	}
	for i, c := range columns {
		t.exact[c.name], t.folded[strings.ToLower(c.name)] = i, i
	}
	return t
}

func (t *table) find(name string) (place int, known bool) {
	place, known = t.exact[name]
	if !known {
		place, known = t.folded[strings.ToLower(name)]
	}
	return place, known
}

// place puts fields in the order of the columns. It gives back those for which
// a table that grows needs a new column, or one of another type.
func (t *table) place(fields []value.Field, name string) (unplaced []value.Field, err error) {
	clear(t.given)
	clear(t.values)
	for i, f := range fields {
		known := i < len(t.columns) && t.columns[i].name == f.Name
		if !known {
			i, known = t.find(f.Name)
		}
		switch {
		case f.Value.IsNull() && (!known || t.columns[i].forbidden):
		case t.grows && (!known || t.columns[i].tooNarrow(f.Value) || t.columns[i].provisional && f.Value.IsNumber()):
			unplaced = append(unplaced, f)
		case !known:
			return nil, message.Rejection(fmt.Errorf(
				"table %s has no column %.80q to write to; add it, or leave the field out in the trigger's map, and replay", name, f.Name))
		case t.columns[i].forbidden:
			return nil, message.Rejection(fmt.Errorf(
				"this user may not write to column %q; grant INSERT on it, or leave the field out in the trigger's map, and replay", f.Name))
		case t.given[i]:
			return nil, message.Rejection(fmt.Errorf("two fields would go to column %q; rename one in the trigger's map", t.columns[i].name))
		case t.grows:
			t.given[i] = true
			if t.values[i], err = t.forColumn(&t.columns[i], f.Value); err != nil {
				return nil, err
			}
		default:
			t.given[i], t.values[i] = true, f.Value
		}
	}
	return unplaced, nil
}

// written adds the places of the columns that the latest row's insert must
// name. Rows differ in these only by their columns that have a default.
func (t *table) written(places []int) []int {
	for i := range t.columns {
		if c := &t.columns[i]; t.given[i] || !c.defaulted && !c.forbidden {
			places = append(places, i)
		}
	}
	return places
}

// replaced lists the columns that change when a row with these columns replaces another.
func (t *table) replaced(written []column) []column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool {
		return c.forbidden || slices.Contains(t.key, c) || c.numbered && !slices.Contains(written, c)
	})
}

// insert adds a row to the table for each call.
func (s *Service) insert(ctx context.Context, calls []message.Call) (bad int, err error) {
	t, err := s.describe(ctx)
	if err != nil {
		return unknown, err
	}
	var prepared, places []int
	var preparedFor *table
	for i := range calls {
		fields, err := s.config.fields(&s.rows, &calls[i])
		if err != nil {
			return i, err
		}
		unplaced := fields
		if t != nil {
			if unplaced, err = t.place(fields, s.config.Table); err != nil {
				return i, err
			}
		}
		if t == nil || len(unplaced) > 0 {
			if err := s.db.flush(ctx); err != nil {
				return unknown, err
			}
			if t, err = s.extend(ctx, t, unplaced); err != nil {
				return i, err
			}
			if _, err = t.place(fields, s.config.Table); err != nil {
				return i, err
			}
		}
		places = t.written(places[:0])
		if len(places) == 0 && len(fields) == 0 {
			return i, errNoFields
		}
		if t != preparedFor || !slices.Equal(places, prepared) {
			preparedFor, prepared = t, append(prepared[:0], places...)
			if err := s.prepare(ctx, t, places); err != nil {
				return unknown, err
			}
		}
		s.values = s.values[:0]
		for _, place := range places {
			s.values = append(s.values, t.values[place])
		}
		if err := s.db.add(ctx, s.values); err != nil {
			return i, err
		}
	}
	return unknown, s.db.flush(ctx)
}

var errNoFields = message.Rejection(errors.New("an empty object makes no row; filter it out with where"))

func (s *Service) prepare(ctx context.Context, t *table, places []int) error {
	if err := s.db.flush(ctx); err != nil {
		return err
	}
	columns := make([]column, len(places))
	for i, place := range places {
		columns[i] = t.columns[place]
	}
	return s.db.prepareInsert(ctx, t, columns)
}

// duplicate is the rejection of a row by a unique index.
func duplicate(err error) error {
	return message.Rejection(fmt.Errorf("%w; if key was changed or removed, drop the index of the former key or use a new table; "+
		"or else set key, or change the trigger's map; then replay", err))
}

// refusal is the rejection of a row by the database.
func refusal(err error) error {
	return message.Rejection(fmt.Errorf("%w; change the trigger's map or the table, and replay", err))
}
