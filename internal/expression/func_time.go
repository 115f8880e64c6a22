package expression

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/setting"
	"sluice/internal/value"
)

func timeFunctions() []function {
	return []function{
		{"now(zone?)", value.KindTime, now, "The trigger's clock: when the message arrived, or the timer fell due.", `now() - now() → "0s"`},
		{"date(x, format?, place?)", value.KindTime, date, "A time from text or from an epoch number. The format is a Go layout for text, and `s`, `ms`, `us` or `ns` for a number; left out or empty, it is found from the value. The place is the zone of text that names none, by default UTC; it may also come second.", `date("14.07.2026 15:20", "02.01.2006 15:04", "Europe/Berlin") → "2026-07-14T13:20:00Z"`},
		{"duration(text)", value.KindDuration, duration, "A duration such as `90s`, `1h30m` or `2d`.", `duration("90s") → "1m30s"`},
		{"timezone(zone)", value.KindZone, timezone, "A zone by its IANA name, or by an offset such as `+05:30`. Wherever a zone is needed, its name will do too.", `timezone("Asia/Tokyo") → "Asia/Tokyo"`},
	}
}

func timeMethods() []function {
	const (
		number, boolean = value.KindInt, value.KindBool
		noon            = `date("2026-02-11T12:30:45.5Z")`
	)
	return []function{
		{"time.Year()", number, part(time.Time.Year), "The year, in the time's zone, as are the parts below.", noon + `.Year() → 2026`},
		{"time.Month()", number, part(time.Time.Month), "From 1 to 12.", noon + `.Month() → 2`},
		{"time.Day()", number, part(time.Time.Day), "The day of the month.", noon + `.Day() → 11`},
		{"time.Weekday()", number, part(time.Time.Weekday), "From 0 for Sunday to 6.", noon + `.Weekday() → 3`},
		{"time.YearDay()", number, part(time.Time.YearDay), "The day of the year.", noon + `.YearDay() → 42`},
		{"time.Hour()", number, part(time.Time.Hour), "From 0 to 23.", noon + `.Hour() → 12`},
		{"time.Minute()", number, part(time.Time.Minute), "From 0 to 59.", noon + `.Minute() → 30`},
		{"time.Second()", number, part(time.Time.Second), "From 0 to 59.", noon + `.Second() → 45`},
		{"time.Nanosecond()", number, part(time.Time.Nanosecond), "Within the second.", noon + `.Nanosecond() → 500000000`},
		{"time.Unix()", number, part(time.Time.Unix), "Seconds since 1970.", `date(7).Unix() → 7`},
		{"time.UnixMilli()", number, part(time.Time.UnixMilli), "Milliseconds since 1970.", `date(7).UnixMilli() → 7000`},
		{"time.UnixMicro()", number, part(time.Time.UnixMicro), "Microseconds since 1970.", `date(7).UnixMicro() → 7000000`},
		{"time.UnixNano()", number, part(time.Time.UnixNano), "Nanoseconds since 1970.", `date(7).UnixNano() → 7000000000`},
		{"time.Format(layout)", value.KindString, formatTime, "As text, by a Go layout: how you would write 2006-01-02 15:04:05. One that ends in Z, UTC or GMT gives UTC.", noon + `.Format("02.01. 15:04") → "11.02. 12:30"`},
		{"time.In(zone)", value.KindTime, inZone, "The same moment in another zone.", noon + `.In("Asia/Tokyo").Hour() → 21`},
		{"time.UTC()", value.KindTime, onTime(func(t time.Time) value.Value { return value.Time(t.UTC()) }), "The same moment in UTC.", `date("2026-02-11T12:00:00+02:00").UTC().Hour() → 10`},
		{"time.Location()", value.KindZone, onTime(func(t time.Time) value.Value { return value.Zone(t.Location()) }), "The time's zone.", `date(0).Location() → "UTC"`},
		{"time.IsZero()", boolean, onTime(func(t time.Time) value.Value { return value.Bool(t.IsZero()) }), "Whether it is the start of the year 1.", `date(0).IsZero() → false`},
		{"time.Add(duration)", value.KindTime, onBoth(value.Add), "The same as `+`.", `date(0).Add(duration("1h")) → "1970-01-01T01:00:00Z"`},
		{"time.Sub(time)", value.KindDuration, onBoth(value.Subtract), "The same as `-`.", `date(60).Sub(date(0)) → "1m0s"`},
		{"time.AddDate(years, months, days)", value.KindTime, addDate, "Moved by the calendar.", `date(0).AddDate(0, 1, 1) → "1970-02-02T00:00:00Z"`},
		{"time.Before(time)", boolean, ordered(-1), "The same as `<`.", `date(0).Before(date(1)) → true`},
		{"time.After(time)", boolean, ordered(1), "The same as `>`.", `date(0).After(date(1)) → false`},
		{"time.Equal(time)", boolean, ordered(0), "Whether they are the same moment.", `date(0).Equal(date(0)) → true`},
		{"time.Compare(time)", number, compareTimes, "-1, 0 or 1.", `date(0).Compare(date(1)) → -1`},
		{"x.Truncate(duration)", value.KindNull, toMultiple(time.Time.Truncate, time.Duration.Truncate), "A time or a duration, rounded down to a multiple.", noon + `.Truncate(duration("1h")) → "2026-02-11T12:00:00Z"`},
		{"x.Round(duration)", value.KindNull, toMultiple(time.Time.Round, time.Duration.Round), "A time or a duration, rounded to the nearest multiple.", `duration("100s").Round(duration("1m")) → "2m0s"`},
		{"x.String()", value.KindString, toString, "The same as `string`.", `duration("1h").String() → "1h0m0s"`},
		{"duration.Hours()", number, measure(time.Duration.Hours), "In hours.", `duration("90m").Hours() → 1.5`},
		{"duration.Minutes()", number, measure(time.Duration.Minutes), "In minutes.", `duration("90s").Minutes() → 1.5`},
		{"duration.Seconds()", number, measure(time.Duration.Seconds), "In seconds.", `duration("1m").Seconds() → 60`},
		{"duration.Milliseconds()", number, wholeUnits(time.Millisecond), "In whole milliseconds.", `duration("1s").Milliseconds() → 1000`},
		{"duration.Microseconds()", number, wholeUnits(time.Microsecond), "In whole microseconds.", `duration("1ms").Microseconds() → 1000`},
		{"duration.Nanoseconds()", number, wholeUnits(time.Nanosecond), "In nanoseconds.", `duration("1us").Nanoseconds() → 1000`},
		{"duration.Abs()", value.KindDuration, onDuration(func(d time.Duration) value.Value { return value.Duration(d.Abs()) }), "Without its sign.", `duration("-1s").Abs() → "1s"`},
	}
}

