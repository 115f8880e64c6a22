// Package json is the format `json`. The scanner itself is in package value,
// since calls are stored as JSON too.
package json

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Format has no options.
type Format struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{AnyValue: true, Text: true, ContentType: "application/json"}
}

// NewDecoder gives a decoder.
func (*Format) NewDecoder(codec.Options) codec.Decoder { return new(decoder) }

// NewEncoder gives an encoder.
func (*Format) NewEncoder(codec.Options) codec.Encoder {
	return codec.EncoderFunc(func(dst []byte, v value.Value) ([]byte, error) { return v.AppendJSON(dst), nil })
}

type decoder struct{ scanner value.Decoder }

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	text := value.TrimText(value.Bytes(in.Payload).Str())
	v, err := d.scanner.JSON(value.String(text).Bytes())
	if err == nil {
		return v, nil
	}
	switch text = strings.TrimSpace(text); {
	case text == "":
		return value.Null(), nil
	case !utf8.ValidString(text):
		return value.Null(), value.ErrNotUTF8
	case errors.Is(err, value.ErrMoreJSON) && d.several(text):
		return value.Null(), errors.New("the payload has several JSON documents; " +
			"use decode: jsonl, and each: value to take them one by one")
	case strings.ContainsAny(text[:1], `{["`):
		return value.Null(), err
	}
	return value.Null(), fmt.Errorf("the payload %s is plain text, not JSON; use decode: string or number, or a narrower topic",
		value.Excerpt(text))
}

func (d *decoder) several(text string) bool {
	_, err := d.scanner.JSONLines(value.String(text).Bytes())
	return err == nil
}
