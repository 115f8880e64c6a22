package value

import (
	"encoding/json"
	"fmt"
	"time"
)

// Any gives v as plain Go: nil, bool, int64, uint64, float64, string, []byte,
// time.Time, time.Duration, *time.Location, []any or map[string]any. Text still
// points where v's does.
func (v Value) Any() any {
	switch v.kind {
	case KindBool:
		return v.Bool()
	case KindInt:
		return v.Int()
	case KindUint:
		return v.Uint()
	case KindFloat:
		return v.Float()
	case KindString:
		return v.Str()
	case KindBytes:
		return v.Bytes()
	case KindTime:
		return v.Time()
	case KindDuration:
		return v.Duration()
	case KindZone:
		return v.Zone()
	case KindList:
		items := make([]any, v.n)
		for i, item := range v.Items() {
			items[i] = item.Any()
		}
		return items
	case KindObject:
		fields := make(map[string]any, v.n)
		for _, f := range v.Fields() {
			fields[f.Name] = f.Value.Any()
		}
		return fields
	default:
		return nil
	}
}

// FromAny gives the Value of a Go value. Maps, structs and the other types that
// it does not know are read as encoding/json writes them.
func FromAny(x any) (Value, error) {
	switch x := x.(type) {
	case nil:
		return Value{}, nil
	case Value:
		return x, nil
	case bool:
		return Bool(x), nil
	case int:
		return Int(int64(x)), nil
	case int64:
		return Int(x), nil
	case uint64:
		return Uint(x), nil
	case float64:
		return Float(x), nil
	case string:
		return String(x), nil
	case []byte:
		return Bytes(x), nil
	case time.Time:
		return Time(x), nil
	case time.Duration:
		return Duration(x), nil
	case *time.Location:
		return Zone(x), nil
	case []string:
		return fromSlice(x)
	case []any:
		return fromSlice(x)
	}
	data, err := json.Marshal(x)
	if err != nil {
		return Value{}, fmt.Errorf("a %T cannot be a value: %w", x, err)
	}
	return ParseJSON(data)
}

func fromSlice[T any](from []T) (_ Value, err error) {
	items := make([]Value, len(from))
	for i := range from {
		items[i], err = FromAny(from[i])
		if err != nil {
			return Value{}, err
		}
	}
	return List(items), nil
}
