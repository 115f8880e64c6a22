package msgpack_test

import (
	"strings"
	"testing"

	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

func TestDecode(t *testing.T) {
	formattest.Decodes(t, "msgpack", []formattest.Case{
		{Name: "the example of msgpack.org", From: "\x82\xa7compact\xc3\xa6schema\x00", Want: `{"compact":true,"schema":0}`},
		{Name: "numbers", From: "\x94\xcf\xff\xff\xff\xff\xff\xff\xff\xff\xd0\x80\xca\x41\xbb\x33\x33\xff", Want: `[18446744073709551615,-128,23.4,-1]`},
		{Name: "a number as a key, and bytes", From: "\x81\x01\xc4\x01\xff", Want: `{"1":"/w=="}`},
		{Name: "extensions", From: "\x92\xd6\xff\x00\x00\x00\x3c\xd4\x05\xff", Want: `["1970-01-01T00:01:00Z","/w=="]`},
		{Name: "a list that claims to be huge", From: "\xdd\x7f\xff\xff\xff\x01", Err: "ends too early"},
		{Name: "text that claims to be huge", From: "\xdb\x7f\xff\xff\xffa", Err: "ends too early"},
		{Name: "JSON", From: `{"a":1}`, Err: "not one MessagePack value"},
		{Name: "too deep", From: strings.Repeat("\x91", 200), Err: "limit of 128 levels"},
	})
}

func TestRoundTrip(t *testing.T) {
	formattest.RoundTrips(t, "msgpack", formattest.Samples(500, formattest.Any(value.KindTime)))
}
