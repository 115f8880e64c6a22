// Package number is the formats `number` and `integer`.
package number

import (
	"fmt"
	"math"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Format is `number`, and has no options.
type Format struct{}

// Integer is `integer`, and has no options.
type Integer struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindFloat, Text: true, ContentType: "text/plain"}
}

// Traits describes the format.
func (*Integer) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindInt, Text: true, ContentType: "text/plain"}
}

// NewDecoder gives a decoder.
func (*Format) NewDecoder(o codec.Options) codec.Decoder { return &number{comma: o.DecimalComma} }

// NewDecoder gives a decoder.
func (*Integer) NewDecoder(o codec.Options) codec.Decoder {
	return &number{comma: o.DecimalComma, whole: true}
}

// NewEncoder gives an encoder.
func (*Format) NewEncoder(codec.Options) codec.Encoder { return &number{} }

// NewEncoder gives an encoder.
func (*Integer) NewEncoder(codec.Options) codec.Encoder { return &number{whole: true} }

type number struct{ comma, whole bool }

func (n *number) Decode(in *codec.Input) (value.Value, error) {
	text := value.Bytes(in.Payload).Str()
	v, err := value.ParseNumber(text, n.comma)
	if err != nil {
		return v, fmt.Errorf("the payload %w", err)
	}
	v, ok := n.fit(v)
	if !ok {
		return value.Null(), fmt.Errorf("the payload %s is not a 64-bit integer; use decode: number", value.Excerpt(text))
	}
	return v, nil
}

func (n *number) Append(dst []byte, v value.Value) ([]byte, error) {
	fitted, ok := n.fit(v)
	switch {
	case v.IsNull():
		return dst, nil
	case !v.IsNumber():
		return dst, fmt.Errorf("the value is %s; map it to a number", v.Kind())
	case !ok:
		return dst, fmt.Errorf("%v is not a 64-bit integer; round it in map, or use encode: number", v)
	}
	return fitted.AppendJSON(dst), nil
}

// fit makes an integer of a whole float, if the format is `integer`.
func (n *number) fit(v value.Value) (_ value.Value, ok bool) {
	if !n.whole || v.Kind() != value.KindFloat {
		return v, true
	}
	// From 2⁵³ on, a float has lost digits.
	whole := v.Whole()
	return whole, whole.Kind() == value.KindInt && math.Abs(v.Float()) < 1<<53
}
