// Package formattest helps to test the kinds of format.
package formattest

import (
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"sluice/internal/format"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// MessageLimit is the limits.message of the decoders.
const MessageLimit = 1 << 20

// Plain lists the formats that work with no options.
func Plain() (names []string) {
	for _, name := range setting.KindNames[format.Kinds]() {
		if choice := format.Named(name); choice.Given() && !choice.Traits().Stateful {
			names = append(names, name)
		}
	}
	return names
}

// Decoder makes the decoder for settings such as "decode: json". Their files are in testdata.
func Decoder(t testing.TB, yaml string) *format.Decoder {
	t.Helper()
	var d format.Decoding
	k := read(yaml, &d)
	d.CheckDecoding(k, "bytes")
	if err := k.Err(); err != nil {
		t.Fatal(err)
	}
	return d.NewDecoder(false)
}

// Encoder makes the encoder for settings such as "encode: json".
func Encoder(t testing.TB, yaml string) *format.Encoder {
	t.Helper()
	var e format.Encoding
	k := read(yaml, &e)
	e.CheckEncoding(k)
	if err := k.Err(); err != nil {
		t.Fatal(err)
	}
	return e.NewEncoder()
}

// Problem gives what `check` says of settings that start with decode or encode.
func Problem(yaml string) error {
	if strings.HasPrefix(yaml, "encode") {
		var e format.Encoding
		k := read(yaml, &e)
		e.CheckEncoding(k)
		return k.Err()
	}
	var d format.Decoding
	k := read(yaml, &d)
	d.CheckDecoding(k, "bytes")
	return k.Err()
}

func read(yaml string, settings any) *setting.Checker {
	k := setting.NewChecker("testdata")
	k.MessageLimit = MessageLimit
	setting.Decode(setting.Parse("sluice.yaml", []byte(yaml), k), settings, k)
	return k
}

// Case is one row of a table. From is a payload, and Want its value as JSON, or
// the other way round. Err is a part of the error, if there must be one.
type Case struct{ Name, Format, From, Want, Err string }

func (c Case) judge(t *testing.T, got string, err error) {
	t.Helper()
	switch {
	case c.Err != "" && (err == nil || !strings.Contains(err.Error(), c.Err)):
		t.Errorf("%s: got %q, %v; want an error with %q", c.Name, got, err, c.Err)
	case c.Err == "" && (err != nil || got != c.Want):
		t.Errorf("%s: got %q, %v; want %q", c.Name, got, err, c.Want)
	}
}

// Decodes checks the cases, in the format preset unless they name one.
func Decodes(t *testing.T, preset string, cases []Case) {
	t.Helper()
	for _, c := range cases {
		v, err := Decoder(t, "decode: "+c.format(preset)).Decode([]byte(c.From))
		c.judge(t, v.String(), err)
	}
}

// Encodes checks the cases, in the format preset unless they name one.
func Encodes(t *testing.T, preset string, cases []Case) {
	t.Helper()
	for _, c := range cases {
		v, err := value.ParseJSON([]byte(c.From))
		if err != nil {
			t.Fatal(c.Name, err)
		}
		payload, err := Encoder(t, "encode: "+c.format(preset)).Append(nil, v)
		c.judge(t, string(payload), err)
	}
}

func (c Case) format(preset string) string {
	if c.Format != "" {
		return c.Format
	}
	return preset
}

// RoundTrips checks that each value is the same after it was encoded and decoded.
func RoundTrips(t *testing.T, choice string, values iter.Seq[value.Value]) {
	t.Helper()
	RoundTripsBy(t, choice, choice, values)
}

// RoundTripsBy is RoundTrips with other options for each direction.
func RoundTripsBy(t *testing.T, encode, decode string, values iter.Seq[value.Value]) {
	t.Helper()
	e, d := Encoder(t, "encode: "+encode), Decoder(t, "decode: "+decode)
	for v := range values {
		payload, err := e.Append([]byte("before"), v)
		if err != nil {
			t.Fatalf("%v: %v", v, err)
		}
		payload = payload[len("before"):]
		back, err := d.Decode(payload)
		if err != nil || !value.Equal(back, v) {
			t.Fatalf("%v was written as %q, and read as %v, %v", v, payload, back, err)
		}
	}
}

// Samples gives n values from a fixed seed.
func Samples(n int, draw func(*rand.Rand) value.Value) iter.Seq[value.Value] {
	r := rand.New(rand.NewPCG(1, 2))
	return func(yield func(value.Value) bool) {
		for i := 0; i < n && yield(draw(r)); i++ {
		}
	}
}

// Number draws from around the places where integers and floats change their ways.
func Number(r *rand.Rand) value.Value {
	n := [...]uint64{0, 1 << 8, 1 << 32, 1 << 53, 1 << 63, r.Uint64()}[r.IntN(6)] + uint64(r.IntN(5)-2)
	return [...]value.Value{value.Uint(n), value.Int(int64(n)), value.Int(-int64(n)), value.Float(float64(int32(n)) / 7)}[r.IntN(4)]
}

// Text draws text from the characters that have a meaning in some format.
func Text(r *rand.Rand) string {
	parts := []string{"a", "Z", "ü", "😀", " ", ",", ";", "=", `"`, "'", `\`, "<", "&", ">", "]]>", "#", "%", "+", "\t", "\n", "\r", "7", "-"}
	var text string
	for range r.IntN(5) {
		text += parts[r.IntN(len(parts))]
	}
	return text
}

// Any draws a value whose scalars are of the kinds up to last, at most value.KindTime.
func Any(last value.Kind) func(*rand.Rand) value.Value {
	var draw func(r *rand.Rand, depth int) value.Value
	draw = func(r *rand.Rand, depth int) value.Value {
		if depth == 0 || r.IntN(2) == 0 {
			return [...]value.Value{
				value.Null(), value.Bool(r.IntN(2) == 0), Number(r), Number(r), Number(r), value.String(Text(r)),
				value.Bytes([]byte(Text(r) + "\xff")[r.IntN(2):]), value.Time(time.Unix(r.Int64N(1<<33), r.Int64N(2))),
			}[r.IntN(int(last)+1)]
		}
		n := [...]int{0, 1, 2, 3, 40}[r.IntN(6-depth)]
		items, fields := make([]value.Value, n), make([]value.Field, n)
		for i := range n {
			items[i] = draw(r, depth-1)
			fields[i] = value.Field{Name: Text(r) + strconv.Itoa(i), Value: items[i]}
		}
		return [...]value.Value{value.List(items), value.Object(fields)}[r.IntN(2)]
	}
	return func(r *rand.Rand) value.Value { return draw(r, 2) }
}
