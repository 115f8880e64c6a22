package setting

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

var durationPart = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*([a-zµμ]+)\s*`)

func timeUnit(word string) time.Duration {
	switch word {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}

// ParseDuration reads a length of time such as 500ms, 10 s, 1h30m or 1d.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" {
		return 0, nil
	}
	var total float64
	for {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || timeUnit(part[2]) == 0 {
			return 0, errors.New("write a number and a unit, such as 500ms, 10s, 5m, 2h or 1d")
		}
		count, err := strconv.ParseFloat(part[1], 64)
		total += math.Round(count * float64(timeUnit(part[2])))
		if err != nil || total >= math.MaxInt64 {
			return 0, errors.New("write a time under 290 years")
		}
		rest = rest[len(part[0]):]
		if rest == "" {
			return time.Duration(total), nil
		}
	}
}

// Size is a number of bytes.
type Size int64

// ParseSize reads a size such as 512, 10MB (10,000,000) or 16 MiB.
func ParseSize(text string) (Size, error) {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	// The library drops commas, which would make 1,5GB ten times too much.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("write a number and a unit, such as 64KiB, 10MB or 1.5GiB")
	}
	return Size(n), nil
}

// String gives the size in binary units, such as 16 MiB.
func (s Size) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// Rate is a number of events a second.
type Rate float64

// ParseRate reads a rate such as 100/s, 30/min or 5/10s.
func ParseRate(text string) (Rate, error) {
	number, period, _ := strings.Cut(text, "/")
	count, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	per := timeUnit(strings.ToLower(strings.TrimSpace(period)))
	if per == 0 && err == nil {
		per, err = ParseDuration(period)
	}
	if err != nil || per == 0 || !(count > 0) || math.IsInf(count, 0) {
		return 0, errors.New("write a count above 0 and a time, such as 100/s, 30/m or 5/10s")
	}
	return Rate(count / per.Seconds()), nil
}

// String gives the rate as in 100/s.
func (r Rate) String() string { return strconv.FormatFloat(float64(r), 'f', -1, 64) + "/s" }