// zone gives the zone that v is or names. Null is UTC.
func (s *Scope) zone(v value.Value) (*time.Location, error) {
	const stepsToLoad = 10_000
	if v.IsNull() || v.Kind() == value.KindZone {
		return v.Zone(), nil
	}
	return s.zones.get(v.Str(), func(name string) (*time.Location, error) {
		s.spend(stepsToLoad)
		return value.LoadZone(name)
	})
}

func timezone(s *Scope, args []value.Value) (value.Value, error) {
	zone, err := s.zone(args[0])
	return value.Zone(zone), err
}

func inZone(s *Scope, args []value.Value) (value.Value, error) {
	zone, err := s.zone(args[1])
	if err != nil {
		return value.Null(), err
	}
	return value.Time(args[0].Time().In(zone)), nil
}

func now(s *Scope, args []value.Value) (value.Value, error) {
	return inZone(s, []value.Value{value.UnixNano(s.Now), optional(args, 0)})
}

// namesZone tells a zone from a layout or a unit: a layout has digits, and does
// not start with a sign as an offset does.
func namesZone(v value.Value) bool {
	text := v.Str()
	return v.Kind() == value.KindZone || len(text) > len("µs") && !strings.ContainsAny(text, "0123456789") ||
		text == "UTC" || strings.HasPrefix(text, "Etc/") || strings.IndexAny(text, "+-") == 0
}

func date(s *Scope, args []value.Value) (value.Value, error) {
	const stepsToParse = 64
	x, pattern, place := args[0], optional(args, 1), optional(args, 2)
	if x.Kind() == value.KindZone { // expr's own order, for timezone(…) | date(…)
		x, pattern, place = pattern, place, x
	} else if len(args) == 2 && namesZone(pattern) {
		pattern, place = value.Null(), pattern
	}
	zone, err := s.zone(place)
	if err != nil || x.IsNull() || !s.spend(stepsToParse+x.Len()+pattern.Len()) {
		return value.Null(), err
	}
	var t time.Time
	switch layout := pattern.Str(); {
	case !pattern.IsNull() && !pattern.Kind().IsText():
		err = fmt.Errorf("the format of date() is text, not %s", pattern.Kind())
	case layout == "":
		t, err = value.ToTimeIn(x, zone, s.Now)
	case len(layout) > len("µs") && (x.Kind().IsText() || x.Kind() == value.KindInt):
		t, err = parseTime(x, layout, zone)
	default:
		if x, err = toNumber(s, []value.Value{x}); err != nil || x.IsNull() {
			return value.Null(), err
		}
		t, err = value.FromEpoch(x, layout)
	}
	if !place.IsNull() {
		t = t.In(zone)
	}
	return value.Time(t), err
}

