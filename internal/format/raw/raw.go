// Package raw is the format `bytes`, which leaves a payload as it is.
package raw

import (
	"fmt"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Format has no options.
type Format struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindBytes, ContentType: "application/octet-stream"}
}

// NewDecoder gives a decoder.
func (*Format) NewDecoder(codec.Options) codec.Decoder {
	return codec.DecoderFunc(func(payload []byte) (value.Value, error) { return value.Bytes(payload), nil })
}

// NewEncoder gives an encoder of bytes, text, or a list of numbers from 0 to 255.
func (*Format) NewEncoder(codec.Options) codec.Encoder { return codec.EncoderFunc(encode) }

func encode(dst []byte, v value.Value) ([]byte, error) {
	if kind := v.Kind(); !kind.IsText() && kind != value.KindList && kind != value.KindNull {
		return dst, fmt.Errorf("the value is %s; map it to bytes, text or a list of numbers", kind)
	}
	for _, item := range v.Items() {
		if item.Kind() != value.KindInt || item.Uint() > 255 {
			return dst, fmt.Errorf("the list has %s; a byte is a whole number from 0 to 255", value.Excerpt(item.String()))
		}
		dst = append(dst, byte(item.Uint()))
	}
	return append(dst, v.Bytes()...), nil
}
