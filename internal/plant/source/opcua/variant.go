package opcua

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/gopcua/opcua/ua"

	"sluice/internal/value"
)

func typeName(kind ua.TypeID) string {
	return strings.Replace(strings.TrimPrefix(kind.String(), "TypeID"), "Uint", "UInt", 1)
}

// goType is what gopcua encodes as that type, or nil if Sluice does not write it.
func goType(kind ua.TypeID) reflect.Type {
	return reflect.TypeOf(map[ua.TypeID]any{
		ua.TypeIDBoolean: false, ua.TypeIDSByte: int8(0), ua.TypeIDByte: uint8(0),
		ua.TypeIDInt16: int16(0), ua.TypeIDUint16: uint16(0), ua.TypeIDInt32: int32(0), ua.TypeIDUint32: uint32(0),
		ua.TypeIDInt64: int64(0), ua.TypeIDUint64: uint64(0), ua.TypeIDFloat: float32(0), ua.TypeIDDouble: float64(0),
		ua.TypeIDString: "", ua.TypeIDDateTime: time.Time{}, ua.TypeIDGUID: &ua.GUID{}, ua.TypeIDByteString: []byte{},
		ua.TypeIDXMLElement: ua.XMLElement(""), ua.TypeIDLocalizedText: &ua.LocalizedText{},
	}[kind])
}

// variantOf gives v in a node's type and value rank (Part 3, 5.6.2). What does not fit
// is refused: it is never wrapped, cut or rounded to a whole number.
func variantOf(v value.Value, kind ua.TypeID, rank int32) (*ua.Variant, error) {
	depth := 0
	for inner := v; inner.Kind() == value.KindList; inner = inner.Items()[0] {
		depth++
		if inner.Len() == 0 {
			break
		}
	}
	const scalarOrList, scalar, anyArray = -3, -1, 0
	typ := goType(kind)
	switch {
	case typ == nil || (kind == ua.TypeIDByteString && depth > 0):
		return nil, fmt.Errorf("the node's type is %s, which Sluice cannot write in this form", typeName(kind))
	case rank == scalar && depth > 0, rank == scalarOrList && depth > 1:
		return nil, fmt.Errorf("the node is a single %s, and the value is a list", typeName(kind))
	case rank >= anyArray && depth == 0:
		return nil, fmt.Errorf("the node is an array of %s; give a list", typeName(kind))
	case rank > anyArray && depth != int(rank):
		return nil, fmt.Errorf("the node is an array with %d dimensions, and the value has %d", rank, depth)
	}
	for level := range depth {
		typ = reflect.SliceOf(typ)
		if level == 0 && kind == ua.TypeIDByte {
			typ = reflect.TypeFor[ua.ByteArray]() // []byte would be a ByteString.
		}
	}
	content := reflect.New(typ).Elem()
	err := fill(content, v, kind, depth)
	if err != nil {
		return nil, err
	}
	variant, err := ua.NewVariant(content.Interface())
	if err != nil {
		return nil, errors.New("the rows of an array must have the same length")
	}
	return variant, nil
}

// fill sets an array with that many dimensions, or with none a single value.
func fill(to reflect.Value, v value.Value, kind ua.TypeID, dimensions int) error {
	if dimensions == 0 {
		if !setScalar(to, v, kind) {
			return fmt.Errorf("%s does not fit the node's type, %s", excerpt(v), typeName(kind))
		}
		return nil
	}
	if v.Kind() != value.KindList {
		return fmt.Errorf("%s stands where the array has a row", excerpt(v))
	}
	to.Set(reflect.MakeSlice(to.Type(), v.Len(), v.Len()))
	for i, item := range v.Items() {
		err := fill(to.Index(i), item, kind, dimensions-1)
		if err != nil {
			return err
		}
	}
	return nil
}

func setScalar(to reflect.Value, v value.Value, kind ua.TypeID) (ok bool) {
	switch {
	case to.CanInt(), to.CanUint():
		return setInteger(to, v)
	case to.CanFloat():
		to.SetFloat(v.Float())
		return v.IsNumber() && !math.IsInf(to.Float(), 0)
	}
	switch kind {
	case ua.TypeIDBoolean:
		to.SetBool(v.Bool())
		return v.Kind() == value.KindBool
	case ua.TypeIDDateTime:
		t, err := value.ToTime(v)
		to.Set(reflect.ValueOf(t))
		return err == nil && t.Year() > 1600 && t.Year() <= 9999
	case ua.TypeIDGUID:
		id, err := uuid.Parse(v.Str())
		to.Set(reflect.ValueOf(ua.NewGUID(id.String())))
		return err == nil
	case ua.TypeIDByteString:
		to.SetBytes(v.Bytes())
	case ua.TypeIDLocalizedText:
		to.Set(reflect.ValueOf(ua.NewLocalizedText(v.Str())))
	default:
		to.SetString(v.Str())
	}
	return v.Kind().IsText()
}

func setInteger(to reflect.Value, v value.Value) (ok bool) {
	// Beyond 2^53 a float no longer says which integer was meant.
	if f := v.Float(); v.Kind() == value.KindFloat && f == math.Trunc(f) && math.Abs(f) <= 1<<53 {
		v = value.Int(int64(f))
	}
	switch n := v.Any().(type) {
	case int64:
		if to.CanInt() {
			to.SetInt(n)
			return !to.OverflowInt(n)
		}
		to.SetUint(uint64(n))
		return n >= 0 && !to.OverflowUint(uint64(n))
	case uint64:
		if to.Kind() == reflect.Uint64 {
			to.SetUint(n)
			return true
		}
	}
	return false
}

// excerpt is the start of a value's JSON.
func excerpt(v value.Value) string {
	text := []rune(string(v.AppendJSON(nil)))
	if len(text) > 40 {
		return string(text[:40]) + "…"
	}
	return string(text)
}
