// Package influx is the format `influx`, InfluxDB's line protocol. A line is an
// object with measurement, tags, fields and time.
package influx

import (
	"fmt"
	"time"

	"github.com/influxdata/line-protocol/v2/lineprotocol"

	"sluice/internal/format/codec"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Format is the options of `influx`.
type Format struct {
	setting.Place
	Precision string   `yaml:"precision" default:"ns" choice:"ns,us,ms,s" doc:"The unit of the timestamps in the lines."`
	Integers  []string `yaml:"integers" doc:"For encode: the fields to write as integers. Other numbers are floats, since a field in InfluxDB cannot change its type."`
}

// Check refuses options that would do nothing.
func (f *Format) Check(k *setting.Checker, use codec.Use) {
	codec.OnlyFor(k, f.Place, use, codec.Encoding, "integers")
}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindList, Text: true, Lines: true, ContentType: "text/plain"}
}

func (f *Format) precision() lineprotocol.Precision {
	return map[string]lineprotocol.Precision{
		"ns": lineprotocol.Nanosecond, "us": lineprotocol.Microsecond, "ms": lineprotocol.Millisecond, "s": lineprotocol.Second,
	}[f.Precision]
}

// NewDecoder gives a decoder.
func (f *Format) NewDecoder(codec.Options) codec.Decoder {
	return &decoder{precision: f.precision(), stated: f.Has("precision")}
}

// NewEncoder gives an encoder.
func (f *Format) NewEncoder(codec.Options) codec.Encoder {
	e := &encoder{Format: f}
	e.lines.SetPrecision(f.precision())
	return e
}

type decoder struct {
	precision lineprotocol.Precision
	stated    bool
	builders  value.Scratch[codec.Builder]
}

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	text, err := codec.Text(in.Payload)
	if err != nil {
		return value.Null(), err
	}
	text = codec.WithLineFeeds(text)
	b, lines := d.builders.For(len(text)), lineprotocol.NewDecoderWithBytes(value.String(text).Bytes())
	b.Reset()
	for lines.Next() && !b.Full() {
		if err := readPoint(b, lines); err != nil {
			return value.Null(), fmt.Errorf("the payload is not line protocol, such as `room,id=1 temp=21.5`: %w", err)
		}
		at, err := d.readTime(lines)
		if err != nil {
			return value.Null(), err
		}
		b.Field("time", at)
		b.Items = append(b.Items, b.Object(0))
	}
	if b.Full() {
		return value.Null(), value.TooMany("line protocol")
	}
	return b.List(0), nil
}

// readPoint adds a line's measurement, tags and fields to b.Fields.
func readPoint(b *codec.Builder, lines *lineprotocol.Decoder) error {
	measurement, err := lines.Measurement()
	if err != nil {
		return err
	}
	b.Field("measurement", value.String(b.Keep(measurement)))
	mark := len(b.Fields)
	for !b.Full() {
		key, text, err := lines.NextTag()
		if err != nil {
			return err
		} else if key == nil {
			break
		}
		b.Field(b.Keep(key), value.String(b.Keep(text)))
	}
	b.Field("tags", b.Object(mark))
	mark = len(b.Fields)
	for !b.Full() {
		key, field, err := lines.NextField()
		if err != nil {
			return err
		} else if key == nil {
			break
		}
		b.Field(b.Keep(key), valueOf(b, field))
	}
	b.Field("fields", b.Object(mark))
	return nil
}

func valueOf(b *codec.Builder, field lineprotocol.Value) value.Value {
	switch field.Kind() {
	case lineprotocol.Int:
		return value.Int(field.IntV())
	case lineprotocol.Uint:
		return value.Uint(field.UintV())
	case lineprotocol.Float:
		return value.Float(field.FloatV())
	case lineprotocol.Bool:
		return value.Bool(field.BoolV())
	default:
		return value.String(b.Keep(field.BytesV()))
	}
}

func (d *decoder) readTime(lines *lineprotocol.Decoder) (value.Value, error) {
	t, err := lines.Time(d.precision, time.Time{})
	const year = 365 * 24 * 3600
	switch {
	case err != nil:
		return value.Null(), fmt.Errorf("the time of a line cannot be read; check precision: %w", err)
	case t.IsZero():
		return value.Null(), nil
	case !d.stated && t.Unix() > 0 && t.Unix() < year:
		return value.Null(), fmt.Errorf("as nanoseconds, the time %d is in 1970; state its unit, as in "+
			"decode: {influx: {precision: s}}", t.UnixNano())
	}
	return value.Time(t), nil
}
