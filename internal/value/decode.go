package value

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"sluice/internal/message"
)

// MaxItems is how many items and fields a payload may hold in all. It bounds
// the memory that decoding takes.
const MaxItems = 2_000_000

// ErrNotUTF8 is the error for text with bytes that are not UTF-8.
var ErrNotUTF8 = errors.New("the text is not UTF-8")

// TooMany is the error for a payload, in the named format, that is past MaxItems.
func TooMany(format string) error {
	return fmt.Errorf("the %s holds more than the limit of %d values; send it in parts", format, MaxItems)
}

// TooDeep is the error for a payload, in the named format, that is past MaxDepth.
func TooDeep(format string) error {
	return fmt.Errorf("the %s nests deeper than the limit of %d levels", format, MaxDepth)
}

// TrimText takes off a byte order mark, and the NULs that end a C string.
func TrimText(text string) string {
	for text != "" && text[len(text)-1] == 0 {
		text = text[:len(text)-1]
	}
	return strings.TrimPrefix(text, "\ufeff")
}

// Decoder reads JSON in memory that it reuses, so a value points into the data
// and into the Decoder, and holds until it is next used. The zero Decoder is
// ready. It belongs to one goroutine.
type Decoder struct{ scanners Scratch[scanner] }

func (d *Decoder) scanner(data []byte, maxDepth, maxItems int) *scanner {
	s := d.scanners.For(len(data))
	s.maxDepth, s.maxItems = maxDepth, maxItems
	return s
}

// JSON reads one document.
func (d *Decoder) JSON(data []byte) (Value, error) {
	return d.scanner(data, MaxDepth, MaxItems).parse(data)
}

// JSONLines reads documents that follow one another, and gives their list.
func (d *Decoder) JSONLines(data []byte) (Value, error) {
	return d.scanner(data, MaxDepth+1, MaxItems).parseLines(data)
}

// ParseJSON reads one JSON document. Text points into data.
func ParseJSON(data []byte) (Value, error) {
	s := scanner{maxDepth: MaxDepth, maxItems: MaxItems}
	return s.parse(data)
}

// FromDatum gives the value that d was made from, as far as JSON keeps types.
// It points into d.Data. The Datum of a failed expression gives its error.
func FromDatum(d message.Datum) (Value, error) { return new(Decoder).Datum(d) }

// Datum is FromDatum in d's memory.
func (d *Decoder) Datum(datum message.Datum) (Value, error) {
	switch datum.Form {
	case message.Text:
		return String(view(datum.Data)), nil
	case message.Bytes:
		return Bytes(datum.Data), nil
	case message.Failed:
		return Value{}, errors.New(string(datum.Data))
	default:
		return d.scanner(datum.Data, maxOwnDepth, math.MaxInt).parse(datum.Data)
	}
}
