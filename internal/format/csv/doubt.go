package csv

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// This file refuses CSV that reads in two ways while no setting says which is meant.

var (
	// commaNumber matches the start of 21,5 and 1.234,5, and has what follows as its group.
	commaNumber = regexp.MustCompile(`^[-+−]?\d+(?:[. '\x{a0}\x{202f}]\d{3})*,\d+(.*)`)
	// thousands matches 1.200, whose point may be either mark.
	thousands = regexp.MustCompile(`^[-−]?[1-9]\d{0,2}\.\d{3}$`)
)

// remedy chooses between the words for a payload and for a table's file, whose settings differ.
func (d *decoder) remedy(payload, file string) string {
	if d.take != nil {
		return file
	}
	return payload
}

// checkCommas refuses text that is about to be split at commas, if another separator fits it too.
func (d *decoder) checkCommas(text string) error {
	first, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	for _, other := range ";\t|" {
		if strings.ContainsRune(first, other) && strings.Contains(first, ",") && d.fits(text, other) {
			return fmt.Errorf(`the CSV may have %q or "," between its cells; set separator: %[1]q or separator: ","%s`,
				string(other), d.remedy(fmt.Sprintf(", as in decode: {csv: {separator: %q}}", string(other)), " on the table"))
		}
	}
	return nil
}

// fits reports whether all of text is a table with this separator. With `columns` no header
// shows the separator, so a cell must then be a number, and each comma one of a number or of prose.
func (d *decoder) fits(text string, separator rune) bool {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator > ' '
	width, shown := len(d.Columns), false
	for {
		cells, err := reader.Read()
		if err != nil {
			return shown && errors.Is(err, io.EOF)
		}
		shown = shown || len(d.Columns) == 0 && width > 0 // a row follows the header
		if width == 0 && strings.TrimSpace(strings.Join(cells, "")) != "" {
			width = len(cells)
		}
		for i, cell := range cells {
			cell = strings.TrimSpace(cell)
			if i >= width && cell != "" || len(cells) == 1 && strings.Contains(cell, ",") ||
				separator == '\t' && strings.HasSuffix(cell, ",") { // a tab after a comma only aligns the cells
				return false
			}
			if len(d.Columns) > 0 {
				match := commaNumber.FindStringSubmatch(cell)
				if match == nil && strings.Count(cell, ",") > strings.Count(cell, ", ") {
					return false
				}
				_, plain := codec.PlainNumber(cell, '.')
				shown = shown || plain || match != nil && match[1] == ""
			}
		}
	}
}

// checkSeparator refuses a row that is one cell with another separator in it.
func (t *table) checkSeparator(cells []string) error {
	if i := strings.IndexAny(cells[0], ",;\t|"); len(cells) == 1 && i >= 0 && rune(cells[0][i]) != t.reader.Comma {
		return fmt.Errorf("has %q between its cells; "+t.remedy("set separator: %[1]q, as in decode: {csv: {separator: %[1]q}}",
			"give the table the key separator: %[1]q"), cells[0][i:i+1])
	}
	return nil
}

// checkDecimal refuses a cell whose number depends on the decimal mark.
func (t *table) checkDecimal(name, cell string) error {
	cell = strings.TrimSpace(cell)
	if !strings.ContainsAny(cell, ".,") || slices.Contains(t.Text, name) {
		return nil
	}
	give := t.remedy("give csv the option", "give the table the key")
	if _, ok := codec.PlainNumber(cell, ','); ok {
		return fmt.Errorf(`has %s; if the comma is a decimal mark, %s decimal: ",", and otherwise decimal: "."`, value.Excerpt(cell), give)
	}
	if match := commaNumber.FindStringSubmatch(cell); match != nil && match[1] == "" || t.reader.Comma == ';' && thousands.MatchString(cell) {
		return fmt.Errorf(`has %s; if the decimal mark is a comma, %s decimal: "," and save numbers without thousands marks, `+
			`and otherwise decimal: "."`, value.Excerpt(cell), give)
	}
	return nil
}
