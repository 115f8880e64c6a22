// Package text is the format `string`.
package text

import (
	"unicode/utf8"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Format has no options.
type Format struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindString, Text: true, ContentType: "text/plain"}
}

// NewDecoder gives a decoder.
func (*Format) NewDecoder(codec.Options) codec.Decoder { return codec.DecoderFunc(decode) }

// NewEncoder gives an encoder, for which null is no text.
func (*Format) NewEncoder(codec.Options) codec.Encoder { return codec.EncoderFunc(encode) }

func decode(payload []byte) (value.Value, error) {
	text, err := codec.Text(payload)
	if text == "" {
		return value.Null(), err
	}
	return value.String(text), nil
}

func encode(dst []byte, v value.Value) ([]byte, error) {
	switch {
	case v.IsNull():
		return dst, nil
	case !utf8.Valid(v.Bytes()):
		return dst, codec.ErrBinary
	}
	return v.AppendText(dst), nil
}
