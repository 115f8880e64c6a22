package codec

import (
	"errors"
	"strings"
	"unicode/utf8"

	"sluice/internal/value"
)

// ErrBinary is the error for bytes that a format of text cannot hold.
var ErrBinary = errors.New("the value has bytes that are not UTF-8 text; write them with toBase64() or hex() in map")

// Text gives a payload as text, without a byte order mark or the NULs that end
// a C string. It points into the payload. Its error is value.ErrNotUTF8, to which
// package format adds the remedy.
func Text(payload []byte) (string, error) {
	if !utf8.Valid(payload) {
		return "", value.ErrNotUTF8
	}
	return value.TrimText(value.Bytes(payload).Str()), nil
}

// WithLineFeeds gives line feeds to text whose lines all end in a carriage return,
// as those of serial devices may.
func WithLineFeeds(text string) string {
	if strings.Contains(text, "\n") {
		return text
	}
	return strings.ReplaceAll(text, "\r", "\n")
}

// KeyName writes a key of a binary format's map as text. A list or a map is
// named by its kind alone: as JSON, keys inside keys would double their
// backslashes at each level.
func KeyName(key value.Value) string {
	switch {
	case key.Kind().IsText():
		// Two names that are not UTF-8 would otherwise be written as one name twice.
		return strings.ToValidUTF8(key.Str(), "\ufffd")
	case key.Kind() >= value.KindList:
		return key.Kind().String()
	}
	return string(key.AppendText(nil))
}

// PlainNumber reads text that is plainly a number, with that decimal mark. What
// may be a code stays text: 007, +49, 12E3, or more digits than 64 bits hold.
func PlainNumber(text string, mark byte) (value.Value, bool) {
	if rest, ok := strings.CutPrefix(text, "−"); ok { // the minus sign of Nordic locales
		text = "-" + rest
	}
	digits := strings.TrimPrefix(text, "-")
	whole := len(digits) - len(strings.TrimLeft(digits, "0123456789"))
	if whole == 0 || whole > 1 && digits[0] == '0' || text == "-0" {
		return value.Null(), false
	}
	rest := digits[whole:]
	fraction := len(rest) > 1 && rest[0] == mark && rest[1]-'0' <= 9
	signedExponent := len(rest) > 2 && rest[0]|0x20 == 'e' && (rest[1] == '+' || rest[1] == '-')
	if rest != "" && (!fraction && !signedExponent || strings.TrimLeft(rest[1:], "0123456789eE+-") != "") {
		return value.Null(), false
	}
	v, err := value.ParseNumber(text, mark == ',')
	if err != nil || !v.IsNumber() || rest == "" && v.Kind() == value.KindFloat {
		return value.Null(), false
	}
	return v, true
}
