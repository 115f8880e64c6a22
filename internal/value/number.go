package value

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ParseNumber reads a decimal number as devices and people write it. A leading
// zero does not mean octal, and nothing, nan and inf are null. With comma, the
// decimal mark is a comma and a point is refused, since it would group digits.
func ParseNumber(text string, comma bool) (Value, error) {
	text = strings.TrimSpace(TrimText(text))
	if text == "" || notFinite(text) {
		return Value{}, nil
	}
	pointed := text
	if comma {
		pointed = strings.Replace(text, ",", ".", 1)
	}
	v, ok := decimal(pointed)
	switch {
	case ok && comma && strings.Contains(text, "."):
		return Value{}, fmt.Errorf(`%s has a point, but the trigger has decimal: ","; remove that setting if the point is the decimal mark`, Excerpt(text))
	case ok:
		return v, nil
	}
	if _, ok := decimal(strings.Replace(text, ",", ".", 1)); ok {
		return Value{}, fmt.Errorf(`%s has a comma; if that is the decimal mark, set decimal: "," on the trigger`, Excerpt(text))
	}
	return Value{}, fmt.Errorf("%s is not a number", Excerpt(text))
}

// decimal gives an integer where text is one that 64 bits hold.
func decimal(text string) (Value, bool) {
	whole := true
	for i := range len(text) {
		switch c := text[i]; {
		case c == '.' || c|0x20 == 'e':
			whole = false
		case c-'0' > 9 && c != '-' && c != '+':
			return Value{}, false // strconv would also take hex and underscores
		}
	}
	if whole && text != "" && text[0] == '-' {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return Int(n), true
		}
	} else if whole {
		if n, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, 64); err == nil {
			return Uint(n), true
		}
	}
	f, err := strconv.ParseFloat(text, 64)
	return Float(f), err == nil || errors.Is(err, strconv.ErrRange)
}

// notFinite knows how C, Python and JavaScript print NaN and the infinities.
func notFinite(word string) bool {
	if word != "" && (word[0] == '-' || word[0] == '+') {
		word = word[1:]
	}
	return strings.EqualFold(word, "nan") || strings.EqualFold(word, "inf") || strings.EqualFold(word, "infinity")
}

// Excerpt quotes the start of text for an error message.
func Excerpt(text string) string {
	const most = 40
	if len(text) > most {
		return strconv.Quote(text[:most]) + "…"
	}
	return strconv.Quote(text)
}
