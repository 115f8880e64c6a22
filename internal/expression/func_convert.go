package expression

import (
	"fmt"
	"math"
	"unicode/utf8"

	"sluice/internal/format"
	"sluice/internal/value"
)

func conversionFunctions() []function {
	return []function{
		{"number(x)", value.KindFloat, toNumber, "Text as a number, by the rules of `decode: number` and the trigger's `decimal`. True is 1 and false is 0.", `number(" 7.50") → 7.5`},
		{"int(x)", value.KindInt, toInt, "As `number`, with the fraction cut off.", `int("-7.9") → -7`},
		{"float(x)", value.KindFloat, toFloat, "As `number`, but always a float.", `float("2") / 4 → 0.5`},
		{"string(x)", value.KindString, toString, "As text: bytes as they are, a time as RFC 3339, lists and objects as JSON.", `string(1e6) → "1000000"`},
		{"bytes(x)", value.KindBytes, toBytes, "Text, or a list of numbers from 0 to 255, as bytes, which JSON shows in base64.", `bytes("hi") → "aGk="`},
		{"toJSON(x)", value.KindString, toJSON, "As compact JSON.", `toJSON({a: [1]}) → "{\"a\":[1]}"`},
		{"fromJSON(text)", value.KindNull, decodeWith(&format.Decoding{Decode: format.Named("json")}), "Reads JSON, as `decode: json` does.", `fromJSON("[1, nan]") → [1,null]`},
		{"type(x)", value.KindString, typeName, "`nil`, `bool`, `int`, `uint`, `float`, `string`, `bytes`, `array`, `map`, `time.Time`, `time.Duration` or `time.Location`.", `type(1.5) → "float"`},
		{"len(x)", value.KindInt, length, "The number of items, fields, characters of a string, or bytes.", `len("Außen") → 5`},
		{"raw(x)", value.KindNull, func(_ *Scope, args []value.Value) (value.Value, error) { return args[0], nil }, "In a template, fills the value in with no escaping and no check.", `raw("a/b") → "a/b"`},
	}
}

func toNumber(s *Scope, args []value.Value) (value.Value, error) {
	switch v := args[0]; {
	case v.IsNull() || v.IsNumber():
		return v, nil
	case v.Kind().IsText():
		s.spend(v.Len() / bytesPerStep)
		return value.ParseNumber(v.Str(), s.DecimalComma)
	case v.Bool():
		return value.Int(1), nil
	case v.Kind() == value.KindBool:
		return value.Int(0), nil
	case v.Kind() == value.KindTime || v.Kind() == value.KindDuration:
		return value.Null(), fmt.Errorf("%s has no one number; use a method such as .Unix() or .Seconds()", v.Kind())
	default:
		return value.Null(), fmt.Errorf("%s cannot be made a number", v.Kind())
	}
}

func toInt(s *Scope, args []value.Value) (value.Value, error) {
	n, err := toNumber(s, args)
	if n.Kind() == value.KindFloat {
		n = value.Float(math.Trunc(n.Float())).Whole()
	}
	return n, err
}

func toFloat(s *Scope, args []value.Value) (value.Value, error) {
	n, err := toNumber(s, args)
	if n.IsNumber() {
		n = value.Float(n.Float())
	}
	return n, err
}

func toString(s *Scope, args []value.Value) (value.Value, error) {
	switch v := args[0]; {
	case v.Kind().IsText():
		return value.String(v.Str()), nil
	case v.IsNull() || !s.weigh(v):
		return value.Null(), nil
	default:
		return s.built(v.AppendText(nil)), nil
	}
}

// built pays for text that was just made.
func (s *Scope) built(text []byte) value.Value {
	s.spend(len(text) / bytesPerStep)
	return asString(text)
}

func toBytes(s *Scope, args []value.Value) (value.Value, error) {
	switch v := args[0]; {
	case v.IsNull():
		return v, nil
	case v.Kind().IsText():
		return value.Bytes(v.Bytes()), nil
	case v.Kind() == value.KindList:
		return packed(s, v, 1, "bytes() takes whole numbers from 0 to 255, not %s; for 16-bit registers, use fromRegisters()")
	default:
		return value.Null(), fmt.Errorf("bytes() needs text or a list of numbers, not %s; convert it with string()", describe(v))
	}
}

func toJSON(s *Scope, args []value.Value) (value.Value, error) {
	if !s.weigh(args[0]) {
		return value.Null(), nil
	}
	return s.built(args[0].AppendJSON(nil)), nil
}

func typeName(_ *Scope, args []value.Value) (value.Value, error) {
	return value.String([...]string{
		value.KindNull: "nil", value.KindBool: "bool", value.KindInt: "int", value.KindUint: "uint", value.KindFloat: "float",
		value.KindString: "string", value.KindBytes: "bytes", value.KindTime: "time.Time", value.KindDuration: "time.Duration",
		value.KindZone: "time.Location", value.KindList: "array", value.KindObject: "map",
	}[args[0].Kind()]), nil
}

func length(s *Scope, args []value.Value) (value.Value, error) {
	switch v := args[0]; {
	case v.IsNull():
		return v, nil
	case v.IsBinary() || v.Kind() >= value.KindList:
		return value.Int(int64(v.Len())), nil
	case v.Kind() == value.KindString:
		s.spend(v.Len() / bytesPerStep)
		return value.Int(int64(utf8.RuneCountInString(v.Str()))), nil
	default:
		return value.Null(), fmt.Errorf("%s has no length", v.Kind())
	}
}
