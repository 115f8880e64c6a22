package value

import (
	"fmt"
	"math"
	"strings"
	"time"
	_ "time/tzdata" // Named zones work on a machine with no zone files.
)

// LoadZone finds a zone by its IANA name, or by an offset such as +05:30.
// "Local" is refused: a result must not depend on the machine.
func LoadZone(name string) (*time.Location, error) {
	if name == "UTC" {
		return time.UTC, nil
	}
	if t, err := time.ParseInLocation("Z07:00", name, time.UTC); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf(`%s is not a time zone; use a name such as "Europe/Berlin", or an offset such as "+01:00"`, Excerpt(name))
	}
	return zone, nil
}

// ToTime reads a time, an epoch number, or text in one of the usual spellings.
// Text with no zone is in UTC.
func ToTime(v Value) (time.Time, error) { return ToTimeIn(v, time.UTC, 0) }

// ToTimeIn is ToTime for text that is in zone unless it names its own. now, in
// Unix nanoseconds or 0, tells the date "2026021108" from an epoch number.
func ToTimeIn(v Value, zone *time.Location, now int64) (time.Time, error) {
	switch {
	case v.kind == KindTime:
		return v.Time(), nil
	case v.IsNumber() && maySpellDate(v.Float()):
		return fromDigits(v, v.String(), false, zone, now)
	case v.IsNumber():
		return FromEpoch(v, "")
	case !v.kind.IsText():
		return time.Time{}, fmt.Errorf("%s is not a time", v.kind)
	}
	text := strings.TrimSpace(v.Str())
	if n, ok := decimal(text); ok && n.IsNumber() {
		return fromDigits(n, text, true, zone, now)
	}
	if len(text) > 10 && text[4] == '-' && (text[10] == ' ' || text[10] == 't') {
		text = text[:10] + "T" + strings.ToUpper(text[11:])
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, ambiguous(t, text, zone)
		}
	}
	return time.Time{}, fmt.Errorf("%s is not a time that Sluice knows; give date() its layout", Excerpt(text))
}

// layouts also take a fraction after the seconds. Those that put the day or the
// month first in digits are left out, because either could be meant.
var layouts = [...]string{
	time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05 Z0700 MST", "2006-01-02T15:04:05 MST",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly, time.TimeOnly,
	"2006/01/02 15:04:05", "2006/01/02", "20060102T150405Z0700", "20060102T150405",
	time.RFC1123Z, time.RFC1123, time.RFC822Z, time.RFC822, time.RFC850, time.ANSIC, time.UnixDate,
}

// ParseTime reads text by a Go layout, in zone unless it names its own.
func ParseTime(layout, text string, zone *time.Location) (time.Time, error) {
	t, err := time.ParseInLocation(layout, text, zone)
	if err != nil {
		return t, fmt.Errorf("%s does not fit the layout %q, which must spell the time 2006-01-02 15:04:05", Excerpt(text), layout)
	}
	return t, ambiguous(t, text, zone)
}

// ambiguous refuses an abbreviation that zone does not have, which Go takes as UTC.
func ambiguous(t time.Time, text string, zone *time.Location) error {
	if name, offset := t.Zone(); t.Location() != zone && offset == 0 && name != "" && name != "UTC" && name != "GMT" {
		return fmt.Errorf(`the zone %s in %s is ambiguous; give date() a zone such as "Europe/Berlin"`, name, Excerpt(text))
	}
	return nil
}

// FromEpoch reads a number of s, ms, us or ns since 1970. With no unit it goes
// by the number's size, which is right for any time from 1974 to 5138.
func FromEpoch(n Value, unit string) (time.Time, error) {
	var perSecond int64
	switch size, guess := math.Abs(n.Float()), unit == ""; {
	case unit == "s" || guess && size < 1e11:
		perSecond = 1
	case unit == "ms" || guess && size < 1e14:
		perSecond = 1e3
	case unit == "us" || unit == "µs" || guess && size < 1e17:
		perSecond = 1e6
	case unit == "ns" || guess:
		perSecond = 1e9
	default:
		return time.Time{}, fmt.Errorf("%s is not a unit of time; use s, ms, us or ns", Excerpt(unit))
	}
	const year0, year10000 = -62167219200, 253402300800 // what RFC 3339 can write
	if seconds := n.Float() / float64(perSecond); seconds < year0 || seconds >= year10000 || math.Abs(n.Float()) >= 1<<63 {
		return time.Time{}, fmt.Errorf("%s is out of range for a time; check its unit", n)
	}
	whole := n.Int()
	t := time.Unix(whole/perSecond, whole%perSecond*(1e9/perSecond))
	if n.kind == KindFloat {
		// A float of today's size holds microseconds; finer digits are noise.
		t = t.Add(time.Duration((n.Float() - float64(whole)) * float64(1e9/perSecond))).Round(time.Microsecond)
	}
	return t.UTC(), nil
}
