package protobuf_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

func choice(message string) string {
	return "{protobuf: {file: reading.proto, message: " + message + "}}"
}

func TestDecode(t *testing.T) {
	var deep []byte
	for range 200 {
		deep = protowire.AppendBytes([]byte{0x12}, deep)
	}
	formattest.Decodes(t, choice("Small"), []formattest.Case{
		{Name: "zeros are not sent, and are no nulls", From: "", Want: `{"temp":0,"state":"IDLE","steps":[]}`},
		{Name: "out of order, packed and not", From: "\x20\x01\x18\x01\x22\x02\x02\x03\x10\x00", Want: `{"temp":0,"level":0,"state":"RUNNING","steps":[-1,1,-2]}`},
		{Name: "a newer sender", From: "\x18\x07\x78\x01", Want: `{"temp":0,"state":7,"steps":[]}`},
		{Name: "the last of a oneof, merged", From: "\x2a\x01a\x32\x03\x0a\x01b\x32\x02\x12\x00",
			Want: `{"temp":0,"state":"IDLE","steps":[],"part":{"name":"b","inner":{"name":""}}}`},
		{Name: "another message", From: "\x08\x01", Err: "field 1 has another type than plant.Small.temp"},
		{Name: "cut off", From: "\x09\x00", Err: "ends too early"},
		{Name: "too deep", Format: choice("plant.Part"), From: string(deep), Err: "limit of 128 levels"},
	})
}

func TestEncode(t *testing.T) {
	formattest.Encodes(t, choice("Small"), []formattest.Case{
		{Name: "by names", From: `{"state":"RUNNING","level":0,"temp":null}`, Want: "\x10\x00\x18\x01"},
		{Name: "an unknown field", From: `{"tmep":1}`, Err: `"tmep"`},
	})
}

func TestCheck(t *testing.T) {
	for yaml, want := range map[string]string{
		choice("Smal"): "no one message", "protobuf": "file is missing", "{protobuf: {file: none.proto, message: A}}": "none.proto",
	} {
		if err := formattest.Problem("decode: " + yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", yaml, err, want)
		}
	}
}

// The encoder is the library's, so this also checks our decoder against it.
func TestRoundTrip(t *testing.T) {
	formattest.RoundTrips(t, choice("Reading"), formattest.Samples(300, func(r *rand.Rand) value.Value {
		text, signed := value.String(formattest.Text(r)), value.Int(int64(r.Uint64())>>r.IntN(64))
		object := func(name string, v value.Value) value.Value {
			return value.Object([]value.Field{{Name: name, Value: v}})
		}
		return value.Object([]value.Field{
			{Name: "id", Value: value.Uint(r.Uint64())}, {Name: "offset", Value: signed}, {Name: "fixed", Value: signed},
			{Name: "small", Value: value.Int(int64(int32(r.Uint32())))}, {Name: "ratio", Value: value.Float32(r.Float32())},
			{Name: "on", Value: value.Bool(r.IntN(2) == 0)}, {Name: "device_name", Value: text}, {Name: "frame", Value: value.Bytes(text.Bytes())},
			{Name: "state", Value: value.String([]string{"IDLE", "RUNNING"}[r.IntN(2)])},
			{Name: "counts", Value: value.List([]value.Value{signed, value.Int(0)}[:r.IntN(3)])},
			{Name: "parts", Value: value.List([]value.Value{object("name", text), object("name", value.String(""))})},
			{Name: "limits", Value: object(text.Str(), value.Int(r.Int64N(2)))},
			{Name: "at", Value: value.UnixNano(r.Int64())}, {Name: "wrapped", Value: value.Uint(r.Uint64() >> r.IntN(65))},
			{Name: "extra", Value: object("a", text)},
		})
	}))
}
