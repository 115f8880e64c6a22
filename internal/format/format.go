// Package format owns the way between payloads and values: the table of formats,
// the settings that choose one, and the charsets and compression around it. Each
// kind is a package below this one, and implements package codec.
package format

import (
	"cmp"
	"slices"
	"strings"

	"sluice/internal/format/cbor"
	"sluice/internal/format/codec"
	"sluice/internal/format/csv"
	"sluice/internal/format/form"
	"sluice/internal/format/influx"
	"sluice/internal/format/json"
	"sluice/internal/format/jsonl"
	"sluice/internal/format/msgpack"
	"sluice/internal/format/number"
	"sluice/internal/format/protobuf"
	"sluice/internal/format/raw"
	"sluice/internal/format/sparkplug"
	"sluice/internal/format/text"
	"sluice/internal/format/xml"
	"sluice/internal/setting"
)

// Kinds is the table of formats.
type Kinds struct {
	Bytes     *raw.Format       `yaml:"bytes" doc:"The payload as it is."`
	String    *text.Format      `yaml:"string" doc:"Text."`
	Integer   *number.Integer   `yaml:"integer" doc:"A whole number in decimal digits."`
	Number    *number.Format    `yaml:"number" doc:"A number in decimal digits."`
	JSON      *json.Format      `yaml:"json" doc:"One JSON document."`
	JSONL     *jsonl.Format     `yaml:"jsonl" doc:"A JSON document on each line. The value is their list."`
	Form      *form.Format      `yaml:"form" doc:"A form such as a=1&b=2."`
	CBOR      *cbor.Format      `yaml:"cbor" doc:"CBOR."`
	MsgPack   *msgpack.Format   `yaml:"msgpack" doc:"MessagePack."`
	Protobuf  *protobuf.Format  `yaml:"protobuf" doc:"A Protocol Buffers message, by its type in a .proto file."`
	XML       *xml.Format       `yaml:"xml" doc:"An XML document. The value is an object with the root's name as its key."`
	CSV       *csv.Format       `yaml:"csv" doc:"A table. The value is a list with an object for each row."`
	Influx    *influx.Format    `yaml:"influx" doc:"InfluxDB's line protocol. The value is a list with an object for each line."`
	Sparkplug *sparkplug.Format `yaml:"sparkplug" doc:"Sparkplug B. The value has group, node, device, kind, time and metrics, with their names and types from the births."`
}

// Choice is the value of `decode` or `encode`: the name of a kind, or a mapping
// from that name to its options. The zero Choice is one that was left out.
type Choice struct {
	setting.Place
	Kinds `yaml:",inline"`

	name   string
	format codec.Format
	// options is the mapping under the kind's name, or nil.
	options *setting.Node
	// refused means that the choice has an error, which has been reported.
	refused bool
}

// Words lists the single values that stand for a mapping, for the schema.
func (*Choice) Words() []string { return setting.KindNames[Kinds]() }

// Decode reads `json` as well as `{json: {…}}`.
func (c *Choice) Decode(n *setting.Node, k *setting.Checker) {
	*c = Choice{}
	if n.Kind == setting.Null && n.Text != "" {
		return
	}
	defer func() { c.refused = !c.Given() }()
	if n.Kind != setting.Mapping {
		name := strings.ToLower(strings.TrimSpace(n.Text))
		if !slices.Contains(c.Words(), name) {
			k.Errorf(n.Pos, "%q is not a format; %s", n.Written(), setting.Suggest(name, c.Words(), ""))
			return
		}
		field := setting.Field{Name: name, Pos: n.Pos, Value: &setting.Node{Kind: setting.Mapping, Pos: n.Pos}}
		n = &setting.Node{Kind: setting.Mapping, Pos: n.Pos, Fields: []setting.Field{field}}
	}
	before := k.Errors()
	setting.Decode(n, c, k)
	given := setting.Kinds[codec.Format](&c.Kinds)
	switch {
	case k.Errors() > before:
	case len(given) != 1:
		k.Errorf(n.Pos, "name exactly one format, as in json or {csv: {separator: \";\"}}")
	default:
		c.name, c.format, c.options = given[0].Name, given[0].Value, n.Get(given[0].Name)
	}
}

// Named gives the kind of that name with no options. The name must be in the table.
func Named(name string) Choice {
	var c Choice
	c.Decode(&setting.Node{Kind: setting.Scalar, Text: name}, setting.NewChecker(""))
	return c
}

// Given reports whether a format was chosen.
func (c *Choice) Given() bool { return c.format != nil }

// Name is the kind's name, for messages.
func (c *Choice) Name() string { return c.name }

// Traits are those of the chosen kind, or zero if there is none.
func (c *Choice) Traits() codec.Traits {
	if c.format == nil {
		return codec.Traits{}
	}
	return c.format.Traits()
}

// Fingerprint changes when the kind, its options or a file that it reads does.
// It is the bare name if there are no options, which stored buffers rely on.
func (c *Choice) Fingerprint() string {
	if c.options == nil || len(c.options.Fields) == 0 {
		return c.name
	}
	return c.name + c.options.Fingerprint()
}

func (c *Choice) check(k *setting.Checker, use codec.Use) {
	if checked, ok := c.format.(codec.Checked); ok {
		checked.Check(k, use)
	}
}

// checkCharset finds the charset that an element states for the chosen format.
func (c *Choice) checkCharset(k *setting.Checker, name string, at setting.Pos) *charset {
	if name == "" {
		return nil
	}
	if !c.Traits().Text {
		k.Errorf(at, "charset applies to text, and the format is %s; choose a format such as string or json, or remove charset",
			cmp.Or(c.name, "not set"))
	}
	set, err := findCharset(name)
	if err != nil {
		k.Errorf(at, "%v", err)
	}
	return set
}
