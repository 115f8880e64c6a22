package setting

import (
	"cmp"
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Secrets are the passwords and keys of a service, which the far end may repeat.
type Secrets []string

// maxExcerpt is how much of the far end's words an error quotes.
const maxExcerpt = 400

// maxEscapings is how many times over a secret may be escaped, as in a URL within JSON within HTML.
const maxEscapings = 3

// Hide gives text without the secrets. If it has one in escaped form, the rest loses its escapes too.
func (s Secrets) Hide(text string) string {
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range slices.SortedFunc(slices.Values(s), longestFirst) {
		if secret == "" {
			continue
		}
		// A form writes a space as +, and a secret may itself hold what looks like an escape.
		hider := strings.NewReplacer(secret, "***", strings.ReplaceAll(secret, " ", "+"), "***", unescape(secret), "***")
		text = hider.Replace(text)
		for i, plain := 0, text; i < maxEscapings && strings.ContainsAny(plain, `%&\`); i++ {
			plain = unescape(plain)
			if hidden := hider.Replace(plain); hidden != plain {
				text, plain = hidden, hidden
			}
		}
	}
	return text
}

// escape matches one of a URL, of HTML or XML, or of a string in JSON or a program.
var escape = regexp.MustCompile(`%[[:xdigit:]]{2}|&#?\w+;|(?:\\u[[:xdigit:]]{4})+|\\["'\\/bfnrt]`)

// unescape undoes one round of escaping.
func unescape(text string) string {
	return escape.ReplaceAllStringFunc(text, func(escaped string) (plain string) {
		switch {
		case escaped[0] == '%':
			plain, _ = url.PathUnescape(escaped)
		case escaped[0] == '&':
			plain = html.UnescapeString(escaped)
		case json.Unmarshal([]byte(`"`+escaped+`"`), &plain) != nil:
			plain = escaped[1:] // JSON has no \'
		}
		return plain
	})
}

// Excerpt makes the far end's words fit for an error: one short line of
// printable text without the secrets. Of a long text it keeps both ends.
func (s Secrets) Excerpt(text []byte) string {
	line := []rune(strings.Join(strings.FieldsFunc(s.Hide(string(text)), isBlank), " "))
	if len(line) > maxExcerpt {
		return string(line[:maxExcerpt/2]) + " … " + string(line[len(line)-maxExcerpt/2:])
	}
	return string(line)
}

func isBlank(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
