package setting

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// Secrets are the passwords and keys of a service, which the far end may repeat.
type Secrets []string

// maxExcerpt is how much of the far end's words an error quotes.
const maxExcerpt = 400

// Hide gives text without the secrets.
func (s Secrets) Hide(text string) string {
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	for _, secret := range slices.SortedFunc(slices.Values(s), longestFirst) {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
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
