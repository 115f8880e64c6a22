package format_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"

	"sluice/internal/format"
	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

func TestCharsets(t *testing.T) {
	const latin1, want = "{\"unit\":\"\xb0C\",\"K\xfcche\":21}", `{"unit":"°C","Küche":21}`
	formattest.Decodes(t, "json", []formattest.Case{
		{Name: "unstated", From: latin1, Err: "byte 10 is 0xb0; set charset"},
		{Name: "stated", Format: "json\ncharset: latin1", From: latin1, Want: want},
		{Name: "another spelling", Format: "json\ncharset: Latin-1", From: latin1, Want: want},
		{Name: "Windows", Format: "string\ncharset: cp1252", From: "\x80", Want: `"€"`},
		{Name: "Japanese", Format: "string\ncharset: shift_jis", From: "\x89\xb7\x93x", Want: `"温度"`},
		{Name: "not valid in its charset", Format: "string\ncharset: shift_jis", From: "\x89", Err: "set charset"},
		{Name: "nor in ASCII", Format: "string\ncharset: us-ascii", From: "\xb0", Err: "set charset"},
		{Name: "UTF-16 unstated", From: "\xff\xfe1\x00", Err: "charset: utf-16"},
		{Name: "UTF-16 with no mark", From: "{\x00}\x00", Err: "charset: utf-16le"},
		{Name: "UTF-16", Format: "string\ncharset: utf-16", From: "\xfe\xff\x00a\xff\xfd", Want: "\"a\ufffd\""},
		{Name: "UTF-16 cut off", Format: "string\ncharset: utf-16", From: "\xff\xfea\x00b", Err: "not valid utf-16"},
		{Name: "UTF-8 stated", Format: "string\ncharset: UTF8", From: "\xb0", Err: "set charset"},
		{Name: "a number", Format: "number", From: "\xff\xfe1\x00", Err: "charset: utf-16"},
		{Name: "a form's escapes", Format: "form", From: "u=%B0C", Err: "set charset"},
		{Name: "a form's escapes, stated", Format: "form\ncharset: latin1", From: "u=%B0C\xfc", Want: `{"u":"°Cü"}`},
		{Name: "lines", Format: "jsonl", From: latin1, Err: "set charset"},
	})
	formattest.Encodes(t, "string\ncharset: latin1", []formattest.Case{
		{Name: "fits", From: `"°C"`, Want: "\xb0C"},
		{Name: "does not fit", From: `"5 €"`, Err: "has no '€'"},
	})
}

func compress(t *testing.T, name, text string) string {
	t.Helper()
	var out bytes.Buffer
	z, err := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1))
	w := map[string]io.WriteCloser{"gzip": gzip.NewWriter(&out), "zlib": zlib.NewWriter(&out), "zstd": z}[name]
	if _, failure := io.WriteString(w, text); err != nil || failure != nil || w.Close() != nil {
		t.Fatal(err, failure)
	}
	return out.String()
}

func TestCompression(t *testing.T) {
	for name, other := range map[string]string{"gzip": "zlib", "zlib": "zstd", "zstd": "gzip"} {
		const text = `{"temp":21.5}`
		packed, remedy := compress(t, name, text), "set compression: "+name
		cases := []formattest.Case{
			{Name: name, From: packed, Want: text},
			{Name: name + " of Latin-1", Format: "string\ncharset: latin1\ncompression: " + name, From: compress(t, name, "\xb0"), Want: `"°"`},
			{Name: name + " cut off", From: packed[:len(packed)-3], Err: "damaged or cut off"},
			{Name: name + " expected", From: text, Err: "is not compressed"},
			{Name: name + " for another", Format: "json\ncompression: " + other, From: packed, Err: remedy},
			{Name: name + " past the limit", From: compress(t, name, strings.Repeat(" ", formattest.MessageLimit+1)), Err: "limits.message"},
		}
		for _, unstated := range []string{"json", "jsonl", "string", "number", "form", "csv", "xml", "influx", "cbor", "msgpack", "string\ncharset: latin1"} {
			cases = append(cases, formattest.Case{Name: name + " as " + unstated, Format: unstated, From: packed, Err: remedy})
		}
		formattest.Decodes(t, "json\ncompression: "+name, cases)
		formattest.RoundTrips(t, "json\ncharset: utf-16\ncompression: "+name, formattest.Samples(20, formattest.Any(value.KindString)))
	}
}

func TestJSONLines(t *testing.T) {
	formattest.Decodes(t, "jsonl", []formattest.Case{
		{Name: "as JSON", Format: "json", From: "{\"a\":1}\n{\"a\":2}\n", Err: "use decode: jsonl"},
		{Name: "from Windows", From: "\ufeff{\"a\":1}\r\n\r\n[2]\r\n3\r\n", Want: `[{"a":1},[2],3]`},
		{Name: "run together, and indented", From: "{\"a\":1}{\n \"a\": {\"b\":2}\n}", Want: `[{"a":1},{"a":{"b":2}}]`},
		{Name: "a date is not three numbers", From: "2026-11-12", Err: "the end of the line"},
		{Name: "a bad line", From: "{}\n{a}\n{}", Err: "line 2"},
	})
}

