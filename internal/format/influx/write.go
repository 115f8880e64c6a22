package influx

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/influxdata/line-protocol/v2/lineprotocol"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

const shape = "map to {measurement: …, tags: {…}, fields: {…}, time: …}"

type encoder struct {
	*Format
	lines lineprotocol.Encoder
	tags  []value.Field
	// written counts the fields of the line that is being written.
	written int
	// multiline has the start and end, in the output, of each string with a line break or a tab.
	multiline [][2]int
}

func (e *encoder) Append(dst []byte, v value.Value) ([]byte, error) {
	e.lines.SetBuffer(dst)
	e.multiline = e.multiline[:0]
	defer e.lines.SetBuffer(nil)
	for point := range codec.Lines(v) {
		if err := e.line(point); err != nil {
			return dst, err
		}
		if err := e.lines.Err(); err != nil {
			return dst, fmt.Errorf("%.200w; a name or tag cannot be empty, hold a line break or end in a backslash", err)
		}
	}
	return e.withRealBreaks(e.lines.Bytes()), nil
}

var realBreaks = strings.NewReplacer(`\\`, `\\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")

// withRealBreaks undoes the library's \n, \r and \t in strings. InfluxDB 1 would store
// each as two characters, and takes the character itself between the quotes.
func (e *encoder) withRealBreaks(lines []byte) []byte {
	if len(e.multiline) == 0 {
		return lines
	}
	out, done := lines[:0], 0 // The text only shrinks, so it is rewritten in place.
	for _, at := range e.multiline {
		text := realBreaks.Replace(string(lines[at[0]:at[1]]))
		out, done = append(append(out, lines[done:at[0]]...), text...), at[1]
	}
	return append(out, lines[done:]...)
}

func (e *encoder) line(point value.Value) (err error) {
	for _, f := range point.Fields() {
		if !slices.Contains([]string{"measurement", "tags", "fields", "time"}, f.Name) {
			return fmt.Errorf("a line has no place for %s; %s", value.Excerpt(f.Name), shape)
		}
	}
	measurement, _ := point.Get("measurement")
	tags, _ := point.Get("tags")
	fields, _ := point.Get("fields")
	switch {
	case measurement.IsNull():
		return errors.New("the value has no measurement; " + shape)
	case strings.HasPrefix(measurement.Str(), "#"):
		return errors.New("a measurement that starts with # would make the line a comment; rename it in map")
	case fields.Kind() != value.KindObject || tags.Kind() != value.KindObject && !tags.IsNull():
		return errors.New("fields and tags must be objects; " + shape)
	}
	var at time.Time
	if given, _ := point.Get("time"); !given.IsNull() {
		if at, err = value.ToTime(given); err != nil {
			return fmt.Errorf("time: %w", err)
		}
	}
	e.lines.StartLine(textOf(measurement))
	e.tags = append(e.tags[:0], tags.Fields()...)
	slices.SortFunc(e.tags, func(a, b value.Field) int { return strings.Compare(a.Name, b.Name) })
	for _, tag := range e.tags {
		if text := textOf(tag.Value); text != "" && !tag.Value.IsNull() { // The protocol has no empty tag.
			e.lines.AddTag(tag.Name, text)
		}
	}
	clear(e.tags)
	e.written = 0
	if err := e.field("", fields); err != nil {
		return err
	}
	if e.written == 0 {
		return errors.New("a line needs a field that is not null; filter such values out with where")
	}
	e.lines.EndLine(at)
	return nil
}

// field leaves out a null, and writes {a: {b: 1}} as a_b.
func (e *encoder) field(name string, v value.Value) (err error) {
	if v.Kind() < value.KindList {
		return e.scalar(name, v)
	}
	if name != "" {
		name += "_"
	}
	for i, item := range v.Items() {
		if err = e.field(name+strconv.Itoa(i), item); err != nil {
			return err
		}
	}
	for _, f := range v.Fields() {
		if err = e.field(name+f.Name, f.Value); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) scalar(name string, v value.Value) error {
	var field lineprotocol.Value
	valid, integer := true, slices.Contains(e.Integers, name)
	// A float would lose digits of an integer above 2⁵³.
	exact := integer || v.Kind() != value.KindFloat && math.Abs(v.Float()) >= 1<<53
	switch whole := v.Whole(); {
	case v.IsNull():
		return nil
	case exact && whole.Kind() == value.KindInt:
		field = lineprotocol.IntValue(whole.Int())
	case exact && whole.Kind() == value.KindUint:
		field = lineprotocol.UintValue(whole.Uint())
	case integer:
		return fmt.Errorf("the field %s is listed in integers, but is %.40s; round it in map", name, v)
	case v.IsNumber():
		field, valid = lineprotocol.FloatValue(v.Float())
	case v.Kind() == value.KindBool:
		field = lineprotocol.BoolValue(v.Bool())
	default:
		field, valid = lineprotocol.StringValue(textOf(v))
	}
	switch {
	case !valid:
		return codec.ErrBinary
	case len(e.lines.Bytes()) > codec.MaxEncoded:
		return codec.ErrTooLarge
	}
	e.written++
	e.lines.AddField(name, field)
	if end := len(e.lines.Bytes()); strings.ContainsAny(v.Str(), "\n\r\t") {
		e.multiline = append(e.multiline, [2]int{end - len(field.AppendBytes(nil)), end})
	}
	return nil
}

func textOf(v value.Value) string {
	if v.Kind().IsText() {
		return v.Str()
	}
	return string(v.AppendText(nil))
}
