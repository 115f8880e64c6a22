package device

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"sluice/internal/value"
)

const (
	maxModules = 64
	maxValue   = 256
	// padding is what firmware leaves around a name or a value.
	padding = " \t\r\n\x00\ufeff"
)

var errNoModule = errors.New("the payload names no module; send m1=10&m2=20")

// nextModule finds a module behind another separator than &.
var nextModule = regexp.MustCompile(`(?i)[;,|\s]m(odule)?\d+\s*=`)

func moduleName(number int) string { return Short + strconv.Itoa(number) }

// moduleDigits gives the number in m1 or module1, and whether name is like that.
func moduleDigits(name string) (string, bool) {
	name = strings.ToLower(strings.Trim(name, padding))
	digits, ok := strings.CutPrefix(name, Long)
	if !ok {
		digits, ok = strings.CutPrefix(name, Short)
	}
	return digits, ok && digits != "" && strings.Trim(digits, "0123456789") == ""
}

// ParseModule reads m1 or module1, in any letter case.
func ParseModule(name string) (int, error) {
	digits, ok := moduleDigits(name)
	if number, err := strconv.Atoi(digits); ok && err == nil && number >= 1 && number <= maxModules {
		return number, nil
	}
	return 0, invalid("the modules are m1 to m%d, also spelled module1", maxModules)
}

// Setting is a value for one module, as it is written.
type Setting struct {
	Module int
	Text   string
}

// NewSetting checks a value for a command. A board compares its text as it is,
// so what would need escaping is refused.
func NewSetting(module int, v value.Value) (Setting, error) {
	text := string(v.AppendText(nil))
	switch kind := v.Kind(); {
	case !v.IsNumber() && !kind.IsText() && kind != value.KindBool:
		return Setting{}, invalid("a command's value is a number, text, true or false, and this is %s", kind)
	case text == "":
		return Setting{}, invalid("a command's value is empty; write it as in m1=1")
	case len(text) > maxValue:
		return Setting{}, invalid("a command's value has more than %d bytes; send a shorter one", maxValue)
	case !utf8.ValidString(text) || strings.Contains(text, "&") || strings.ContainsFunc(text, unicode.IsControl):
		return Setting{}, invalid("a command's value is UTF-8 with no & or control character; send one command for each module")
	}
	return Setting{Module: module, Text: plain(text)}, nil
}

// Payload is the message that a board with this spelling gets.
func (s Setting) Payload(spelling string) string {
	return spelling + strconv.Itoa(s.Module) + "=" + s.Text
}

func plain(text string) string {
	switch {
	case strings.EqualFold(text, "true"):
		return "1"
	case strings.EqualFold(text, "false"):
		return "0"
	}
	return text
}

// unescape reads a value as a query has it. Boards mostly escape nothing, so
// 1e+06 and 50% stay as they are.
func unescape(text string) string {
	if _, err := value.ParseNumber(text, false); err != nil {
		if decoded, err := url.QueryUnescape(text); err == nil {
			text = decoded
		}
	}
	return strings.ToValidUTF8(strings.Trim(text, padding), "\ufffd")
}

// valueOf is what expressions see of a module's text.
func valueOf(text string) value.Value {
	if number, err := value.ParseNumber(plain(text), false); err == nil {
		return number
	}
	if north, east, ok := strings.Cut(text, ";"); ok {
		lat, _ := value.ParseNumber(north, false)
		if lon, _ := value.ParseNumber(east, false); lat.IsNumber() && lon.IsNumber() {
			return value.Object([]value.Field{{Name: "lat", Value: lat}, {Name: "lon", Value: lon}})
		}
	}
	return value.String(text)
}

// report is the payload of a reading.
type report struct {
	settings []Setting
	// stamp is the text of t, or empty.
	stamp string
	// fields are those that were understood, as they were written.
	fields []string
}

// parseReport passes over fields that it does not know. Its errors quote
// nothing, since a payload may hold a key.
func parseReport(payload string) (report, error) {
	var p report
	for field := range strings.SplitSeq(payload, "&") {
		name, text, paired := strings.Cut(field, "=")
		_, isModule := moduleDigits(name)
		switch {
		case !paired:
			continue
		case isModule:
			number, err := ParseModule(name)
			if err != nil {
				return report{}, err
			}
			if strings.Contains(text, "=") && nextModule.MatchString(text) {
				return report{}, invalid("the value of m%d runs on into another module; put & between them, as in m1=10&m2=20", number)
			}
			text = unescape(text)
			if len(text) > maxValue {
				return report{}, invalid("the value of m%d has more than %d bytes; send a shorter one", number, maxValue)
			}
			p.settings = slices.DeleteFunc(p.settings, func(s Setting) bool { return s.Module == number })
			p.settings = append(p.settings, Setting{Module: number, Text: text})
		case strings.EqualFold(strings.Trim(name, padding), "t"):
			p.stamp = unescape(text)
		default:
			continue
		}
		p.fields = append(p.fields, field)
	}
	if len(p.settings) == 0 {
		return report{}, InvalidError{errNoModule}
	}
	return p, nil
}

// ownTime is the report's t, if a clock that is set could have given it. A board
// that has not reached its time server counts from 1970.
func (p report) ownTime(arrival time.Time) (time.Time, bool) {
	t, err := value.ToTime(value.String(p.stamp))
	return t, err == nil && t.Year() > 2000 && t.Before(arrival.Add(24*time.Hour))
}
