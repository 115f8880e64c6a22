// Package form is the format `form`, as in a=1&b=2.
package form

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// Format has no options.
type Format struct{}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindObject, Text: true, ContentType: "application/x-www-form-urlencoded"}
}

// NewDecoder gives a decoder.
func (*Format) NewDecoder(o codec.Options) codec.Decoder { return &form{charset: o.Charset} }

// NewEncoder gives an encoder.
func (*Format) NewEncoder(o codec.Options) codec.Encoder { return &form{charset: o.Charset} }

type form struct {
	// charset is that of the bytes which the % escapes stand for.
	charset string
	fields  value.Scratch[[]value.Field]
}

// Decode keeps the order, unlike url.ParseQuery, and takes a semicolon as data,
// which is how boards send a position.
func (f *form) Decode(in *codec.Input) (value.Value, error) {
	text, err := codec.Text(in.Payload)
	text = strings.TrimSpace(text)
	if text == "" {
		return value.Null(), err
	}
	fields := f.fields.For(len(text))
	*fields = (*fields)[:0]
	for pair := range strings.SplitSeq(text, "&") {
		if pair == "" {
			continue
		}
		name, content, ok := strings.Cut(pair, "=")
		if !ok {
			return value.Null(), fmt.Errorf("the payload is not a form such as a=1&b=2: %s has no =", value.Excerpt(pair))
		}
		if name, err = f.unescape(name); err == nil {
			content, err = f.unescape(content)
		}
		if err != nil {
			return value.Null(), err
		}
		if len(*fields) == value.MaxItems {
			return value.Null(), value.TooMany("form")
		}
		*fields = append(*fields, value.Field{Name: name, Value: value.String(content)})
	}
	return value.Object(*fields), nil
}

func (f *form) unescape(escaped string) (string, error) {
	text, err := url.QueryUnescape(escaped)
	switch {
	case err != nil:
		return "", fmt.Errorf("the form has a bad escape in %s; a percent sign is written %%25", value.Excerpt(escaped))
	case len(text) == len(escaped):
		return text, nil
	case f.charset != "":
		// What was not escaped is UTF-8 by now, so it goes back into the charset first.
		set := codec.Charset(f.charset)
		original, _ := set.NewEncoder().String(escaped)
		text, _ = url.QueryUnescape(original)
		return set.NewDecoder().String(text)
	case !utf8.ValidString(text):
		return "", fmt.Errorf("the escapes in %s are not UTF-8; set charset to what the sender uses, such as latin1",
			value.Excerpt(escaped))
	}
	return text, nil
}

// Append leaves out a null field, and writes a list or an object as JSON.
func (f *form) Append(dst []byte, v value.Value) ([]byte, error) {
	if v.Kind() != value.KindObject {
		return dst, fmt.Errorf("the value is %s; map it to an object", v.Kind())
	}
	start := len(dst)
	for _, field := range v.Fields() {
		if field.Value.IsNull() {
			continue
		}
		if len(dst) > start {
			dst = append(dst, '&')
		}
		name, err := f.escape(field.Name)
		if err != nil {
			return dst, err
		}
		content, err := f.escape(string(field.Value.AppendText(nil)))
		if err != nil {
			return dst, err
		}
		dst = append(append(append(dst, name...), '='), content...)
	}
	return dst, nil
}

func (f *form) escape(text string) (string, error) {
	if f.charset == "" {
		return url.QueryEscape(text), nil
	}
	converted, err := codec.Charset(f.charset).NewEncoder().String(text)
	if err != nil {
		return "", fmt.Errorf("the charset %s cannot hold %s; replace it in map, or remove charset", f.charset, value.Excerpt(text))
	}
	return url.QueryEscape(converted), nil
}
