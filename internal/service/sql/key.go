package sql

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/value"
)

// fields reads call as a row, which must have a value in each column of the key.
func (c *Config) fields(rows *service.Rows, call *message.Call) ([]value.Field, error) {
	fields, err := rows.Fields(call.Value)
	if err != nil {
		return nil, err
	}
	for _, name := range c.Key {
		if !slices.ContainsFunc(fields, func(f value.Field) bool { return strings.EqualFold(f.Name, name) && !f.Value.IsNull() }) {
			return nil, message.Rejection(fmt.Errorf("the row has no value for %q, which is in key; give it one in the trigger's map, and replay", name))
		}
	}
	return fields, nil
}

// describe reads the table, which is nil if it is missing, and makes sure that the key has a unique index.
func (s *Service) describe(ctx context.Context) (*table, error) {
	t, err := s.db.describe(ctx)
	if t == nil || err != nil {
		s.staysText = nil
		return t, err
	}
	for i := range t.columns {
		c := &t.columns[i]
		c.provisional = c.provisional && !slices.Contains(s.staysText, c.name) && !containsFold(s.config.Key, c.name)
	}
	if len(s.config.Key) == 0 {
		return t, nil
	}
	for _, name := range s.config.Key {
		place, known := t.find(name)
		if !known {
			return nil, fmt.Errorf("table %s has no column %q; add it, or change key", s.config.Table, name)
		}
		t.key = append(t.key, t.columns[place])
	}
	indexes, err := s.db.uniqueIndexes(ctx)
	if err != nil {
		return nil, err
	}
	for _, names := range indexes {
		if len(names) == len(t.key) && !slices.ContainsFunc(t.key, func(c column) bool { return !containsFold(names, c.name) }) {
			t.otherIndexes = len(indexes) > 1
			return t, nil
		}
	}
	// An index's name must be unique in its schema, and as short as a table's.
	name := fmt.Sprintf("sluice_key_%08x", crc32.ChecksumIEEE(fmt.Append(nil, s.config.Table, s.config.Key)))
	create := "CREATE UNIQUE INDEX " + name + " ON " + s.db.tableName() + " " + columnList(s.db, t.key)
	if !t.grows {
		return nil, fmt.Errorf("table %s has no unique index on the columns of key; add one, as in: %s", s.config.Table, create)
	}
	t.otherIndexes = len(indexes) > 0
	err = s.db.define(ctx, create)
	if err != nil && message.Sort(err).Severity != message.IsOutage {
		// The rows that are in the table are to blame, and not those that wait.
		cause, _, _ := strings.Cut(err.Error(), "; ") // without the remedy for a refused row
		return nil, fmt.Errorf("table %s cannot get a unique index for key (%s); delete the rows that share a key, or use a new table",
			s.config.Table, cause)
	}
	return t, err
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// onConflict is the end of an INSERT that replaces a row, in SQLite and PostgreSQL.
func onConflict(d dialect, t *table, written []column) string {
	if len(t.key) == 0 {
		return ""
	}
	clause, replaced := " ON CONFLICT "+columnList(d, t.key), t.replaced(written)
	if len(replaced) == 0 {
		return clause + " DO NOTHING"
	}
	return clause + " DO UPDATE SET " + join(replaced, func(c column) string { return d.quote(c.name) + " = excluded." + d.quote(c.name) })
}
