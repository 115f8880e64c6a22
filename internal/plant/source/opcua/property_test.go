package opcua

import (
	"math"
	"testing"

	"github.com/gopcua/opcua/ua"
	"pgregory.net/rapid"

	"sluice/internal/value"
)

func FuzzANodeIDReadsBackAsItIsPrinted(f *testing.F) {
	for _, seed := range []string{
		"nsu=urn:press;s=Force", `ns=3;s="DB 1"."a;b"`, "i=2258", "s=a;b", "nsu=a%3Bb%253B;b=AQI=", "ns=70000;i=1", "Force", "",
		"ns=1;g=09087E75-8E5E-499B-954F-F2A9603DB28A", "ns=1;g=1", "nsu=;i=1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, err := parseNode(text)
		if err != nil {
			return
		}
		again, err := parseNode(n.String())
		if err != nil || again != n {
			t.Fatalf("%q is %#v, which reads back as %#v, %v", text, n, again, err)
		}
		namespaces := []string{"standard", "other", n.uri}
		id, err := n.resolve(namespaces)
		if err != nil {
			t.Fatal(err)
		}
		browsed, err := nodeOf(id, namespaces).resolve(namespaces)
		if err != nil || browsed.String() != id.String() {
			t.Fatalf("%v is browsed as %v, %v", id, browsed, err)
		}
	})
}

func TestAnIntegerIsWrittenExactlyOrRefused(t *testing.T) {
	t.Parallel()
	ranges := map[ua.TypeID][2]int64{
		ua.TypeIDSByte: {math.MinInt8, math.MaxInt8}, ua.TypeIDByte: {0, math.MaxUint8},
		ua.TypeIDInt16: {math.MinInt16, math.MaxInt16}, ua.TypeIDUint16: {0, math.MaxUint16},
		ua.TypeIDInt32: {math.MinInt32, math.MaxInt32}, ua.TypeIDUint32: {0, math.MaxUint32},
		ua.TypeIDInt64: {math.MinInt64, math.MaxInt64}, ua.TypeIDUint64: {0, math.MaxInt64},
	}
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64().Draw(t, "n")
		for kind, limits := range ranges {
			for _, n := range []int64{n, limits[0] + n%2, limits[1] + n%2} {
				variant, err := variantOf(value.Int(n), kind, -1)
				if (err == nil) != (limits[0] <= n && n <= limits[1]) {
					t.Fatalf("%d as %v gives %v", n, kind, err)
				}
				if err != nil {
					continue
				}
				back, _ := valueOf(variant.Value())
				if variant.Type() != kind || !back.Equal(value.Int(n)) {
					t.Fatalf("%d as %v is %v, a %v", n, kind, back, variant.Type())
				}
			}
		}
	})
}
