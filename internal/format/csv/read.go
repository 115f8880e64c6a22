package csv

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

type decoder struct {
	*Format
	mark   byte
	tables value.Scratch[table]
	// take, if set, gets each row in place of the list.
	take func(row value.Value) error
}

// table is the reading of one payload, in memory that is reused for the next.
type table struct {
	*decoder
	codec.Builder
	source   strings.Reader
	buffered bufio.Reader
	reader   *csv.Reader
	names    []string
	// unnamed counts the empty cells of columns with no name, which cost time too.
	unnamed int
	// unsure means that nothing states the decimal mark, and that the separator
	// is one which often goes with a decimal comma.
	unsure bool
	// quoted means that the row in hand has a quote.
	quoted bool
}

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	whole, err := codec.Text(in.Payload)
	if err != nil {
		return value.Null(), err
	}
	whole = codec.WithLineFeeds(whole)
	t := d.tables.For(len(whole))
	text, comma, stated := d.preamble(whole)
	if !stated && comma == ',' {
		if err := d.checkCommas(text); err != nil {
			return value.Null(), err
		}
	}
	t.Reset()
	t.decoder, t.names, t.unnamed, t.unsure = d, d.Columns, 0, comma != ',' && d.mark == '.' && !d.Has("decimal")
	t.source.Reset(text)
	t.buffered.Reset(&t.source)
	if t.reader == nil {
		t.reader = csv.NewReader(&t.buffered)
		t.reader.FieldsPerRecord, t.reader.ReuseRecord = -1, true
	}
	t.reader.Comma, t.reader.TrimLeadingSpace = comma, comma > ' '
	if rest, err := t.read(text); err != nil {
		before := whole[:len(whole)-len(strings.TrimLeft(rest, "\r\n"))]
		return value.Null(), fmt.Errorf("line %d of the CSV %w", 1+strings.Count(before, "\n"), err)
	}
	rows := t.List(0)
	return rows, t.checkHeader(rows.Len())
}

// preamble passes over what stands before the table, and finds its separator.
func (d *decoder) preamble(text string) (table string, comma rune, stated bool) {
	comma, stated = d.Comma(), d.Has("separator")
	first, rest, _ := strings.Cut(text, "\n")
	if own, ok := strings.CutPrefix(strings.TrimSuffix(first, "\r"), "sep="); ok && len(own) == 1 {
		text, comma, stated = rest, rune(own[0]), true // Excel's own way to state the separator
	}
	for i := 0; i < d.Skip && text != ""; i++ {
		_, text, _ = strings.Cut(text, "\n")
	}
	header, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if !stated && len(d.Columns) == 0 && !strings.Contains(header, ",") {
		if i := strings.IndexAny(header, ";\t|"); i >= 0 && strings.Count(header[:i], `"`)%2 == 0 {
			comma = rune(header[i])
		}
	}
	return text, comma, stated
}

var errQuote = errors.New("has a quote out of place; check separator, and that a cell with a quote in it " +
	"stands in quotes and has that one twice")

// read takes all rows. With an error, it gives the text from the row that failed.
func (t *table) read(text string) (string, error) {
	for first := true; ; {
		from := t.reader.InputOffset()
		cells, err := t.reader.Read()
		if errors.Is(err, io.EOF) {
			return "", nil
		} else if err != nil {
			return text, errQuote
		}
		size := t.reader.InputOffset() - from
		t.quoted = strings.Contains(text[:size], `"`)
		for i := 0; i < len(cells) && !t.quoted; i++ {
			cells[i] = strings.TrimSpace(cells[i])
		}
		// A lone "" is how a row of one empty cell is written.
		if slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) || len(cells) == 1 && t.quoted {
			if err := t.headerOrRow(cells, first); err != nil {
				return text, err
			}
			first = false
		}
		text = text[size:]
	}
}

