package csv

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Mark is the byte order mark, or empty if the dialect has none.
func (d *Dialect) Mark() string {
	if d.BOM {
		return "\ufeff"
	}
	return ""
}

// AppendHeader is AppendRow for the columns' names.
func (d *Dialect) AppendHeader(dst []byte, names []string, guard bool) []byte {
	cells := make([]value.Value, len(names))
	for i, name := range names {
		cells[i] = value.String(name)
	}
	return d.AppendRow(dst, cells, guard)
}

// AppendRow adds one row with no line end. With guard, text that a spreadsheet
// would run gets an apostrophe before it. encoding/csv has no such guard, and
// leaves a semicolon unquoted.
func (d *Dialect) AppendRow(dst []byte, cells []value.Value, guard bool) []byte {
	line := len(dst)
	for i, v := range cells {
		if i > 0 {
			dst = append(dst, d.Separator...)
		}
		start := len(dst)
		switch kind := v.Kind(); {
		case kind == value.KindNull:
			continue
		case kind == value.KindBytes && (!utf8.Valid(v.Bytes()) || bytes.IndexByte(v.Bytes(), 0) >= 0):
			dst = append(dst, bytes.Trim(v.AppendJSON(nil), `"`)...)
		default:
			dst = v.AppendText(dst)
		}
		quote := false
		if v.IsNumber() {
			if point := bytes.IndexByte(dst[start:], '.'); point >= 0 {
				dst[start+point] = d.Decimal[0]
			}
		} else {
			if guard && isFormula(value.Bytes(dst[start:]).Str()) {
				dst = slices.Insert(dst, start, '\'')
			}
			// A spreadsheet may split at any of these, whichever the separator is.
			text := dst[start:]
			quote = bytes.ContainsAny(text, "\"\r\n,;\t") || len(bytes.TrimSpace(text)) < len(text)
		}
		if text := dst[start:]; quote || bytes.Contains(text, []byte(d.Separator)) {
			text = bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))
			dst = append(append(append(dst[:start], '"'), text...), '"')
		}
	}
	if len(dst) == line {
		return append(dst, `""`...) // readers skip an empty line
	}
	return dst
}

// isFormula reports whether a spreadsheet might run text, past any apostrophes. A
// signed number is safe, with either decimal mark.
func isFormula(text string) bool {
	text = strings.TrimLeft(text, " '")
	if text == "" {
		return false
	}
	switch text[0] {
	case '=', '@', '\t', '\r', '\n':
		return true
	case '+', '-':
		const digits = "0123456789"
		rest := strings.TrimLeft(text[1:], digits+"., ")
		if len(rest) > 1 && len(rest) < len(text)-1 && rest[0]|0x20 == 'e' {
			rest = strings.TrimLeft(strings.TrimLeft(rest[1:], "+-"), digits)
		}
		return rest != ""
	}
	return false
}

// Unguarded takes off the apostrophe that AppendRow put before a formula.
func Unguarded(text string) string {
	if plain, guarded := strings.CutPrefix(text, "'"); guarded && isFormula(plain) {
		return plain
	}
	return text
}

type encoder struct {
	*Format
	cells []value.Value
}

// Append writes a row for each item of a list, or one for any other value. A row
// is an object, a list of cells in the order of columns, or one cell named value.
func (e *encoder) Append(dst []byte, v value.Value) ([]byte, error) {
	names := e.Columns
	if len(names) == 0 {
		names = columnsOf(v)
	}
	dst = append(dst, e.Mark()...)
	if len(names) > 0 && (e.Header == nil || *e.Header) {
		dst = append(e.AppendHeader(dst, names, e.Guard), '\n')
	}
	start := len(dst)
	for row := range codec.Lines(v) {
		e.cells = e.cells[:0]
		if row.Kind() == value.KindList {
			e.cells = append(e.cells, row.Items()...)
		} else {
			e.pick(row, names)
		}
		switch {
		case len(e.cells) == 0:
			return dst, errors.New("an empty object or list makes no row; filter it out with where, or list the fields in columns")
		case len(names) > 0 && len(e.cells) > len(names):
			return dst, errors.New("a row has more cells than there are columns; map it to an object, or add to columns")
		case len(dst)-start > codec.MaxEncoded:
			return dst, codec.ErrTooLarge
		}
		dst = append(e.AppendRow(dst, e.cells, e.Guard), '\n')
		clear(e.cells)
	}
	return dst, nil
}

func (e *encoder) pick(row value.Value, names []string) {
	for _, name := range names {
		cell, _ := row.Get(name)
		if row.Kind() != value.KindObject && (name == "value" || len(names) == 1) {
			cell = row
		}
		e.cells = append(e.cells, cell)
	}
}

// columnsOf lists the fields of all rows, in the order in which they first appear.
func columnsOf(v value.Value) (names []string) {
	seen := map[string]bool{}
	add := func(name string) {
		if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	for row := range codec.Lines(v) {
		if row.Kind() < value.KindList {
			add("value")
		}
		for _, f := range row.Fields() {
			add(f.Name)
		}
	}
	return names
}
