// Package csv is the format `csv` (RFC 4180). The `file` service writes its rows
// with this package's Dialect too.
package csv

import (
	"slices"
	"unicode/utf8"

	"sluice/internal/format/codec"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Format is the options of `csv`.
type Format struct {
	setting.Place
	Dialect `yaml:",inline"`
	Header  *bool    `yaml:"header" doc:"Whether the first row names the columns. By default it does, except when decoding with columns."`
	Skip    int      `yaml:"skip" min:"0" doc:"For decode: how many lines, such as a title, stand before the table."`
	Text    []string `yaml:"text" doc:"For decode: the columns that stay text even if they look like numbers or booleans."`
	Guard   bool     `yaml:"guard" default:"true" doc:"Whether text that a spreadsheet would run as a formula has an apostrophe before it."`
}

// Dialect says how a table is written.
type Dialect struct {
	Columns   []string `yaml:"columns" doc:"For csv: the columns, in order. By default, those of the header or the first row."`
	Separator string   `yaml:"separator" default:"," doc:"For csv: the character between cells."`
	Decimal   string   `yaml:"decimal" default:"." doc:"For csv: the decimal mark of numbers, a point or a comma."`
	BOM       bool     `yaml:"bom" doc:"For writing csv: start with a byte order mark, by which Excel knows UTF-8."`
}

// CheckDialect validates the keys, which stand at place.
func (d *Dialect) CheckDialect(k *setting.Checker, place setting.Place) {
	if d.Separator == `\t` { // as typed in single quotes
		d.Separator = "\t"
	}
	r, size := utf8.DecodeRuneInString(d.Separator)
	if size != len(d.Separator) || slices.Contains([]rune{utf8.RuneError, 0, '"', '\r', '\n'}, r) {
		k.Errorf(place.At("separator"), `separator must be one character other than a quote or a line end, such as ";" or "\t"`)
	}
	if d.Decimal != "." && d.Decimal != "," {
		k.Errorf(place.At("decimal"), `decimal must be "." or ","`)
	}
	for i, name := range d.Columns {
		if slices.Index(d.Columns, name) < i {
			k.Errorf(place.At("columns"), "column %q is listed twice; remove one", name)
		}
	}
}

// Comma is the separator as encoding/csv takes it.
func (d *Dialect) Comma() rune {
	r, _ := utf8.DecodeRuneInString(d.Separator)
	return r
}

// Check refuses options that would do nothing.
func (f *Format) Check(k *setting.Checker, use codec.Use) {
	f.CheckDialect(k, f.Place)
	codec.OnlyFor(k, f.Place, use, codec.Decoding, "skip", "text")
	codec.OnlyFor(k, f.Place, use, codec.Encoding, "bom")
	if use == codec.Decoding && f.Header != nil && !*f.Header && len(f.Columns) == 0 {
		k.Errorf(f.At("header"), "with no header, the columns have no names; list them in columns")
	}
	for i, name := range f.Text {
		if len(f.Columns) > 0 && !slices.Contains(f.Columns, name) {
			k.Errorf(f.AtItem("text", i), "%q is not one of columns; add it there, or remove it here", name)
		}
	}
}

// Traits describes the format.
func (f *Format) Traits() codec.Traits {
	return codec.Traits{
		Gives: value.KindList, Text: true, Lines: true, Headed: f.BOM || f.Header == nil || *f.Header, ContentType: "text/csv",
	}
}

// NewDecoder gives a decoder.
func (f *Format) NewDecoder(o codec.Options) codec.Decoder {
	d := &decoder{Format: f, mark: f.Decimal[0]}
	if o.DecimalComma && !f.Has("decimal") {
		d.mark = ','
	}
	return d
}

// NewEncoder gives an encoder.
func (f *Format) NewEncoder(codec.Options) codec.Encoder { return &encoder{Format: f} }