func (t *table) headerOrRow(cells []string, first bool) error {
	switch {
	case first && len(t.names) == 0:
		return t.header(cells)
	case first && t.Header != nil && *t.Header:
		if len(t.names) > 1 && !t.quoted {
			return t.checkSeparator(cells)
		}
	case first && t.Header == nil && slices.Equal(cells, t.names): // a header that repeats `columns`
	default:
		return t.row(cells)
	}
	return nil
}

func (t *table) header(cells []string) error {
	// In quotes, a separator is part of the one name.
	if err := t.checkSeparator(cells); err != nil && !t.quoted {
		return err
	}
	t.names = make([]string, 0, len(cells))
	for _, name := range cells {
		name = strings.TrimSpace(name)
		if t.Guard {
			name = Unguarded(name)
		}
		t.names = append(t.names, name)
		if name != "" {
			t.Field(name, value.Int(int64(len(t.names))))
		}
	}
	// An object keeps the last of a repeated name, and finds it without a search through all.
	places := t.Object(0)
	for i, name := range t.names {
		if place, _ := places.Get(name); name != "" && place.Int() != int64(i+1) {
			return fmt.Errorf("names the column %s twice; %s", value.Excerpt(name),
				t.remedy("if it is no header, list the names in columns, or set skip", "rename one, or set skip if it is no header"))
		}
	}
	for _, wanted := range t.Text {
		i := slices.IndexFunc(t.names, func(name string) bool { return strings.EqualFold(name, wanted) })
		if i >= 0 && !slices.Contains(t.names, wanted) {
			return fmt.Errorf("has the column %q, which the config spells %q; write it as the header does", t.names[i], wanted)
		}
	}
	return nil
}

// checkHeader refuses a row of data that was taken for the header, and so would be lost.
func (t *table) checkHeader(rows int) error {
	if len(t.Columns) > 0 || t.Header != nil || t.take != nil {
		return nil
	}
	const remedy = "list the names in columns, or set header: true"
	if rows == 0 && len(t.names) > 0 {
		return errors.New("the CSV has only one row, which may be data and no header; " + remedy)
	}
	for _, name := range t.names {
		if _, ok := codec.PlainNumber(name, t.mark); ok {
			return fmt.Errorf("the first row of the CSV has the number %s, so it seems to be no header; %s", name, remedy)
		}
	}
	return nil
}

// row reads a cell that is empty or missing as null.
func (t *table) row(cells []string) error {
	if len(t.names) > 1 && !t.quoted {
		if err := t.checkSeparator(cells); err != nil {
			return err
		}
	}
	for i := range max(len(cells), len(t.names)) {
		cell := ""
		if i < len(cells) {
			cell = cells[i]
		}
		switch {
		case i < len(t.names) && t.names[i] != "":
			if t.unsure {
				if err := t.checkDecimal(t.names[i], cell); err != nil {
					return err
				}
			}
			t.Field(t.names[i], t.cell(t.names[i], cell))
		case cell != "":
			return fmt.Errorf("has %s in column %d, which has no name; check separator, set skip for lines above the header, or %s",
				value.Excerpt(cell), i+1, t.remedy("list all names in columns", "name the column in the header"))
		case i < len(t.names):
			t.unnamed++
		}
	}
	if t.take != nil {
		defer t.Reset()
		return t.take(t.Object(0))
	}
	t.Items = append(t.Items, t.Object(0))
	if t.Full() || t.unnamed > value.MaxItems {
		return fmt.Errorf("is past a limit: %w", value.TooMany("CSV"))
	}
	return nil
}

func (t *table) cell(name, text string) value.Value {
	if text == "" {
		return value.Null()
	}
	trimmed := strings.TrimSpace(text)
	v, ok := codec.PlainNumber(trimmed, t.mark)
	switch trimmed {
	case "true", "True", "TRUE", "false", "False", "FALSE":
		v, ok = value.Bool(strings.EqualFold(trimmed, "true")), true
	}
	if (ok || text == "NaN" || text == "nan") && !slices.Contains(t.Text, name) {
		return v
	}
	if t.Guard {
		text = Unguarded(text)
	}
	return value.String(text)
}
