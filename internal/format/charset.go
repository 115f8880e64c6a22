package format

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/internal/format/codec"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// charset converts between UTF-8 and another character set.
type charset struct {
	name     string
	encoding encoding.Encoding
}

// findCharset gives nil for UTF-8, which needs no converting.
func findCharset(name string) (*charset, error) {
	found := codec.Charset(name)
	switch found {
	case nil:
		usual := []string{"utf-8", "latin1", "windows-1250", "windows-1251", "windows-1252", "utf-16", "shift_jis", "gbk"}
		return nil, fmt.Errorf("%q is not a charset that Sluice knows; %s", name, setting.Suggest(name, usual, ""))
	case unicode.UTF8:
		return nil, nil
	}
	return &charset{name: name, encoding: found}, nil
}

// decode appends text as UTF-8.
func (c *charset) decode(dst, text []byte) ([]byte, error) {
	// In a charset of single bytes, UTF-8's mark would be read as three letters.
	if bytes.HasPrefix(text, []byte("\ufeff")) {
		return dst, fmt.Errorf("the payload starts with the byte order mark of UTF-8, but charset is %s; remove charset", c.name)
	}
	out, _, err := transform.Append(c.encoding.NewDecoder(), dst, text)
	if err == nil && !c.replaced(text, out[len(dst):]) {
		return out, nil
	}
	return dst, fmt.Errorf("the payload is not valid %s text; set charset to what the sender uses", c.name)
}

// replaced reports whether decoding put U+FFFD in place of invalid bytes, which
// the library does with no error. The text may also have had that character.
func (c *charset) replaced(text, decoded []byte) bool {
	found := bytes.Count(decoded, []byte("\ufffd"))
	if found == 0 {
		return false
	}
	own, err := c.encoding.NewEncoder().Bytes([]byte("\ufffd"))
	if err != nil {
		return true
	}
	if strings.HasPrefix(fmt.Sprint(c.encoding), "UTF-16") {
		return found > bytes.Count(text, []byte("\xff\xfd"))+bytes.Count(text, []byte("\xfd\xff"))
	}
	return found > bytes.Count(text, own)
}

// encode appends UTF-8 text in this charset.
func (c *charset) encode(dst, text []byte) ([]byte, error) {
	out, n, err := transform.Append(c.encoding.NewEncoder(), dst, text)
	if err != nil {
		r, _ := utf8.DecodeRune(text[n:])
		return dst, fmt.Errorf("the charset %s has no %q; replace it in map, or remove charset", c.name, r)
	}
	return out, nil
}

// firstInvalid says where text stops being UTF-8.
func firstInvalid(text []byte) string {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Sprintf("byte %d is 0x%02x", i+1, text[i])
		}
		i += size
	}
	return "it is " + value.Excerpt(string(text))
}
