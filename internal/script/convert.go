package script

import (
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"time"

	"github.com/dop251/goja"

	"sluice/internal/value"
)

const (
	// maxSafeInteger is the largest whole number that JavaScript tells from its neighbours.
	maxSafeInteger = 1<<53 - 1
	// maxConverted bounds a call's arguments and result together, at itemSize for each value besides its text.
	maxConverted = 32 << 20
	itemSize     = 32
)

var (
	errTooLarge = errors.New("the script's arguments and result are past the limit of a million items or 32 MiB; pass and return less")
	errTooDeep  = fmt.Errorf("the script's result holds itself, or nests deeper than the limit of %d levels", value.MaxDepth)
)

func (r *runtime) count(items, bytes int64) {
	if items > maxConverted || int64(r.converted)+items*itemSize+bytes > maxConverted {
		panic(errTooLarge)
	}
	r.converted += int(items*itemSize + bytes)
}

// toScript copies v, so that the script may change what it is given.
func (r *runtime) toScript(v value.Value) goja.Value {
	switch kind := v.Kind(); {
	case v.IsBinary():
		r.count(int64(v.Len()), 0)
		r.items = slices.Grow(r.items[:0], v.Len())
		for _, b := range v.Bytes() {
			r.items = append(r.items, b)
		}
		return r.NewArray(r.items...)
	case kind == value.KindList:
		r.count(int64(v.Len()), 0)
		items := make([]any, v.Len())
		for i, item := range v.Items() {
			items[i] = r.toScript(item)
		}
		return r.NewArray(items...)
	case kind == value.KindObject:
		r.count(int64(v.Len()), 0)
		object := r.NewObject()
		for _, f := range v.Fields() {
			// Set would take a field named __proto__ for the object's prototype.
			check(object.DefineDataProperty(f.Name, r.toScript(f.Value), goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE))
		}
		return object
	case kind == value.KindUint:
		return r.ToValue(new(big.Int).SetUint64(v.Uint()))
	case kind == value.KindInt && (v.Int() > maxSafeInteger || v.Int() < -maxSafeInteger):
		return r.ToValue(big.NewInt(v.Int()))
	case kind == value.KindTime:
		if r.date == nil {
			r.dateConstructor()()
		}
		return must(r.New(r.date, r.ToValue(v.Time().UnixMilli())))
	case kind == value.KindDuration:
		return r.ToValue(float64(v.Duration()) / float64(time.Millisecond))
	case kind == value.KindZone:
		return r.ToValue(v.Zone().String())
	default:
		return r.ToValue(v.Any())
	}
}

// fromScript follows JSON.stringify, but keeps what that would lose: BigInt, Date, Map and Set.
func (r *runtime) fromScript(v goja.Value, depth int) value.Value {
	if object, ok := v.(*goja.Object); ok {
		return r.fromObject(object, depth+1)
	}
	if _, symbol := v.(*goja.Symbol); symbol || v == nil {
		return value.Null()
	}
	return r.fromPrimitive(v.Export())
}

func (r *runtime) fromPrimitive(exported any) value.Value {
	switch x := exported.(type) {
	case bool:
		return value.Bool(x)
	case int64:
		return value.Int(x)
	case float64:
		if x == 0 { // JSON.stringify writes -0 as 0.
			return value.Int(0)
		}
		return value.Float(x)
	case string:
		r.count(0, int64(len(x)))
		return value.String(x)
	case time.Time:
		return value.Time(x.UTC())
	case *big.Int:
		if x.IsInt64() {
			return value.Int(x.Int64())
		} else if x.IsUint64() {
			return value.Uint(x.Uint64())
		}
		panic(errors.New("the script's result has a BigInt of more than 64 bits; return it as text, with toString()"))
	default:
		return value.Null()
	}
}

func (r *runtime) fromObject(o *goja.Object, depth int) value.Value {
	if depth > value.MaxDepth {
		panic(errTooDeep)
	}
	switch o.ClassName() {
	case "Array":
		return r.fromArray(o, depth)
	case "Date", "Number", "Boolean":
		return r.fromPrimitive(o.Export())
	case "String", "Error", "RegExp":
		return r.fromPrimitive(o.String())
	}
	if toJSON, ok := goja.AssertFunction(o.Get("toJSON")); ok {
		return r.fromScript(must(toJSON(o)), depth)
	}
	switch exports := o.ExportType(); {
	case exports == nil || exports.Kind() == reflect.Func:
		return value.Null()
	case exports == reflect.TypeFor[*goja.Promise]():
		return r.fromPromise(o, depth)
	case exports == reflect.TypeFor[goja.ArrayBuffer]():
		buffer, _ := o.Export().(goja.ArrayBuffer)
		r.count(0, int64(len(buffer.Bytes())))
		return value.Bytes(buffer.Bytes())
	case exports == reflect.TypeFor[[][2]any](): // a Map
		var fields []value.Field
		for _, pair := range r.fromIterable(o, depth).Items() {
			if entry := pair.Items(); len(entry) == 2 {
				fields = append(fields, value.Field{Name: string(entry[0].AppendText(nil)), Value: entry[1]})
			}
		}
		return value.Object(fields)
	case exports.Kind() == reflect.Slice: // a Set or a typed array
		return r.fromIterable(o, depth)
	}
	names := o.Keys()
	fields := make([]value.Field, 0, len(names))
	for _, name := range names {
		r.count(1, int64(len(name)))
		field := o.Get(name)
		if _, function := goja.AssertFunction(field); !function && !goja.IsUndefined(field) {
			fields = append(fields, value.Field{Name: name, Value: r.fromScript(field, depth)})
		}
	}
	return value.Object(fields)
}

func (r *runtime) fromArray(o *goja.Object, depth int) value.Value {
	length := o.Get("length").ToInteger()
	r.count(length, 0)
	items := make([]value.Value, length)
	for i := range items {
		items[i] = r.fromScript(o.GetIdx(int64(i)), depth)
	}
	return value.List(items)
}

func (r *runtime) fromIterable(o *goja.Object, depth int) value.Value {
	var items []value.Value
	r.ForOf(o, func(item goja.Value) bool {
		r.count(1, 0)
		items = append(items, r.fromScript(item, depth))
		return true
	})
	return value.List(items)
}

func (r *runtime) fromPromise(o *goja.Object, depth int) value.Value {
	promise, _ := o.Export().(*goja.Promise)
	switch promise.State() {
	case goja.PromiseStateFulfilled:
		return r.fromScript(promise.Result(), depth)
	case goja.PromiseStateRejected:
		panic(promise.Result())
	default:
		panic(errors.New("the script gave a promise that never settles; a script has nothing to wait for"))
	}
}
