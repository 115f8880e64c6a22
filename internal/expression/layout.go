package expression

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"sluice/internal/value"
)

// Go takes any text as the layout of a time, and writes nonsense for one that is
// meant for another language or spells another date. This file refuses those.

var (
	digitRun = regexp.MustCompile(`[+.,]?\d+`)
	// A run of digits is right if it consists of Go's fields, or holds none of them.
	fieldsOnly = regexp.MustCompile(`^(?:[1-5]|3(?:04|0405)|(?:2006|002|0[0-7]|15)+|[06-9]+)$`)
	// These are fields in a place where they are evidently meant as something else.
	misplaced = regexp.MustCompile(`\+0[1-6]|(?:15|03):0[1-356]|04:0[1-46]|(?:^|\D)(?:01[-./]01|02[-./]02|15:15|2006-02-01)(?:\D|$)`)
	foreign   = regexp.MustCompile(`%[YymdHMSFT]|(?:^|[^A-Za-z])(?:[Yy]{4}|YY|yy|DD|HH)(?:[^a-z]|$)|` +
		`\d[-:./](?:MM|dd|mm|ss|SSS|fff)\b|\bhh:`)
	// twelveHours is the hour on a clock of 12, which with no PM makes the afternoon the morning.
	twelveHours = regexp.MustCompile(`(?:^|\D)0?3:04`)

	translation = strings.NewReplacer(
		"%Y", "2006", "%y", "06", "%m", "01", "%d", "02", "%e", "_2", "%H", "15", "%I", "03", "%M", "04", "%S", "05", "%p", "PM",
		"%f", "000000", "%z", "-0700", "%Z", "MST", "%b", "Jan", "%B", "January", "%a", "Mon", "%A", "Monday", "%j", "002",
		"%F", "2006-01-02", "%T", "15:04:05", "'T'", "T", "'Z'", "Z", "HH24", "15", "MI", "04", "HH:MM", "15:04", "hh:MM", "15:04",
		"YYYY", "2006", "yyyy", "2006", "YY", "06", "yy", "06", "MMMM", "January", "MMM", "Jan", "MM", "01",
		"dddd", "Monday", "ddd", "Mon", "DD", "02", "dd", "02", "HH", "15", "hh", "15", "-mm-", "-01-", ".mm.", ".01.", "/mm/", "/01/",
		"mm", "04", "SSS", "000", "fff", "000", "ss", "05", "SS", "05", "XXX", "Z07:00",
		"Y-m-d", "2006-01-02", "d.m.Y", "02.01.2006", "H:i:s", "15:04:05", "H:i", "15:04",
		"RFC3339", time.RFC3339, "ISO8601", time.RFC3339,
	)
	examples = []struct {
		pattern *regexp.Regexp
		layout  string
	}{
		{regexp.MustCompile(`\d{4}([-/])\d\d?[-/]\d\d?`), "2006${1}01${1}02"},
		{regexp.MustCompile(`\d\d?\.\d\d?\.\d{4}`), "02.01.2006"},
		{regexp.MustCompile(`(?:1[3-9]|[23]\d)/\d\d/\d{4}`), "02/01/2006"},
		{regexp.MustCompile(`(^|[ T])\d\d?:\d\d`), "${1}15:04"},
		{regexp.MustCompile(`15:04:\d\d`), "15:04:05"},
		{regexp.MustCompile(`:05\.\d{3}\b`), ":05.000"},
		{regexp.MustCompile(`\+\d\d:\d\d`), "Z07:00"},
		{regexp.MustCompile(`^\d{14}$`), "20060102150405"},
		{regexp.MustCompile(`^\d{12}$`), "200601021504"},
		{regexp.MustCompile(`^\d{8}$`), "20060102"},
	}
)

// checkTimeLayout refuses what is not a Go layout, and shows the one to write.
func checkTimeLayout(layout string) error {
	if isTimeLayout(layout) {
		return nil
	}
	meant := layout
	for _, e := range examples {
		meant = e.pattern.ReplaceAllString(meant, e.layout)
	}
	remedy := fmt.Sprintf("write %q", translation.Replace(meant))
	if !isTimeLayout(translation.Replace(meant)) {
		remedy = `write one such as "2006-01-02 15:04:05" or "02.01.2006", and join other text with +`
	}
	return fmt.Errorf("%.60q is not a layout, which must spell the one time 2006-01-02 15:04:05; %s", layout, remedy)
}

func isTimeLayout(layout string) bool {
	for _, run := range digitRun.FindAllString(layout, -1) {
		if !fieldsOnly.MatchString(strings.TrimLeft(run, "+.,")) {
			return false
		}
	}
	// This time differs from the layout's own in every field.
	hasField := time.Date(1999, 12, 31, 9, 59, 58, 1e8, time.UTC).Format(layout) != layout
	return hasField && !misplaced.MatchString(layout) && !foreign.MatchString(layout) &&
		(!twelveHours.MatchString(layout) || strings.Contains(layout, "PM") || strings.Contains(layout, "pm"))
}

// saysUTC reports whether a layout ends by calling its time UTC, which to Go is mere text.
func saysUTC(layout string) bool {
	clock, zulu := strings.CutSuffix(layout, "Z")
	if zulu {
		return clock != "" && clock[len(clock)-1]-'0' <= 9
	}
	return strings.HasSuffix(layout, " UTC") || strings.HasSuffix(layout, " GMT")
}

// checkingLayout makes a layout that comes from a message fail as a constant one
// would at `check`. For date(), a unit or a zone may stand in its place.
func checkingLayout(layout term, orZone bool) term {
	const stepsToCheck = 1000
	if layout.constant {
		return layout
	}
	return term{sample: layout.sample, eval: func(s *Scope) value.Value {
		v := layout.eval(s)
		other := orZone && (v.Len() <= len("µs") || namesZone(v))
		if !v.Kind().IsText() || other || !s.spend(stepsToCheck+stepsPerItem*v.Len()) {
			return v
		}
		return s.take(v, checkTimeLayout(v.Str()))
	}}
}
