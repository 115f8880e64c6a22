package influx_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

func TestDecode(t *testing.T) {
	formattest.Decodes(t, "influx", []formattest.Case{
		{Name: "all types", From: "# note\r\nm\\ 1,room=a\\,b f=1.5,i=9007199254740993i,u=18446744073709551615u,b=T,s=\"x\\\"\" 1770798400000000001\r\n\r\nm f=1",
			Want: `[{"measurement":"m 1","tags":{"room":"a,b"},"fields":{"f":1.5,"i":9007199254740993,"u":18446744073709551615,"b":true,"s":"x\""},` +
				`"time":"2026-02-11T08:26:40.000000001Z"},{"measurement":"m","tags":{},"fields":{"f":1},"time":null}]`},
		{Name: "seconds", Format: "{influx: {precision: s}}", From: "m f=1 1770798400",
			Want: `[{"measurement":"m","tags":{},"fields":{"f":1},"time":"2026-02-11T08:26:40Z"}]`},
		{Name: "carriage returns", From: "m f=1\r", Want: `[{"measurement":"m","tags":{},"fields":{"f":1},"time":null}]`},
		{Name: "unstated milliseconds", From: "m f=1 1770798400000", Err: "precision"},
		{Name: "no field", From: "m f=1\nm", Err: "line 2"},
	})
}

func TestEncode(t *testing.T) {
	formattest.Encodes(t, "influx", []formattest.Case{
		{Name: "a whole number is a float", From: `{"measurement":"m","tags":{"z":1,"a":"x y","n":null,"e":""},"fields":{"t":21,"n":null},"time":"2026-02-11T08:26:40Z"}`,
			Want: "m,a=x\\ y,z=1 t=21 1770798400000000000\n"},
		{Name: "integers", Format: "{influx: {integers: [n], precision: s}}", From: `[{"measurement":"m","fields":{"n":3,"id":9007199254740993},"time":1770798400}]`,
			Want: "m n=3i,id=9007199254740993i 1770798400\n"},
		{Name: "nested", From: `{"measurement":"m","fields":{"a":{"b":true,"c":[1,"x"]}}}`, Want: "m a_b=true,a_c_0=1,a_c_1=\"x\"\n"},
		{Name: "a tag cannot start a line", From: `{"measurement":"m","tags":{"a":"x\nother f=1"},"fields":{"f":1}}`, Err: "line break"},
		{Name: "nor hide one", From: `{"measurement":"#m","fields":{"f":1}}`, Err: "comment"},
		{Name: "another shape", From: `{"temp":21}`, Err: "map to {measurement"},
		{Name: "only nulls", From: `{"measurement":"m","fields":{"f":null}}`, Err: "needs a field"},
	})
}

func TestRoundTrip(t *testing.T) {
	formattest.RoundTrips(t, "influx", formattest.Samples(500, func(r *rand.Rand) value.Value {
		name := func() string {
			return "n" + strings.NewReplacer("\n", "", "\r", "", "\t", "").Replace(formattest.Text(r)) + "x"
		}
		return value.List([]value.Value{value.Object([]value.Field{
			{Name: "measurement", Value: value.String(name())},
			{Name: "tags", Value: value.Object([]value.Field{{Name: name(), Value: value.String(name())}})},
			{Name: "fields", Value: value.Object([]value.Field{
				{Name: name(), Value: formattest.Number(r)}, {Name: "s", Value: value.String(formattest.Text(r))}, {Name: "b", Value: value.Bool(r.IntN(2) == 0)},
			})},
			{Name: "time", Value: value.UnixNano(1<<60 + r.Int64N(1<<60))},
		})})
	}))
}
