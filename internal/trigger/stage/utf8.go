package stage

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/value"
)

// checkUTF8 refuses a call whose JSON has U+FFFD in place of bytes of a string, which are then lost.
// The call's value is the result of mapping, or f's value if mapping is nil.
func checkUTF8(f *Frame, written message.Datum, mapping *expression.Program) (err error) {
	const replacement = "\ufffd"
	// Most calls lack its first byte, which is faster to look for.
	if written.Form != message.JSON || bytes.IndexByte(written.Data, replacement[0]) < 0 ||
		!bytes.Contains(written.Data, []byte(replacement)) {
		return nil
	}
	v := f.Value
	if mapping != nil {
		if v, err = mapping.Eval(&f.Scope); err != nil {
			return err
		}
	}
	if utf8.Valid(f.Message.Payload) {
		return findInvalid(v, f.Message.Payload)
	}
	return findInvalid(v, nil)
}

// findInvalid looks for a byte of a string in v that is not UTF-8. It passes over those that
// occur in the valid text source: they are what a slice such as text[:80] left of a character.
func findInvalid(v value.Value, source []byte) error {
	for text := v.Str(); v.Kind() == value.KindString && text != ""; {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 && bytes.IndexByte(source, text[0]) < 0 {
			return fmt.Errorf("the string %s is not UTF-8, so JSON cannot hold it; for text, set decode and charset, "+
				"and for binary data use bytes() or hex()", value.Excerpt(v.Str()))
		}
		text = text[size:]
	}
	for _, item := range v.Items() {
		if err := findInvalid(item, source); err != nil {
			return err
		}
	}
	for _, field := range v.Fields() {
		if err := findInvalid(field.Value, source); err != nil {
			return err
		}
	}
	return nil
}
