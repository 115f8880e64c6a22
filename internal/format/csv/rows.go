package csv

import (
	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Rows reads a table with a header one row at a time, so that it may be of any length. A row is valid
// only until take returns. An error from take must complete a sentence about the row's line.
func (f *Format) Rows(text string, take func(row value.Value) error) error {
	d := &decoder{Format: f, mark: f.Decimal[0], take: take}
	_, err := d.Decode(&codec.Input{Payload: value.String(text).Bytes()})
	return err
}
