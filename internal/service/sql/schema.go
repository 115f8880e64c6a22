package sql

import (
	"context"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/internal/message"
	"sluice/internal/value"
)

const (
	// maxName is the length beyond which PostgreSQL silently cuts a name.
	maxName = 63
	// maxColumns is the most that a created table gets.
	maxColumns = 1000
	// growing is the comment by which Sluice knows a table that it created.
	growing = "Sluice adds columns to this table"
)

// dialect is how a database spells the statements that define a table.
type dialect interface {
	quote(name string) string
	// tableName is the quoted name of the config's table.
	tableName() string
	// columnType is the type of a new column whose first value is f's. known is
	// false if the column must wait for a value that is not null.
	columnType(f value.Field) (name string, known bool)
	// markProvisional gives the statements that mark a new column, if its type has not.
	markProvisional(quoted string) []string
	// toNumbers gives the statements that make a provisional column a number column.
	toNumbers(quoted string) []string
	// createTable gives the statements that create the table with the comment growing.
	createTable(definitions []string) []string
}

// extend gives the table columns for fields, or creates it from them if t is nil.
// Where the database allows, the change is rolled back if the row is then refused.
func (s *Service) extend(ctx context.Context, t *table, fields []value.Field) (*table, error) {
	if err := checkColumns(t, fields); err != nil {
		return nil, err
	}
	var definitions, statements, marks []string
	for _, f := range fields {
		name, known := s.db.columnType(f)
		definition, alter := strings.TrimSpace(s.db.quote(f.Name)+" "+name), "ALTER TABLE "+s.db.tableName()
		if !known {
			continue
		}
		if s.config.isProvisional(f) {
			marks = append(marks, s.db.markProvisional(s.db.quote(f.Name))...)
		}
		if t == nil {
			definitions = append(definitions, definition)
			continue
		}
		switch place, exists := t.find(f.Name); {
		case !exists:
			statements = append(statements, alter+" ADD COLUMN "+definition)
		case !t.columns[place].provisional:
			statements = append(statements, alter+" MODIFY "+s.db.quote(t.columns[place].name)+" "+widestMySQLNumber)
		default:
			if err := s.decide(ctx, t.columns[place].name); err != nil {
				return nil, err
			}
		}
	}
	if t == nil {
		if len(s.config.Key) > 0 {
			definitions = append(definitions, "PRIMARY KEY ("+join(s.config.keyNames(fields), s.db.quote)+")")
		}
		statements = s.db.createTable(definitions)
	}
	if err := s.db.define(ctx, append(statements, marks...)...); err != nil {
		return nil, err
	}
	t, err := s.describe(ctx)
	if t == nil && err == nil {
		err = fmt.Errorf("table %s cannot be found after it was created; check its name", s.config.Table)
	}
	return t, err
}

// keyNames spells the key as fields do.
func (c *Config) keyNames(fields []value.Field) (names []string) {
	for _, name := range c.Key {
		for _, f := range fields {
			if strings.EqualFold(f.Name, name) {
				names = append(names, f.Name)
			}
		}
	}
	return names
}

// checkColumns refuses fields that cannot become columns of t, which may be nil.
func checkColumns(t *table, fields []value.Field) error {
	total := len(fields)
	if t != nil {
		total += len(t.columns)
	}
	if len(fields) == 0 {
		return errNoFields
	}
	if total > maxColumns {
		return message.Rejection(fmt.Errorf(
			"%d fields are more than the %d columns of a table that Sluice creates; choose some in the trigger's map", total, maxColumns))
	}
	seen := map[string]bool{}
	for _, f := range fields {
		folded := strings.ToLower(f.Name)
		if !validName(f.Name) || seen[folded] {
			return message.Rejection(fmt.Errorf("%.80q cannot be a column's name, which has 1 to %d bytes "+
				"and differs from the others in more than case; rename it in the trigger's map", f.Name, maxName))
		}
		seen[folded] = true
	}
	return nil
}

func validName(name string) bool {
	return name != "" && len(name) <= maxName && utf8.ValidString(name) && strings.IndexByte(name, 0) < 0
}

// isTime reports whether v is text in RFC 3339, which is how a call holds a time.
func isTime(v value.Value) bool {
	_, err := time.Parse(time.RFC3339, v.Str())
	return err == nil
}

// doubleQuote makes a name an identifier of standard SQL, whatever it holds.
func doubleQuote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// qualified quotes the parts of the config's table name.
func qualified(d dialect, c *Config) string {
	parts := c.tableName()
	for i := range parts {
		parts[i] = d.quote(parts[i])
	}
	return strings.Join(parts, ".")
}

// join puts commas between what text gives for each item.
func join[T any](items []T, text func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	return strings.Join(parts, ", ")
}

func columnList(d dialect, columns []column) string {
	return "(" + join(columns, func(c column) string { return d.quote(c.name) }) + ")"
}
