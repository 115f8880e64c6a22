package xml

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

// encoder writes tags itself, since xml.Encoder takes any name, and turns what XML
// cannot hold into U+FFFD with no error.
type encoder struct {
	*Format
	charset string
}

func (e *encoder) Append(dst []byte, v value.Value) ([]byte, error) {
	root := value.Field{Name: e.Root, Value: v}
	if e.Root == "" && len(v.Fields()) == 1 {
		root = v.Fields()[0]
	}
	if root.Name == "" {
		return dst, errors.New("a document has one root element; map to an object with one field, or write encode: {xml: {root: NAME}}")
	}
	if root.Value.Kind() == value.KindList {
		return dst, errors.New("a list cannot be the root element; map it to a field of an object, as in {items: {item: value}}")
	}
	out := bytes.NewBuffer(dst)
	if e.Declaration {
		fmt.Fprintf(out, "<?xml version=\"1.0\" encoding=%q?>\n", e.charset)
	}
	err := writeElement(out, root.Name, root.Value)
	return out.Bytes(), err
}

// writeElement repeats the element for each item of a list.
func writeElement(out *bytes.Buffer, name string, v value.Value) error {
	if !isName(name) {
		return errName(name)
	}
	for item := range codec.Lines(v) {
		if item.Kind() == value.KindList {
			return fmt.Errorf("%s is a list of lists, which XML cannot hold; map the inner lists to objects", value.Excerpt(name))
		}
		out.WriteByte('<')
		out.WriteString(name)
		if err := writeAttributes(out, item); err != nil {
			return err
		}
		out.WriteByte('>')
		start := out.Len()
		if err := writeContent(out, item); err != nil {
			return err
		}
		switch {
		case out.Len() > codec.MaxEncoded:
			return codec.ErrTooLarge
		case out.Len() == start:
			out.Truncate(start - 1)
			out.WriteString("/>")
		default:
			out.WriteString("</" + name + ">")
		}
	}
	return nil
}

func writeAttributes(out *bytes.Buffer, v value.Value) error {
	for _, f := range v.Fields() {
		name, isAttribute := strings.CutPrefix(f.Name, "@")
		if !isAttribute || f.Value.IsNull() {
			continue
		}
		if !isName(name) {
			return errName(name)
		}
		out.WriteString(" " + name + `="`)
		if err := writeText(out, f.Value); err != nil {
			return err
		}
		out.WriteByte('"')
	}
	return nil
}

func writeContent(out *bytes.Buffer, v value.Value) (err error) {
	if v.Kind() != value.KindObject {
		return writeText(out, v)
	}
	for _, f := range v.Fields() {
		if f.Name == textField {
			err = writeText(out, f.Value)
		} else if !strings.HasPrefix(f.Name, "@") {
			err = writeElement(out, f.Name, f.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeText writes bytes in base64, as JSON does.
func writeText(out *bytes.Buffer, v value.Value) error {
	text := v.Bytes()
	switch v.Kind() {
	case value.KindNull, value.KindString:
	case value.KindBytes:
		text = bytes.Trim(v.AppendJSON(nil), `"`)
	default:
		text = v.AppendText(nil)
	}
	if !utf8.Valid(text) {
		return codec.ErrBinary
	}
	// XML 1.0, section 2.2.
	forbidden := func(r rune) bool { return r < ' ' && !strings.ContainsRune(space, r) || r == 0xfffe || r == 0xffff }
	if i := bytes.IndexFunc(text, forbidden); i >= 0 {
		r, _ := utf8.DecodeRune(text[i:])
		return fmt.Errorf("the text %s has the character %U, which XML cannot hold; remove it in map", value.Excerpt(string(text)), r)
	}
	return xml.EscapeText(out, text)
}

// isName follows XML 1.0, section 2.3, with at most one colon, after a prefix.
func isName(name string) bool {
	prefix, local, prefixed := strings.Cut(name, ":")
	return isLocalName(prefix) && (!prefixed || isLocalName(local))
}

func isLocalName(name string) bool {
	for i, r := range name {
		letter := r == '_' || unicode.IsLetter(r) && (r < 0x80 || r >= 0xc0)
		if !letter && (i == 0 || r != '-' && r != '.' && !unicode.IsDigit(r) && !unicode.IsMark(r)) {
			return false
		}
	}
	return name != ""
}

func errName(name string) error {
	return fmt.Errorf("%s cannot be a name in XML, which starts with a letter and has no spaces or signs; rename it",
		value.Excerpt(name))
}
