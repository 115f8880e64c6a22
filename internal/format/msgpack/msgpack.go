// Package msgpack is the format `msgpack`, MessagePack. It walks lists and maps
// itself, since the library's own decoding gives Go maps, which lose the order of
// keys, and has no limit on nesting.
package msgpack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// timestampType is the extension type of a time.
const timestampType = -1

// Format has no options.
type Format struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{AnyValue: true, Typed: true, ContentType: "application/vnd.msgpack"}
}

// NewDecoder gives a decoder.
func (*Format) NewDecoder(codec.Options) codec.Decoder {
	d := new(decoder)
	d.reader = msgpack.NewDecoder(&d.source) // It does not read ahead of an io.ByteScanner.
	return d
}

// NewEncoder gives an encoder.
func (*Format) NewEncoder(codec.Options) codec.Encoder {
	w := msgpack.NewEncoder(nil)
	return codec.EncoderFunc(func(dst []byte, v value.Value) ([]byte, error) {
		out := bytes.NewBuffer(dst)
		w.Reset(out)
		defer w.Reset(nil)
		err := write(w, v)
		return out.Bytes(), err
	})
}

type decoder struct {
	reader   *msgpack.Decoder
	source   bytes.Reader
	payload  []byte
	builders value.Scratch[codec.Builder]
}

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	b := d.builders.For(len(in.Payload))
	b.Reset()
	d.payload = in.Payload
	d.source.Reset(in.Payload)
	v, err := d.value(b, 0)
	rest := d.source.Len()
	d.payload = nil
	d.source.Reset(nil)
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return value.Null(), errors.New("the MessagePack ends too early; check decode, and that the sender did not cut it off")
	case err == nil && rest > 0:
		return value.Null(), fmt.Errorf("the payload is not one MessagePack value, since %d more bytes follow; check decode", rest)
	}
	return v, err
}

func (d *decoder) value(b *codec.Builder, depth int) (value.Value, error) {
	r := d.reader
	c, err := r.PeekCode()
	isMap := msgpcode.IsFixedMap(c) || c == msgpcode.Map16 || c == msgpcode.Map32
	switch {
	case err != nil:
		return value.Null(), err
	case isMap || msgpcode.IsFixedArray(c) || c == msgpcode.Array16 || c == msgpcode.Array32:
		return d.container(b, isMap, depth+1)
	case msgpcode.IsString(c):
		text, err := d.take(r.DecodeBytesLen())
		if !utf8.Valid(text) { // Before 2013, bytes had the type that is now for text.
			return value.Bytes(text), err
		}
		return value.String(value.Bytes(text).Str()), err
	case msgpcode.IsBin(c):
		data, err := d.take(r.DecodeBytesLen())
		return value.Bytes(data), err
	case msgpcode.IsExt(c):
		return d.extension()
	case c == msgpcode.Nil:
		return value.Null(), r.DecodeNil()
	case c == msgpcode.True || c == msgpcode.False:
		truth, err := r.DecodeBool()
		return value.Bool(truth), err
	case c == msgpcode.Float:
		f, err := r.DecodeFloat32()
		return value.Float32(f), err
	case c == msgpcode.Double:
		f, err := r.DecodeFloat64()
		return value.Float(f), err
	case c == msgpcode.Uint64:
		n, err := r.DecodeUint64()
		return value.Uint(n), err
	}
	n, err := r.DecodeInt64()
	if err != nil {
		return value.Null(), fmt.Errorf("the payload is not MessagePack; check decode: %w", err)
	}
	return value.Int(n), nil
}

// take gives the next n bytes with no copy, so that a false length costs no memory.
func (d *decoder) take(n int, err error) ([]byte, error) {
	if err != nil || n < 0 || n > d.source.Len() {
		return nil, io.ErrUnexpectedEOF
	}
	taken := d.payload[len(d.payload)-d.source.Len():][:n]
	_, err = d.source.Seek(int64(n), io.SeekCurrent)
	return taken, err
}

// extension gives a time, or the bytes of any other type.
func (d *decoder) extension() (value.Value, error) {
	start := d.payload[len(d.payload)-d.source.Len():]
	kind, n, err := d.reader.DecodeExtHeader()
	data, err := d.take(n, err)
	if err != nil || kind != timestampType {
		return value.Bytes(data), err
	}
	t, err := msgpack.NewDecoder(bytes.NewReader(start)).DecodeTime()
	if err != nil || t.Year() < 0 || t.Year() > 9999 {
		return value.Null(), errors.New("the MessagePack has a timestamp that is not valid; check the sender")
	}
	return value.Time(t), nil
}

func (d *decoder) container(b *codec.Builder, isMap bool, depth int) (value.Value, error) {
	if depth > value.MaxDepth {
		return value.Null(), value.TooDeep("MessagePack")
	}
	length, items, fields := d.reader.DecodeArrayLen, len(b.Items), len(b.Fields)
	if isMap {
		length = d.reader.DecodeMapLen
	}
	n, err := length()
	for ; n > 0 && err == nil; n-- {
		var key, v value.Value
		if isMap {
			key, err = d.value(b, depth)
		}
		if err == nil {
			v, err = d.value(b, depth)
		}
		if isMap {
			b.Field(codec.KeyName(key), v)
		} else {
			b.Items = append(b.Items, v)
		}
		if b.Full() {
			err = value.TooMany("MessagePack")
		}
	}
	if isMap {
		return b.Object(fields), err
	}
	return b.List(items), err
}

func write(w *msgpack.Encoder, v value.Value) (err error) {
	switch v.Kind() {
	case value.KindList:
		err = w.EncodeArrayLen(v.Len())
	case value.KindObject:
		err = w.EncodeMapLen(v.Len())
	case value.KindInt:
		return w.EncodeInt(v.Int())
	case value.KindBytes:
		return w.EncodeBytes(append([]byte{}, v.Bytes()...)) // nil would be written as null
	case value.KindDuration, value.KindZone:
		return w.EncodeString(string(v.AppendText(nil)))
	default:
		return w.Encode(v.Any())
	}
	for _, item := range v.Items() {
		err = errors.Join(err, write(w, item))
	}
	for _, f := range v.Fields() {
		err = errors.Join(err, w.EncodeString(f.Name), write(w, f.Value))
	}
	return err
}
