package script

import (
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dop251/goja"
)

// goja's Date works in the machine's zone and has no setting for another. This file
// makes it work in UTC, so that no result depends on the machine.

var (
	hasZone     = regexp.MustCompile(`(?i)(\d|\b)(Z|UTC?|GMT|[ECMP][SD]T)\b|:\d\d(\.\d+)?\s*([AP]M\s*)?[+-]\d`)
	isoDate     = regexp.MustCompile(`^([+-]\d\d)?\d{4}(-\d\d){0,2}$`)
	isoDateTime = regexp.MustCompile(`\dT\d`)
)

// dateWrapper is in JavaScript because a constructor written in Go cannot give a string, as Date() must.
var dateWrapper = sync.OnceValue(func() *goja.Program {
	return goja.MustCompile("", `build => function Date(...args) { return build(new.target, ...args) }`, true)
})

// inUTC adds the zone to the text of a time that has none.
func inUTC(text string) string {
	switch {
	case hasZone.MatchString(text) || isoDate.MatchString(text):
		return text
	case isoDateTime.MatchString(text):
		return text + "Z"
	default:
		return text + " UTC"
	}
}

// dateConstructor takes hold of goja's Date, and gives a function that makes ours from it, once.
func (r *runtime) dateConstructor() func() goja.Value {
	native := r.Get("Date").ToObject(r.Runtime)
	return func() goja.Value {
		if r.date == nil {
			r.date = r.wrapDate(native)
		}
		return r.date
	}
}

func (r *runtime) wrapDate(native *goja.Object) goja.Value {
	prototype := native.Get("prototype").ToObject(r.Runtime)
	r.setUTCMethods(prototype)
	parse, _ := goja.AssertFunction(native.Get("parse"))
	fromParts, _ := goja.AssertFunction(native.Get("UTC"))
	construct, _ := goja.AssertConstructor(native)
	parseInUTC := func(call goja.FunctionCall) goja.Value {
		return must(parse(native, r.ToValue(inUTC(strings.TrimSpace(call.Argument(0).String())))))
	}
	build := func(call goja.FunctionCall) goja.Value {
		target, args := call.Arguments[0], call.Arguments[1:]
		switch {
		case goja.IsUndefined(target): // called without new
			return r.ToValue(r.now().UTC().Format(dateLayout + " " + timeLayout))
		case len(args) > 1:
			args = []goja.Value{must(fromParts(native, args...))}
		case len(args) == 1 && goja.IsString(args[0]):
			args = []goja.Value{parseInUTC(goja.FunctionCall{Arguments: args})}
		}
		return must(construct(target.ToObject(r.Runtime), args...))
	}
	wrap, _ := goja.AssertFunction(must(r.RunProgram(dateWrapper())))
	date := must(wrap(nil, r.ToValue(build))).ToObject(r.Runtime)
	check(date.Set("prototype", prototype))
	check(date.Set("now", native.Get("now")))
	check(date.Set("UTC", native.Get("UTC")))
	check(date.Set("parse", parseInUTC))
	check(prototype.Set("constructor", date))
	return date
}

const (
	dateLayout = "Mon Jan 02 2006"
	timeLayout = "15:04:05 GMT+0000 (Coordinated Universal Time)"
)

func (r *runtime) setUTCMethods(prototype *goja.Object) {
	for _, unit := range [...]string{"FullYear", "Month", "Date", "Hours", "Minutes", "Seconds"} {
		check(prototype.Set("get"+unit, prototype.Get("getUTC"+unit)))
		check(prototype.Set("set"+unit, prototype.Get("setUTC"+unit)))
	}
	check(prototype.Set("getDay", prototype.Get("getUTCDay")))
	check(prototype.Set("getTimezoneOffset", func(goja.FunctionCall) goja.Value { return r.ToValue(0) }))
	for _, method := range [...]struct{ name, layout string }{
		{"toString", dateLayout + " " + timeLayout}, {"toDateString", dateLayout}, {"toTimeString", timeLayout},
		{"toLocaleString", "01/02/2006, 15:04:05"}, {"toLocaleDateString", "01/02/2006"}, {"toLocaleTimeString", "15:04:05"},
	} {
		check(prototype.Set(method.name, func(call goja.FunctionCall) goja.Value {
			if t, valid := call.This.Export().(time.Time); valid {
				return r.ToValue(t.UTC().Format(method.layout))
			}
			return r.ToValue("Invalid Date")
		}))
	}
}