// parseTime also takes digits that came as a number, and so lost a leading zero.
func parseTime(x value.Value, layout string, zone *time.Location) (time.Time, error) {
	text := x.Str()
	if x.IsNumber() {
		text = fmt.Sprintf("%0*d", len(layout), x.Int())
	}
	return value.ParseTime(layout, text, zone)
}

// checkDate refuses a constant second argument of date() that is no zone, unit or layout.
func (c *compiler) checkDate(n ast.Node, second value.Value, last bool) {
	var err error
	switch text := second.Str(); {
	case len(text) <= len("µs") && text != "UTC":
		if text != "" {
			_, err = value.FromEpoch(value.Int(0), text)
		}
	case last && namesZone(second) && translation.Replace(text) == text:
		_, err = c.scratch.zone(second)
	default:
		if _, notZone := c.scratch.zone(second); notZone != nil || !last {
			err = checkTimeLayout(text)
		}
	}
	if err != nil {
		c.errorf(n, "%v", err)
	}
}

func duration(_ *Scope, args []value.Value) (value.Value, error) {
	text, negative := strings.CutPrefix(args[0].Str(), "-")
	d, err := setting.ParseDuration(text)
	if err != nil {
		return value.Null(), fmt.Errorf("%.40q is not a duration; write one such as 90s, 1h30m or 2d", args[0].Str())
	}
	if negative {
		d = -d
	}
	return value.Duration(d), nil
}

func onTime(f func(time.Time) value.Value) runner {
	return func(_ *Scope, args []value.Value) (value.Value, error) { return f(args[0].Time()), nil }
}

func part[T ~int | ~int64](f func(time.Time) T) runner {
	return onTime(func(t time.Time) value.Value { return value.Int(int64(f(t))) })
}

func onDuration(f func(time.Duration) value.Value) runner {
	return func(_ *Scope, args []value.Value) (value.Value, error) { return f(args[0].Duration()), nil }
}

func measure(f func(time.Duration) float64) runner {
	return onDuration(func(d time.Duration) value.Value { return value.Float(f(d)) })
}

func wholeUnits(unit time.Duration) runner {
	return onDuration(func(d time.Duration) value.Value { return value.Int(int64(d / unit)) })
}

func onBoth(op func(a, b value.Value) (value.Value, error)) runner {
	return func(_ *Scope, args []value.Value) (value.Value, error) { return op(args[0], args[1]) }
}

func formatTime(s *Scope, args []value.Value) (value.Value, error) {
	t, layout := args[0].Time(), args[1].Str()
	if saysUTC(layout) {
		t = t.UTC()
	}
	return s.built(t.AppendFormat(nil, layout)), nil
}

func addDate(_ *Scope, args []value.Value) (value.Value, error) {
	const most = 4_000_000 // days in ten thousand years, and a little
	for _, n := range args[1:] {
		if n.Int() < -most || n.Int() > most {
			return value.Null(), errors.New(".AddDate() is given a number that is out of range")
		}
	}
	return value.Time(args[0].Time().AddDate(int(args[1].Int()), int(args[2].Int()), int(args[3].Int()))), nil
}

func compareTimes(_ *Scope, args []value.Value) (value.Value, error) {
	return value.Int(int64(args[0].Time().Compare(args[1].Time()))), nil
}

func ordered(order int) runner {
	return func(_ *Scope, args []value.Value) (value.Value, error) {
		return value.Bool(args[0].Time().Compare(args[1].Time()) == order), nil
	}
}

func toMultiple(ofTime func(time.Time, time.Duration) time.Time, ofDuration func(d, m time.Duration) time.Duration) runner {
	return func(_ *Scope, args []value.Value) (value.Value, error) {
		switch x, multiple := args[0], args[1].Duration(); x.Kind() {
		case value.KindNull:
			return x, nil
		case value.KindTime:
			return value.Time(ofTime(x.Time(), multiple)), nil
		case value.KindDuration:
			return value.Duration(ofDuration(x.Duration(), multiple)), nil
		default:
			return value.Null(), fmt.Errorf("this method is for a time or a duration, not %s; round a number with round()", x.Kind())
		}
	}
}
