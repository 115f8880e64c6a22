package value

import (
	"fmt"
	"strings"
	"time"
)

// fromDigits reads a number, or text that is one, as a time. Digits that spell a
// date, as 202004050650 does, are that date or else an error: as epoch numbers
// they would be decades away. quoted means that they came as text.
func fromDigits(n Value, digits string, quoted bool, zone *time.Location, now int64) (time.Time, error) {
	epoch, err := FromEpoch(n, "")
	whole, _, _ := strings.Cut(digits, ".")
	var yearFirst string
	var others []string
	switch len(whole) {
	case 6:
		others = []string{"060102", "020106", "010206", "150405"}
	case 8:
		yearFirst, others = "20060102", []string{"02012006", "01022006"}
	case 10:
		// Seconds since 1970 have ten digits too, so only those far ahead are in doubt.
		if now != 0 && epoch.After(time.Unix(0, now).AddDate(1, 0, 0)) {
			others = []string{"2006010215", "0601021504"}
		}
	case 12:
		yearFirst, others = "200601021504", []string{"060102150405", "020106150405", "020120061504", "010220061504"}
	case 14:
		yearFirst, others = "20060102150405", []string{"02012006150405", "01022006150405"}
	case 17:
		yearFirst, digits = "20060102150405", whole[:14]+"."+whole[14:]
	}
	read := func(layout string) (time.Time, bool) {
		t, err := time.ParseInLocation(layout, digits, zone)
		return t, layout != "" && err == nil && t.Year() >= 1900 && t.Year() < 2200
	}
	t, spelt := read(yearFirst)
	// A short number may count the seconds since a device started.
	short := !quoted && len(whole) <= 10
	_, alsoShortYear := read("060102150405")
	switch {
	case spelt && !short && !alsoShortYear:
		return t, nil
	case spelt:
		return t, inDoubt(whole, yearFirst)
	}
	for _, layout := range others {
		if _, ok := read(layout); ok && !short {
			return time.Time{}, inDoubt(whole, layout)
		}
	}
	return epoch, err
}

func inDoubt(digits, layout string) error {
	return fmt.Errorf(`%s can be read as more than one time; give date() its layout, as in date(x, %q), or its unit, as in date(x, "s")`,
		digits, layout)
}

// maySpellDate passes over the usual epoch numbers without formatting them.
func maySpellDate(n float64) bool {
	return n >= 1e7 && n < 1e8 || n >= 1e11 && n < 1e12 || n >= 1e13 && n < 1e14 || n >= 1e16 && n < 1e17
}
