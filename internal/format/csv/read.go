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
	mark     byte
	builders value.Scratch[codec.Builder]
	source   strings.Reader
	buffered bufio.Reader
	// take, if set, gets each row in place of the list.
	take func(row value.Value) error
}

// table is the reading of one payload.
type table struct {
	*decoder
	*codec.Builder
	reader *csv.Reader
	// skipped is the number of lines before the reader's first.
	skipped int
	names   []string
	// unnamed counts the empty cells of columns with no name, which cost time too.
	unnamed int
}

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	text, err := codec.Text(in.Payload)
	if err != nil {
		return value.Null(), err
	}
	if !strings.Contains(text, "\n") { // Old Macs and serial devices end lines with a carriage return.
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	t := table{decoder: d, Builder: d.builders.For(len(text)), skipped: d.Skip, names: d.Columns}
	t.Reset()
	comma := d.Comma()
	if first, rest, _ := strings.Cut(text, "\n"); strings.HasPrefix(first, "sep=") && len(strings.TrimSuffix(first, "\r")) == len("sep=;") {
		comma, text, t.skipped = rune(first[len("sep=")]), rest, t.skipped+1 // Excel's own way to state the separator
	}
	for range d.Skip {
		_, text, _ = strings.Cut(text, "\n")
	}
	d.source.Reset(text)
	defer d.source.Reset("")
	d.buffered.Reset(&d.source)
	t.reader = csv.NewReader(&d.buffered)
	t.reader.Comma, t.reader.FieldsPerRecord, t.reader.TrimLeadingSpace, t.reader.ReuseRecord = comma, -1, comma > ' ', true
	if err := t.read(text); err != nil {
		return value.Null(), err
	}
	return t.List(0), nil
}

func (t *table) read(text string) error {
	// With columns and no word on a header, a first row that repeats them is one.
	stated := t.Header != nil && *t.Header
	for first := true; ; {
		from := t.reader.InputOffset()
		cells, err := t.reader.Read()
		if errors.Is(err, io.EOF) {
			return t.checkHeader()
		} else if failure, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d of the CSV has a quote out of place; check separator, and that a cell with a quote "+
				"in it stands in quotes and has that one twice", failure.StartLine+t.skipped)
		} else if err != nil {
			return err
		}
		quoted := strings.Contains(text[from:t.reader.InputOffset()], `"`)
		for i := 0; i < len(cells) && !quoted; i++ {
			cells[i] = strings.TrimSpace(cells[i])
		}
		switch {
		case !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) && (len(cells) > 1 || !quoted):
			continue
		case first && len(t.names) == 0:
			err = t.header(cells)
		case first && (stated || t.Header == nil && slices.Equal(cells, t.names)):
		default:
			err = t.row(cells)
		}
		first = false
		if err != nil {
			line, _ := t.reader.FieldPos(0)
			return fmt.Errorf("line %d of the CSV %w", line+t.skipped, err)
		}
	}
}

func (t *table) header(cells []string) error {
	if err := t.checkSeparator(cells); err != nil {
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
			return fmt.Errorf("names the column %s twice; if it is no header, list the names in columns, or set skip", value.Excerpt(name))
		}
	}
	return nil
}

// checkHeader refuses a row of data that was taken for the header, and so would be lost.
func (t *table) checkHeader() error {
	if len(t.Columns) > 0 || t.Header != nil {
		return nil
	}
	for _, name := range t.names {
		if n, ok := codec.PlainNumber(name, t.mark); ok && (len(t.Items) == 0 || n.Kind() == value.KindFloat) {
			return fmt.Errorf("the first row of the CSV has the number %s, so it seems to be no header; list the names in columns, "+
				"or set header: true", name)
		}
	}
	return nil
}

// checkSeparator refuses a row that is one cell with another separator in it.
func (t *table) checkSeparator(cells []string) error {
	if i := strings.IndexAny(cells[0], ",;\t|"); len(cells) == 1 && i >= 0 && rune(cells[0][i]) != t.reader.Comma {
		return fmt.Errorf("has %q between its cells; set separator: %[1]q, as in decode: {csv: {separator: %[1]q}}", cells[0][i:i+1])
	}
	return nil
}

// row reads a cell that is empty or missing as null.
func (t *table) row(cells []string) error {
	if len(t.names) > 1 {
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
			t.Field(t.names[i], t.cell(t.names[i], cell))
		case cell != "":
			return fmt.Errorf("has %s in column %d, which has no name; check separator, set skip for lines above the header, "+
				"or list all names in columns", value.Excerpt(cell), i+1)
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
	if n, ok := codec.PlainNumber(strings.TrimSpace(text), t.mark); ok && !slices.Contains(t.Text, name) {
		return n
	}
	if t.Guard {
		text = Unguarded(text)
	}
	return value.String(text)
}
