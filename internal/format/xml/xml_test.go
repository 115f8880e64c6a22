package xml_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

func TestDecode(t *testing.T) {
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("key"), 0o600); err != nil {
		t.Fatal(err)
	}
	formattest.Decodes(t, "xml", []formattest.Case{
		{Name: "all shapes", From: `<order id="007"><item n="2">A</item><note/><item>B</item></order>`,
			Want: `{"order":{"@id":"007","item":[{"@n":"2","#text":"A"},"B"],"note":null}}`},
		{Name: "indented", From: "\ufeff<?xml version=\"1.0\"?>\r\n<!-- c -->\r\n<a>\r\n  <b>\r\n    x y\r\n  </b>\r\n <c> z </c></a>\r\n\x00",
			Want: `{"a":{"b":"x y","c":" z "}}`},
		{Name: "escapes", From: `<a>R&amp;D <![CDATA[<2>]]>&#10;</a>`, Want: `{"a":"R&D <2>\n"}`},
		{Name: "prefixes", From: `<s:a xmlns:s="urn:x"><s:b>1</s:b></s:a>`, Want: `{"s:a":{"@xmlns:s":"urn:x","s:b":"1"}}`},
		{Name: "lists", Format: "{xml: {lists: [b]}}", From: `<a><b>1</b></a>`, Want: `{"a":{"b":["1"]}}`},
		{Name: "numbers", Format: "{xml: {numbers: true}}", From: `<a id="007" n="9007199254740993">1.5</a>`,
			Want: `{"a":{"@id":"007","@n":9007199254740993,"#text":1.5}}`},
		{Name: "a declared charset", From: "<?xml version='1.0' encoding='ISO-8859-1'?><a>\xb0C</a>", Want: `{"a":"°C"}`},
		{Name: "declared and set", Format: "xml\ncharset: latin1", From: "<?xml version='1.0' encoding='ISO-8859-1'?><a>\xb0C</a>", Want: `{"a":"°C"}`},
		{Name: "UTF-16", From: "\xff\xfe<\x00a\x00/\x00>\x00", Want: `{"a":null}`},
		{Name: "from .NET", From: `<?xml version="1.0" encoding="utf-16"?><a>°C</a>`, Want: `{"a":"°C"}`},

		{Name: "an undeclared charset", From: "<a>\xb0C</a>", Err: "set charset"},
		{Name: "an external entity", From: `<!DOCTYPE a [<!ENTITY e SYSTEM "file://` + secret + `">]><a>&e;</a>`, Err: "entity &e;"},
		{Name: "a bare ampersand", From: "<a>\nR&D</a>", Err: "line 2"},
		{Name: "crossed tags", From: "<a><b></a></b>", Err: "</a> closes"},
		{Name: "cut off", From: "<a><b>1</b>", Err: "ends too early"},
		{Name: "two roots", From: "<a/><a/>", Err: "second root"},
		{Name: "JSON", From: `{"a":1}`, Err: "is not XML"},
		{Name: "too deep", From: strings.Repeat("<a>", 200), Err: "limit of 128 levels"},
	})
}

func TestEncode(t *testing.T) {
	formattest.Encodes(t, "{xml: {declaration: false}}", []formattest.Case{
		{Name: "text stays data", From: `{"a":{"b":["R&D <2>",7],"@id":"\"1\"","c":null}}`, Want: `<a id="&#34;1&#34;"><b>R&amp;D &lt;2&gt;</b><b>7</b><c/></a>`},
		{Name: "a root, and a charset", Format: "{xml: {root: r}}\ncharset: latin1", From: `{"a":"°","b":1}`,
			Want: "<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>\n<r><a>\xb0</a><b>1</b></r>"},
		{Name: "no root", From: `{"a":1,"b":2}`, Err: "root: NAME"},
		{Name: "a name is no markup", From: `{"a":{"b><c":1}}`, Err: "cannot be a name"},
		{Name: "nor is an attribute's", From: `{"a":{"@b=\"1\" c":1}}`, Err: "cannot be a name"},
		{Name: "a control character", From: `{"a":"\u0001"}`, Err: "U+0001"},
	})
}

func element(r *rand.Rand, depth int) value.Value {
	text := value.String(formattest.Text(r) + "x" + formattest.Text(r))
	if depth == 0 || r.IntN(3) == 0 {
		return [...]value.Value{value.Null(), text, formattest.Number(r)}[r.IntN(3)]
	}
	fields := []value.Field{{Name: "@a", Value: value.String(formattest.Text(r) + "x")}, {Name: "#text", Value: text}}[:1+r.IntN(2)]
	for i := range r.IntN(4) {
		child := element(r, depth-1)
		if r.IntN(3) == 0 {
			child = value.List([]value.Value{child, element(r, depth-1)})
		}
		fields = append(fields, value.Field{Name: "p:ü" + strconv.Itoa(i), Value: child})
	}
	return value.Object(fields)
}

func TestRoundTrip(t *testing.T) {
	formattest.RoundTripsBy(t, "xml", "{xml: {numbers: true}}", formattest.Samples(300, func(r *rand.Rand) value.Value {
		return value.Object([]value.Field{{Name: "root", Value: element(r, 3)}})
	}))
}
