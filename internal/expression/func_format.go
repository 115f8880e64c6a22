package expression

import (
	"sync"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/format"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// formatFunctions have no body here, since it depends on the format that they are given.
func formatFunctions() []function {
	return []function{
		{"decode(encoded, format, settings?)", value.KindNull, nil, "Reads bytes or text in a [format](../formats.md), given as a name or an object, as for a trigger's `decode`. The settings are `charset` and `compression`.", `decode("a;b\n1;x", {csv: {separator: ";"}}) → [{"a":1,"b":"x"}]`},
		{"encode(x, format, settings?)", value.KindNull, nil, "Writes a value in a format, as a service's `encode` does. The result is text, or bytes if the format is binary, compressed or in a charset.", `encode({a: "x y"}, "form") → "a=x+y"`},
	}
}

// formatCall compiles a call of decode() or encode(), whose format must be constant.
func (c *compiler) formatCall(f *callable, nodes []ast.Node) term {
	args, pos := c.all(nodes), c.position(nodes[1].Location().From)
	for i, arg := range args[1:] {
		if !arg.constant || i == 1 && arg.sample.Kind() != value.KindObject {
			return c.errorf(nodes[i+1], `%s() needs a fixed format and settings, as in %[1]s(x, "json", {compression: "gzip"})`, f.name)
		}
	}
	c.checkArgument(nodes[0], f.name+"()", f.param(0), args[0])
	settings := []value.Field{{Name: f.name, Value: args[1].sample}}
	if len(args) == 3 {
		settings = append(settings, args[2].sample.Fields()...)
	}
	node, before, bound := nodeOf(value.Object(settings), pos), c.k.Errors(), *f
	if f.name == "decode" {
		bound.result, bound.run = decoding(node, c.k)
	} else {
		bound.result, bound.run = encoding(node, c.k)
	}
	if c.k.Errors() > before || args[1].sample.IsNull() {
		if c.k.Errors() == before {
			c.errorAt(pos, "%s() needs the name of a format", f.name)
		}
		c.failed = true
		return unknown()
	}
	// The element must restart when a file that the format reads is edited.
	if outside := node.Outside(); outside != "" {
		c.dependOn(outside)
	}
	return invocation(&bound, args[:1])
}

func decoding(settings *setting.Node, k *setting.Checker) (value.Kind, runner) {
	d := new(format.Decoding)
	setting.Decode(settings, d, k)
	d.CheckStateless(k, "bytes")
	return d.Gives(), decodeWith(d)
}

// decodeWith pools its decoders, since any number of goroutines evaluate a Program.
func decodeWith(d *format.Decoding) runner {
	var points, commas sync.Pool
	return func(s *Scope, args []value.Value) (value.Value, error) {
		if !s.spend(args[0].Len() * 2) { // An item takes at least two bytes.
			return value.Null(), nil
		}
		pool := &points
		if s.DecimalComma {
			pool = &commas
		}
		decoder, ok := pool.Get().(*format.Decoder)
		if !ok {
			decoder = d.NewDecoder(s.DecimalComma)
		}
		defer pool.Put(decoder)
		v, err := decoder.DecodeValue(args[0])
		if d.Converts() && !s.weigh(v) {
			return value.Null(), err
		}
		return v.Clone(), err
	}
}

func encoding(settings *setting.Node, k *setting.Checker) (value.Kind, runner) {
	e := new(format.Encoding)
	setting.Decode(settings, e, k)
	e.CheckEncoding(k)
	result := value.KindBytes
	if e.GivesText() {
		result = value.KindString
	}
	return result, func(s *Scope, args []value.Value) (value.Value, error) {
		if args[0].IsNull() || !s.weigh(args[0]) {
			return value.Null(), nil
		}
		payload, err := e.Append(nil, args[0])
		if text := s.built(payload); result == value.KindString {
			return text, err
		}
		return value.Bytes(payload), err
	}
}

// nodeOf writes a constant as the config would have it.
func nodeOf(v value.Value, pos setting.Pos) *setting.Node {
	n := &setting.Node{Kind: setting.Scalar, Pos: pos, Quoted: true}
	switch v.Kind() {
	case value.KindNull:
		n.Kind, n.Text = setting.Null, "null"
	case value.KindList:
		n.Kind = setting.List
	case value.KindObject:
		n.Kind = setting.Mapping
	default:
		n.Text = string(v.AppendText(nil))
	}
	for _, item := range v.Items() {
		n.Items = append(n.Items, nodeOf(item, pos))
	}
	for _, f := range v.Fields() {
		n.Fields = append(n.Fields, setting.Field{Name: f.Name, Pos: pos, Value: nodeOf(f.Value, pos)})
	}
	return n
}

// payloadText is the variable `text`. Few configs read it beside charset or compression,
// so it is converted when it is read, and not kept for each message.
func payloadText(s *Scope) value.Value {
	payload := s.message().Payload
	if s.Decoding == nil || !s.Decoding.Converts() {
		return asString(payload)
	}
	text, err := s.Decoding.Text(payload)
	return s.take(s.built(text), err)
}
