package sql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/format/codec"
	"sluice/internal/message"
	"sluice/internal/value"
)

// A sensor's first value may be "unavailable" or "21.5", and its later ones numbers. Such
// text does not decide the type of a new column: the column is provisional, and becomes a
// number column at its first number, unless it has had other text by then.

const (
	// provisionalComment marks a provisional column on PostgreSQL and MySQL.
	provisionalComment = "Sluice changes this column to numbers when the first one comes"
	// maxProvisionalTexts is the most different texts that are examined. A column with more stays text.
	maxProvisionalTexts = 10000
)

// noReading lists, in lower case, what devices send in place of a number that they lack.
func noReading() []string {
	return []string{"", "-", "--", "---", "n/a", "na", "nan", "none", "null", "unavailable", "unknown"}
}

func isNoReading(text string) bool { return slices.Contains(noReading(), strings.ToLower(text)) }

// plainNumber reads text that every database reads as the same number.
func plainNumber(text string) (value.Value, bool) {
	n, ok := codec.PlainNumber(text, '.')
	return n, ok && !exceedsDouble(n) && !strings.HasPrefix(text, "−")
}

// fitsNumberColumn reports whether a number column of a created table can take text.
func fitsNumberColumn(text string) bool {
	_, ok := plainNumber(text)
	return ok || isNoReading(text)
}

// isProvisional reports whether the column that is created for f is.
func (c *Config) isProvisional(f value.Field) bool {
	return f.Value.Kind() == value.KindString && fitsNumberColumn(f.Value.Str()) && !containsFold(c.Key, f.Name)
}

// forColumn gives what a created table stores for v, so that text which follows a number has
// the same result as text which came before it. It refuses text that the server would change.
func (t *table) forColumn(c *column, v value.Value) (value.Value, error) {
	if v.Kind() != value.KindString || !c.holdsNumbers() {
		return v, nil
	}
	text, inKey := v.Str(), slices.Contains(t.key, *c)
	switch {
	case !inKey && isNoReading(text):
		return value.Null(), nil
	case c.kind == kindUntyped:
		if n, ok := plainNumber(text); ok && !inKey {
			return n, nil
		}
	case !survivesAsNumber(text, inKey):
		return v, message.Rejection(fmt.Errorf("the number column %q cannot keep the text %s as it is; change the column's type to text, "+
			"or if it is a number, pass it through number() in the trigger's map; then replay", c.name, value.Excerpt(text)))
	}
	return v, nil
}

// survivesAsNumber reports whether text says the same once it is a number, as a code such as 007
// does not. In a key it must also keep its spelling, or 1.10 would replace the row of 1.1.
func survivesAsNumber(text string, inKey bool) bool {
	if !inKey {
		text = strings.TrimPrefix(strings.TrimSpace(text), "-")
	}
	if isInteger(text) {
		return true
	}
	n, ok := codec.PlainNumber(text, '.')
	return ok && (!inKey || string(n.AppendText(nil)) == text)
}

// isInteger reports whether text is one of any length, with no leading zero.
func isInteger(text string) bool {
	digits := strings.TrimPrefix(text, "-")
	return text == "0" || digits != "" && digits[0] != '0' && strings.TrimLeft(digits, "0123456789") == ""
}

// decide makes the provisional column name a number column, or else remembers that it stays text.
func (s *Service) decide(ctx context.Context, name string) error {
	table, quoted := s.db.tableName(), s.db.quote(name)
	texts, err := s.db.selectTexts(ctx,
		fmt.Sprintf("SELECT DISTINCT %s FROM %s WHERE %[1]s IS NOT NULL LIMIT %[3]d", quoted, table, maxProvisionalTexts+1))
	if err != nil {
		return err
	}
	if len(texts) > maxProvisionalTexts || slices.ContainsFunc(texts, func(text string) bool { return !fitsNumberColumn(text) }) {
		s.staysText = append(s.staysText, name)
		return nil
	}
	erase := fmt.Sprintf("UPDATE %s SET %s = NULL WHERE lower(%[2]s) IN ('%[3]s')", table, quoted, strings.Join(noReading(), "', '"))
	err = s.db.define(ctx, append([]string{erase}, s.db.toNumbers(quoted)...)...)
	if err != nil {
		return fmt.Errorf("changing column %q from text to numbers: %w", name, err)
	}
	return nil
}
