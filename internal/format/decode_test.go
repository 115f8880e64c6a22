package format_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"sluice/internal/format"
	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

func unhex(s string) string {
	b, err := hex.DecodeString(s)
	if err != nil {
		panic(err)
	}
	return string(b)
}

func TestDecode(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, c := range []struct {
		name, format, payload string
		comma                 bool
		want, wantErr         string
	}{
		{name: "64-bit ids keep every digit", format: "json", payload: `[9007199254740993,18446744073709551615,-9223372036854775808]`, want: `[9007199254740993,18446744073709551615,-9223372036854775808]`},
		{name: "bare nan is null", format: "json", payload: `{"a":nan,"b":2,"c":[NaN,-nan,inf,-Infinity]}`, want: `{"a":null,"b":2,"c":[null,null,null,null]}`},
		{name: "mark and NUL around JSON", format: "json", payload: "\ufeff {\"a\": 1}\r\n\x00", want: `{"a":1}`},
		{name: "mark and NUL around a string", format: "string", payload: "\ufeff on \x00", want: `" on "`},
		{name: "mark and NUL around a number", format: "number", payload: "\ufeff 1.50\r\n\x00", want: `1.5`},
		{name: "mark and NUL around a form", format: "form", payload: "\ufeffa=1\r\n\x00", want: `{"a":"1"}`},
		{name: "bytes keep mark and NUL", format: "bytes", payload: "\ufeffa\x00", want: `"77u/YQA="`},
		{name: "a comma names the setting", format: "number", payload: "18,5", wantErr: `decimal: ","`},
		{name: "a comma in an integer too", format: "integer", payload: "18,5", wantErr: `decimal: ","`},
		{name: "a comma with the setting", format: "number", payload: "18,5", comma: true, want: "18.5"},
		{name: "a point with the setting", format: "number", payload: "1.234", comma: true, wantErr: "has a point"},
		{name: "grouped digits", format: "number", payload: "1,234.5", wantErr: "not a number"},

		{name: "numbers are plain", format: "json", payload: `[1e3,-3.000,0.10,-0,-0.0,1E-7,1e21,1e999,0.1234567890123456789]`, want: `[1000,-3,0.1,0,0,0.0000001,1e+21,null,0.12345678901234568]`},
		{name: "a repeated key", format: "json", payload: `{"a":1,"b":2,"\u0061":3}`, want: `{"a":3,"b":2}`},
		{name: "escapes", format: "json", payload: `"\ud83d\ude00\ud83d\/\n\u0001\""`, want: "\"😀\ufffd/\\n\\u0001\\\"\""},
		{name: "Latin-1 in JSON", format: "json", payload: "\"\xb0C\"", wantErr: "set charset"},
		{name: "Latin-1 in a string", format: "string", payload: "\xb0C", wantErr: "set charset"},
		{name: "only space", format: "json", payload: " \r\n", want: "null"},
		{name: "at the depth limit", format: "json", payload: nested(value.MaxDepth), want: nested(value.MaxDepth)},
		{name: "past the depth limit", format: "json", payload: nested(value.MaxDepth + 1), wantErr: "limit of 128 levels"},
		{name: "single quotes", format: "json", payload: `{'a':1}`, wantErr: "at byte 2, where a name in double quotes"},
		{name: "a last comma", format: "json", payload: `[1,]`, wantErr: "at byte 4, where a value"},
		{name: "two documents", format: "json", payload: "{}\n{}", wantErr: "decode: jsonl"},
		{name: "cut off in a word", format: "json", payload: `[tr`, wantErr: "ends too early"},
		{name: "binary as JSON", format: "json", payload: "\xa1\x01", wantErr: "decode: bytes or cbor"},

		{name: "a signed integer", format: "integer", payload: "+7", want: "7"},
		{name: "a whole float", format: "integer", payload: "7.0", want: "7"},
		{name: "a fraction", format: "integer", payload: "7.5", wantErr: "use decode: number"},
		{name: "too many digits", format: "integer", payload: "-9223372036854775809", wantErr: "64-bit"},
		{name: "hex is not decimal", format: "number", payload: "0x10", wantErr: "not a number"},
		{name: "underscores", format: "number", payload: "1_0", wantErr: "not a number"},

		{name: "form escapes", format: "form", payload: "b=x+y%26&&a=1;2&b2=", want: `{"b":"x y&","a":"1;2","b2":""}`},
		{name: "not a form", format: "form", payload: "Offline", wantErr: "has no ="},
		{name: "a bare percent sign", format: "form", payload: "h=5%", wantErr: "%25"},

		{name: "CBOR keeps key order", format: "cbor", payload: unhex("a3617a01616182f5f62041ff"), want: `{"z":1,"a":[true,null],"-1":"/w=="}`},
		{name: "CBOR integers", format: "cbor", payload: unhex("841bffffffffffffffff3b7fffffffffffffffc2420100c34100"), want: `[18446744073709551615,-9223372036854775808,256,-1]`},
		{name: "CBOR floats", format: "cbor", payload: unhex("84f93e00fa41bb3333fb3ff199999999999af97e00"), want: `[1.5,23.4,1.1,null]`},
		{name: "CBOR of no stated length", format: "cbor", payload: unhex("bf7f61616162ff9f0102ffff"), want: `{"ab":[1,2]}`},
		{name: "CBOR time", format: "cbor", payload: unhex("c11a514b67b0"), want: `"2013-03-21T20:04:00Z"`},
		{name: "CBOR cut off", format: "cbor", payload: unhex("8301"), wantErr: "not CBOR"},
		{name: "CBOR that claims to be huge", format: "cbor", payload: unhex("9b00000fffffffffff"), wantErr: "not CBOR"},
		{name: "CBOR too deep", format: "cbor", payload: strings.Repeat("\x81", 200) + "\x01", wantErr: "128"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v, err := (&format.Decoding{Decode: format.Named(c.format)}).NewDecoder(c.comma).Decode([]byte(c.payload))
			if c.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), c.wantErr) {
					t.Fatalf("got %v, %v; want an error with %q", v, err, c.wantErr)
				}
			} else if err != nil || v.String() != c.want {
				t.Fatalf("got %v, %v; want %s", v, err, c.want)
			}
		})
	}
}

func TestEmptyPayloadIsNull(t *testing.T) {
	for _, name := range formattest.Plain() {
		if v, err := format.NewDecoder(name).Decode(nil); err != nil || !v.IsNull() {
			t.Errorf("%s: got %v, %v", name, v, err)
		}
	}
}

func TestTooManyCBORValuesAreRefused(t *testing.T) {
	half := "\x9a\x00\x0f\x42\x40" + strings.Repeat("\x00", value.MaxItems/2)
	if _, err := format.NewDecoder("cbor").Decode([]byte("\x82" + half + half)); err == nil {
		t.Error("CBOR past the limit was taken")
	}
}
