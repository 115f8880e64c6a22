// Package cbor is the format `cbor` (RFC 8949).
package cbor

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Format has no options.
type Format struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{AnyValue: true, Typed: true, ContentType: "application/cbor"}
}

// NewDecoder gives a decoder that lets the library check that a payload is well
// formed and within the limits, and then reads it with a reader.
func (*Format) NewDecoder(codec.Options) codec.Decoder {
	limits := cbor.DecOptions{MaxNestedLevels: value.MaxDepth, MaxArrayElements: value.MaxItems, MaxMapPairs: value.MaxItems}
	mode, modeErr := limits.DecMode()
	return codec.DecoderFunc(func(payload []byte) (value.Value, error) {
		if err := errors.Join(modeErr, mode.Wellformed(payload)); err != nil {
			return value.Null(), fmt.Errorf("the payload is not CBOR that Sluice can read: %w", err)
		}
		r := reader{data: payload}
		v := r.value()
		if r.count > value.MaxItems {
			return value.Null(), value.TooMany("CBOR")
		}
		return v, nil
	})
}

// NewEncoder gives an encoder.
func (*Format) NewEncoder(codec.Options) codec.Encoder {
	mode, modeErr := cbor.EncOptions{Time: cbor.TimeRFC3339Nano, TimeTag: cbor.EncTagRequired}.UserBufferEncMode()
	return codec.EncoderFunc(func(dst []byte, v value.Value) ([]byte, error) {
		out := bytes.NewBuffer(dst)
		err := errors.Join(modeErr, write(out, mode, v))
		return out.Bytes(), err
	})
}

// write walks lists and objects itself, since a Go map would lose the order of keys.
func write(out *bytes.Buffer, mode cbor.UserBufferEncMode, v value.Value) (err error) {
	switch v.Kind() {
	case value.KindList, value.KindObject:
		// A head is an unsigned integer's, with another major type in its top bits.
		head, major := out.Len(), byte(cborArray)
		if v.Kind() == value.KindObject {
			major = cborMap
		}
		err = mode.MarshalToBuffer(v.Len(), out)
		out.Bytes()[head] |= major << 5
	case value.KindDuration, value.KindZone:
		return mode.MarshalToBuffer(string(v.AppendText(nil)), out)
	case value.KindBytes:
		return mode.MarshalToBuffer(append([]byte{}, v.Bytes()...), out) // nil would be written as null
	default:
		return mode.MarshalToBuffer(v.Any(), out)
	}
	for _, item := range v.Items() {
		err = errors.Join(err, write(out, mode, item))
	}
	for _, f := range v.Fields() {
		err = errors.Join(err, mode.MarshalToBuffer(f.Name, out), write(out, mode, f.Value))
	}
	return err
}
