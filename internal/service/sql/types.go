package sql

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"sluice/internal/format/codec"
	"sluice/internal/message"
	"sluice/internal/value"
)

// kind groups the types of columns by how a value is written for them.
type kind uint8

const (
	kindPlain kind = iota
	kindInteger
	kindNumber
	kindBytes
	kindJSON
	kindTimestamp
	kindDate
	kindClock
	// PostgreSQL alone has these.
	kindArray
	kindInterval
	kindTimeRange
	kindHstore
	// MySQL alone has these. Sluice creates them, and widens them when it must.
	kindDouble
	kindWideInteger
	// kindUntyped is SQLite's column with no type, which Sluice creates for numbers.
	kindUntyped
)

// dataType is that of a column or a parameter.
type dataType struct {
	kind kind
	// element and delimiter describe an array.
	element   *dataType
	delimiter byte
}

// holdsNumbers reports whether the type is one that Sluice creates for numbers.
func (t dataType) holdsNumbers() bool {
	return t.kind == kindNumber || t.kind == kindDouble || t.kind == kindWideInteger || t.kind == kindUntyped
}

// tooNarrow reports whether a column of this type would lose digits of v.
func (t dataType) tooNarrow(v value.Value) bool {
	if v.Kind() == value.KindString && (t.kind == kindDouble || t.kind == kindWideInteger) {
		text := strings.TrimSpace(v.Str())
		n, plain := codec.PlainNumber(text, '.')
		if !plain {
			return isInteger(text) // of more than 64 bits
		}
		v = n
	}
	return t.kind == kindDouble && exceedsDouble(v) || t.kind == kindWideInteger && v.Whole().Kind() == value.KindFloat
}

// exceedsDouble reports whether v is an integer of more than 53 bits.
func exceedsDouble(v value.Value) bool {
	return v.Kind() == value.KindUint || v.Kind() == value.KindInt && (v.Int() > 1<<53 || v.Int() < -1<<53)
}

// readTime reads v by Sluice's rules. A server would use its own zone for a time that
// has none, and its own order for the day and the month.
func readTime(v value.Value, k kind) (time.Time, error) {
	if k == kindDate && v.Kind() == value.KindInt {
		v = value.String(strconv.FormatInt(v.Int(), 10)) // such as 20260211
	}
	t, err := value.ToTime(v)
	if err == nil && t.Year() == 0 && k != kindClock {
		err = fmt.Errorf("%s has no date", v)
	}
	if k == kindDate {
		return t, err // the day as it is written
	}
	return t.UTC(), err
}

// unfit is the rejection of a value that Sluice cannot write to the column or parameter name.
func unfit(name string, err error) error {
	return message.Rejection(fmt.Errorf("the value for %q: %w; change the trigger's map, and replay", name, err))
}
