package codec

import (
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
)

// Charset finds a character set by a name that IANA or the web gives it, or
// gives nil. IANA goes first, since the web reads latin1 as windows-1252.
func Charset(name string) encoding.Encoding {
	name = strings.ToLower(strings.TrimSpace(name))
	for _, spelling := range []string{name, strings.ReplaceAll(name, "-", ""), strings.Replace(name, "utf", "utf-", 1)} {
		if spelling == "utf-16" { // Without a byte order mark, Windows writes the low byte first.
			return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
		}
		if found, _ := ianaindex.IANA.Encoding(spelling); found != nil {
			return found
		}
		if found, _ := htmlindex.Get(spelling); found != nil && found != encoding.Replacement {
			return found
		}
	}
	return nil
}

// CharsetName gives the name that other programs know a charset by.
func CharsetName(name string) string {
	if standard, err := ianaindex.MIME.Name(Charset(name)); err == nil && standard != "" {
		return standard
	}
	return name
}
