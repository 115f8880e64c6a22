package expression

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"sluice/internal/mqtt"
)

// Context is what a template's text is used as. It decides how what is filled
// in is kept from being anything but data.
type Context uint8

// The contexts of a template.
const (
	Text     Context = iota // anything goes
	URL                     // percent-encoded, and never the segment . or ..
	Path                    // stays inside the folder that it is filled into
	Header                  // no line breaks or other control characters
	Topic                   // no +, # or /, and the whole is a valid topic
	Argument                // no NUL
	Operand                 // an Argument that the program could take for an option, so no leading - unless it is a number
)

// escape rewrites what stands in text from start on.
func (c Context) escape(text []byte, start int) []byte {
	const digits = "0123456789ABCDEF"
	if c != URL {
		return text
	}
	end := len(text)
	for _, b := range text[start:end] {
		// The unreserved characters of RFC 3986 mean the same in every part of a URL.
		if b|0x20-'a' < 26 || b-'0' < 10 || b == '-' || b == '.' || b == '_' || b == '~' {
			text = append(text, b)
		} else {
			text = append(text, '%', digits[b>>4], digits[b&15])
		}
	}
	return append(text[:start], text[end:]...)
}

// check says why a filled-in text may not be used.
func (c Context) check(text string, places []filled) error {
	for _, p := range places {
		if harm := c.harm(text, p); harm != "" {
			remedy := "if that is meant, wrap it in raw()"
			if c == Header {
				remedy = "remove those characters, as with trim() or replace()"
			}
			return fmt.Errorf("%s gives %.60q, which would %s; %s", label(p.source), text[p.from:p.to], harm, remedy)
		}
	}
	switch {
	case c == Topic:
		return mqtt.ValidTopic(text)
	case c != Text && strings.IndexByte(text, 0) >= 0:
		return errors.New("the text would hold a NUL, which cannot be passed on; encode the value with hex() or toBase64()")
	}
	return nil
}

// harm says what a filled-in value would do beyond being data, if anything.
func (c Context) harm(text string, p filled) string {
	data := text[p.from:p.to]
	switch c {
	case URL:
		if end := strings.IndexAny(text, "?#"); end >= 0 && end < p.from {
			break
		} else if end >= 0 {
			text = text[:end]
		}
		if segment := around(text, p, "/"); segment == "." || segment == ".." {
			return "leave the URL's path"
		}
	case Path:
		if strings.ContainsFunc(data, unicode.IsControl) {
			return "put a control character into a path"
		}
		segments := around(text, p, "/"+string(filepath.Separator))
		if !filepath.IsLocal(segments) || strings.Contains(data, `\`) || slices.Contains(strings.Split(segments, "/"), "..") {
			return "leave the path's folder"
		}
	case Header:
		if strings.ContainsFunc(data, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			return "add a header or put a control character into one"
		}
	case Topic:
		if strings.ContainsAny(data, "+#/") {
			return "put +, # or / into a topic"
		}
		if p.from == 0 && strings.HasPrefix(data, "$") {
			return "make it one of the broker's own $ topics"
		}
	case Operand:
		if p.from > 0 || !strings.HasPrefix(data, "-") {
			break
		}
		if _, err := strconv.ParseFloat(text, 64); err != nil || unicode.IsLetter(rune(text[1])) {
			return "be taken for an option, since no -- stands before it"
		}
	case Text, Argument:
	}
	return ""
}

// around widens a place to the separators on both sides of it: two placeholders side
// by side can spell .. together.
func around(text string, p filled, separators string) string {
	from, to := strings.LastIndexAny(text[:p.from], separators)+1, len(text)
	if i := strings.IndexAny(text[p.to:], separators); i >= 0 {
		to = p.to + i
	}
	return text[from:to]
}
