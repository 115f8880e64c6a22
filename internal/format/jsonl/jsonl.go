// Package jsonl is the format `jsonl`: a JSON document on each line.
package jsonl

import (
	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Format has no options.
type Format struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindList, Text: true, Lines: true, ContentType: "application/x-ndjson"}
}

// NewDecoder gives a decoder.
func (*Format) NewDecoder(codec.Options) codec.Decoder { return new(decoder) }

// NewEncoder gives an encoder that writes a line for each item of a list, and one
// line for any other value.
func (*Format) NewEncoder(codec.Options) codec.Encoder { return codec.EncoderFunc(encode) }

type decoder struct{ scanner value.Decoder }

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	text, err := codec.Text(in.Payload)
	if err != nil {
		return value.Null(), err
	}
	return d.scanner.JSONLines(value.String(text).Bytes())
}

func encode(dst []byte, v value.Value) ([]byte, error) {
	for item := range codec.Lines(v) {
		dst = append(item.AppendJSON(dst), '\n')
	}
	return dst, nil
}
