package sql

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/internal/value"
)

// appendPostgres adds v, which is not null, as the input text of type t.
func appendPostgres(dst []byte, v value.Value, t *dataType) ([]byte, error) {
	switch {
	case t.kind == kindInteger && v.Kind() == value.KindBool:
		return append(dst, map[bool]byte{false: '0', true: '1'}[v.Bool()]), nil
	case t.kind == kindInteger:
		return v.Whole().AppendText(dst), nil // the server would refuse 20.0
	case t.kind == kindBytes:
		return hex.AppendEncode(append(dst, `\x`...), v.AppendText(nil)), nil
	case t.kind == kindJSON && v.Kind() != value.KindBytes:
		return v.AppendJSON(dst), nil
	case t.kind == kindTimestamp, t.kind == kindDate:
		return appendTime(dst, v, t.kind)
	case t.kind == kindClock:
		return appendClock(dst, v), nil
	case t.kind == kindInterval && v.Kind() == value.KindString:
		// The server would apply the sign of -1m30s to the minutes alone, and knows no µs.
		if d, err := time.ParseDuration(v.Str()); err == nil {
			return append(strconv.AppendInt(dst, d.Microseconds(), 10), " microseconds"...), nil
		}
	case t.kind == kindTimeRange:
		return appendRange(dst, v, t.element.kind)
	case t.kind == kindHstore && v.Kind() == value.KindObject:
		return appendHstore(dst, v.Fields()), nil
	case t.kind == kindArray && v.Kind() == value.KindList:
		return appendArray(dst, v.Items(), t)
	case t.kind == kindArray && (t.element.kind == kindTimestamp || t.element.kind == kindDate):
		return appendTimes(dst, v.Str(), t)
	}
	return v.AppendText(dst), nil
}

func appendTime(dst []byte, v value.Value, k kind) ([]byte, error) {
	if v.Str() == "infinity" || v.Str() == "-infinity" {
		return append(dst, v.Str()...), nil
	}
	t, err := readTime(v, k)
	if k == kindDate {
		return t.AppendFormat(dst, time.DateOnly), err
	}
	return t.AppendFormat(dst, time.RFC3339Nano), err
}

// appendClock writes a time of day. One with no zone gets UTC, which a column with no zone ignores.
func appendClock(dst []byte, v value.Value) []byte {
	if t, err := readTime(v, kindClock); err == nil && !v.IsNumber() {
		return t.AppendFormat(dst, "15:04:05.999999Z")
	}
	dst = v.AppendText(dst)
	if strings.Contains(v.Str(), ":") && strings.Trim(v.Str(), "0123456789:.") == "" {
		dst = append(dst, 'Z')
	}
	return dst
}

// appendRange takes a range such as "[from,until)", or a list of those two.
func appendRange(dst []byte, v value.Value, k kind) (_ []byte, err error) {
	bounds, brackets := v.Items(), "[)"
	if text := strings.TrimSpace(v.Str()); text == "empty" {
		return append(dst, text...), nil
	} else if len(text) > 2 {
		brackets = text[:1] + text[len(text)-1:]
		for bound := range strings.SplitSeq(text[1:len(text)-1], ",") {
			bounds = append(bounds, value.String(strings.Trim(bound, `" `)))
		}
	}
	if len(bounds) != 2 {
		return dst, errors.New("a range is a list of two times, or text such as [from,until)")
	}
	for i, bound := range bounds {
		dst = append(dst, []byte{brackets[0], ','}[i])
		if bound.IsNull() || bound.Kind() == value.KindString && bound.Str() == "" {
			continue
		}
		if dst, err = appendTime(dst, bound, k); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets[1]), nil
}

// appendTimes takes an array of times in the server's own spelling, such as "{2026-02-11,NULL}".
func appendTimes(dst []byte, text string, t *dataType) ([]byte, error) {
	inner, opens := strings.CutPrefix(text, "{")
	inner, closes := strings.CutSuffix(inner, "}")
	if !opens || !closes {
		return dst, errors.New("an array of times takes a list")
	}
	var items []value.Value
	for item := range strings.FieldsFuncSeq(inner, func(r rune) bool { return r == ',' }) {
		item = strings.Trim(item, `" `)
		if strings.EqualFold(item, "null") {
			items = append(items, value.Null())
		} else {
			items = append(items, value.String(item))
		}
	}
	return appendArray(dst, items, t)
}

func appendArray(dst []byte, items []value.Value, t *dataType) (_ []byte, err error) {
	dst = append(dst, '{')
	var text []byte
	for i, item := range items {
		if i > 0 {
			dst = append(dst, t.delimiter)
		}
		switch k := t.element.kind; {
		case item.IsNull():
			dst = append(dst, "NULL"...)
		case item.Kind() == value.KindList && k != kindJSON && k != kindArray && k != kindTimeRange: // another dimension
			dst, err = appendArray(dst, item.Items(), t)
		default:
			text, err = appendPostgres(text[:0], item, t.element)
			dst = appendQuoted(dst, text)
		}
		if err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

func appendHstore(dst []byte, fields []value.Field) []byte {
	for i, f := range fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(appendQuoted(dst, []byte(f.Name)), "=>"...)
		if f.Value.IsNull() {
			dst = append(dst, "NULL"...)
		} else {
			dst = appendQuoted(dst, f.Value.AppendText(nil))
		}
	}
	return dst
}

// appendQuoted adds an item of an array or an hstore.
func appendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, b := range text {
		if b == '"' || b == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, b)
	}
	return append(dst, '"')
}

func storable(text []byte) bool { return utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 }

// appendCopyRow adds a line of COPY's text format, in which a nil cell is null.
func appendCopyRow(dst []byte, cells [][]byte) []byte {
	for _, cell := range cells {
		if cell == nil {
			dst = append(dst, `\N`...)
		}
		for _, b := range cell {
			switch b {
			case '\\':
				dst = append(dst, `\\`...)
			case '\t':
				dst = append(dst, `\t`...)
			case '\n':
				dst = append(dst, `\n`...)
			case '\r':
				dst = append(dst, `\r`...)
			default:
				dst = append(dst, b)
			}
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}