func TestRoundTrips(t *testing.T) {
	upToText := formattest.Any(value.KindString)
	for name, draw := range map[string]func(*rand.Rand) value.Value{
		"json": upToText, "cbor": formattest.Any(value.KindTime), "number": formattest.Number,
		"jsonl":   func(r *rand.Rand) value.Value { return value.List([]value.Value{upToText(r), upToText(r)}) },
		"integer": func(r *rand.Rand) value.Value { return value.Uint(r.Uint64()) },
		"string":  func(r *rand.Rand) value.Value { return value.String(formattest.Text(r) + "x") },
		"bytes":   func(r *rand.Rand) value.Value { return value.Bytes([]byte(formattest.Text(r) + "\xff")) },
		"form": func(r *rand.Rand) value.Value {
			return value.Object([]value.Field{{Name: formattest.Text(r), Value: value.String(formattest.Text(r))}, {Name: "b", Value: value.String("")}})
		},
	} {
		formattest.RoundTrips(t, name, formattest.Samples(300, draw))
	}
}

func TestCBORAgreesWithTheLibrary(t *testing.T) {
	d := format.NewDecoder("cbor")
	for v := range formattest.Samples(500, formattest.Any(value.KindBytes)) {
		data, err := cbor.Marshal(v.Any())
		if err != nil {
			t.Fatal(err)
		}
		if got, err := d.Decode(data); err != nil || !value.Equal(got, v) {
			t.Fatalf("%v was read as %v, %v", v, got, err)
		}
	}
}

func TestNoSettingSilentlyDoesNothing(t *testing.T) {
	for yaml, want := range map[string]string{
		"decode: jsno":                      `did you mean "json"?`,
		"decode: {json: {}, xml: {}}":       "exactly one format",
		"decode: {csv: {separatr: x}}":      `did you mean "separator"?`,
		"decode: {csv: {bom: true}}":        "bom has no effect on decode",
		"encode: {xml: {lists: [a]}}":       "lists has no effect on encode",
		"decode: cbor\ncharset: latin1":     "charset applies to text",
		"decode: json\ncharset: latin-one":  "not a charset",
		"decode: json\ncompression: brotli": "use gzip, zlib or zstd",
		"encode: null\ncompression: gzip":   "add encode",
	} {
		if err := formattest.Problem(yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", yaml, err, want)
		}
	}
}

func TestAnIdleDecoderGivesBackWhatALargePayloadTook(t *testing.T) {
	held := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const n = 100_000
	list := "[" + strings.Repeat("1,", n) + "1]"
	for settings, payload := range map[string]string{
		"json": list, "jsonl": strings.Repeat("{}\n", n), "form": strings.Repeat("a=1&", n), "csv": "a" + strings.Repeat("\n1", n),
		"xml": "<a>" + strings.Repeat("<b/>", n) + "</a>", "influx": strings.Repeat("m f=1\n", n/4),
		"msgpack":                 "\xdd\x00\x01\x86\xa0" + strings.Repeat("\x01", n),
		"json\ncompression: gzip": compress(t, "gzip", list+strings.Repeat(" ", 1<<19)),
		"string\ncharset: latin1": strings.Repeat("\xb0", 1<<20),
	} {
		d, before := formattest.Decoder(t, "decode: "+settings), held()
		if _, err := d.Decode([]byte(payload)); err != nil {
			t.Fatal(settings, err)
		}
		if grown := held() - before; grown > 180<<10 {
			t.Errorf("%q still holds %d KiB", settings, grown>>10)
		}
		runtime.KeepAlive(d)
	}
}

func FuzzDecoders(f *testing.F) {
	for _, seed := range []string{
		"a=1&b=%20", " 18,5\r\n", "\ufeff{}\x00", unhex("bf7f61616162ff9f01c24102f93e00ffa1010203ff"), "a,b\n\"1\",2", "<a b='1'>x<c/><c/></a>",
		"m,a=b f=1i 1770798400000000000", "\x82\x01\xd6\xff\x00\x00\x00\x3c\xa1a\x91\xc0", "\x52\x02\x01\x02\x5a\x02\x12\x00\x6a\x02\x08\x01",
	} {
		f.Add([]byte(seed))
	}
	decoders := []*format.Decoder{formattest.Decoder(f, "decode: {protobuf: {file: ../protobuf/testdata/reading.proto, message: Reading}}")}
	for _, name := range formattest.Plain() {
		decoders = append(decoders, format.NewDecoder(name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, d := range decoders {
			v, err := d.Decode(data)
			if out := v.AppendJSON(nil); err == nil && (!json.Valid(out) || !utf8.Valid(out) || !value.Equal(v.Clone(), v)) {
				t.Fatalf("%q gave %s", data, out)
			}
		}
	})
}

func TestFlagsAreReadAsAConfigIs(t *testing.T) {
	if _, err := format.ParseDecoding("jsno", "", ""); err == nil || !strings.Contains(err.Error(), `did you mean "json"?`) {
		t.Errorf("got %v", err)
	}
	d, err := format.ParseDecoding("{csv: {columns: [a]}}", "latin1", "")
	if err != nil {
		t.Fatal(err)
	}
	if v, err := d.NewDecoder(false).Decode([]byte("\xb0")); err != nil || v.String() != `[{"a":"°"}]` {
		t.Errorf("got %v, %v", v, err)
	}
}
