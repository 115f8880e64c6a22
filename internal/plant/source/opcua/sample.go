package opcua

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/gopcua/opcua/ua"

	"sluice/internal/plant/source"
	"sluice/internal/value"
)

var (
	errStructure = errors.New("the value is a structure; make a point of each member that you need, as `sluice browse` lists them")
	errNoValue   = errors.New("the node's value is null or not a finite number")
)

// sampleOf turns a status into a quality, and takes the source's time, or else the server's.
func sampleOf(data *ua.DataValue) source.Sample {
	if isBad(data.Status) {
		return source.Sample{Err: errors.New(describeStatus(data.Status))}
	}
	v, err := valueOf(data.Value.Value())
	if err == nil && v.IsNull() {
		err = errNoValue
	}
	if err != nil {
		return source.Sample{Err: err}
	}
	sample := source.Sample{Value: v, Time: unixNano(data.SourceTimestamp)}
	if sample.Time == 0 {
		sample.Time = unixNano(data.ServerTimestamp)
	}
	if data.Status&severityUncertain != 0 {
		sample.Uncertain = describeStatus(data.Status)
	}
	return sample
}

// unixNano gives 0 for the dates, such as 1601 and 9999, that stand for no time.
func unixNano(t time.Time) int64 {
	if seconds := t.Unix(); seconds <= 0 || seconds > 9e9 {
		return 0
	}
	return t.UnixNano()
}

// valueOf converts the content of a variant.
func valueOf(content any) (value.Value, error) {
	switch x := content.(type) {
	case nil:
		return value.Null(), nil
	case bool:
		return value.Bool(x), nil
	case float64:
		return value.Float(x), nil
	case float32:
		return value.Float32(x), nil
	case []byte:
		return value.Bytes(x).Clone(), nil // x points into a whole message.
	case time.Time:
		return value.Time(x), nil
	case ua.StatusCode:
		return value.String(statusName(x)), nil
	case *ua.LocalizedText:
		return value.String(x.Text), nil
	case *ua.QualifiedName:
		return value.String(x.Name), nil
	case *ua.Variant:
		return valueOf(x.Value())
	case *ua.DataValue:
		return valueOf(x.Value.Value())
	case *ua.GUID, *ua.NodeID, *ua.ExpandedNodeID:
		return value.String(fmt.Sprint(x)), nil
	}
	switch r := reflect.ValueOf(content); {
	case r.CanInt():
		return value.Int(r.Int()), nil
	case r.CanUint():
		return value.Uint(r.Uint()), nil
	case r.Kind() == reflect.String:
		return value.String(r.String()), nil
	case r.Kind() == reflect.Slice:
		return listOf(r)
	}
	return value.Null(), errStructure
}

func listOf(slice reflect.Value) (value.Value, error) {
	items := make([]value.Value, slice.Len())
	for i := range items {
		var err error
		items[i], err = valueOf(slice.Index(i).Interface())
		if err != nil {
			return value.Null(), err
		}
	}
	return value.List(items), nil
}
