package value

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"
	"unicode/utf8"
	"unsafe"

	"sluice/internal/message"
)

// AppendJSON adds v to dst as valid, compact JSON on one line. Bytes are
// base64, and times are RFC 3339 in UTC.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.kind {
	case KindNull:
		return append(dst, "null"...)
	case KindBool:
		return strconv.AppendBool(dst, v.n != 0)
	case KindInt, KindUint, KindFloat:
		if v.aux != 0 {
			return append(dst, unsafe.String((*byte)(v.ptr), v.aux)...)
		}
		return v.appendNumber(dst)
	case KindString:
		if v.aux == plain {
			return append(append(append(dst, '"'), v.Str()...), '"')
		}
		return appendQuoted(dst, v.Str())
	case KindBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes()), '"')
	case KindTime, KindDuration:
		return append(v.AppendText(append(dst, '"')), '"')
	case KindZone:
		return appendQuoted(dst, v.Zone().String())
	case KindList:
		dst = append(dst, '[')
		for i, item := range v.Items() {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = item.AppendJSON(dst)
		}
		return append(dst, ']')
	default:
		dst = append(dst, '{')
		for i, f := range v.Fields() {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = f.Value.AppendJSON(append(appendQuoted(dst, f.Name), ':'))
		}
		return append(dst, '}')
	}
}

// appendNumber uses an exponent only where the zeros would be too many to read.
func (v Value) appendNumber(dst []byte) []byte {
	switch f := v.Float(); {
	case v.kind == KindInt:
		return strconv.AppendInt(dst, int64(v.n), 10)
	case v.kind == KindUint:
		return strconv.AppendUint(dst, v.n, 10)
	case f == 0:
		return append(dst, '0')
	case math.Abs(f) < 1e-15 || math.Abs(f) >= 1e21:
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	default:
		return appendDecimal(dst, f)
	}
}

// appendQuoted replaces each byte that is not UTF-8 with U+FFFD.
func appendQuoted(dst []byte, s string) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	for {
		i := skipPlain(unsafe.Slice(unsafe.StringData(s), len(s)), 0)
		dst = append(dst, s[:i]...)
		if i == len(s) {
			return append(dst, '"')
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		s = s[i+size:]
		switch {
		case r >= utf8.RuneSelf:
			dst = utf8.AppendRune(dst, r)
		case r >= ' ':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', digits[r>>4], digits[r&15])
		}
	}
}

// AppendText adds v to dst as it reads in a sentence: strings and bytes as they
// are, times and durations without quotes, and the rest as JSON.
func (v Value) AppendText(dst []byte) []byte {
	switch v.kind {
	case KindString, KindBytes:
		return append(dst, v.Str()...)
	case KindTime:
		return v.Time().UTC().AppendFormat(dst, time.RFC3339Nano)
	case KindDuration:
		return append(dst, v.Duration().String()...)
	case KindZone:
		return append(dst, v.Zone().String()...)
	default:
		return v.AppendJSON(dst)
	}
}

// String is v as JSON.
func (v Value) String() string { return view(v.AppendJSON(nil)) }

// MarshalJSON lets a Value be part of what encoding/json writes.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// UnmarshalJSON lets a Value be part of what encoding/json reads.
func (v *Value) UnmarshalJSON(data []byte) error {
	parsed, err := ParseJSON(data)
	*v = parsed.Clone()
	return err
}

// AppendDatum adds the data of v's Datum to dst.
func (v Value) AppendDatum(dst []byte) ([]byte, message.Form) {
	switch v.kind {
	case KindString:
		return append(dst, v.Str()...), message.Text
	case KindBytes:
		return append(dst, v.Str()...), message.Bytes
	default:
		return v.AppendJSON(dst), message.JSON
	}
}

// Datum fixes v for delivery, in memory of its own.
func (v Value) Datum() message.Datum {
	data, form := v.AppendDatum(nil)
	return message.Datum{Form: form, Data: data}
}
