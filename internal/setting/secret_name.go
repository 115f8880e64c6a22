package setting

import (
	"regexp"
	"strings"
)

// SecretWord is a pattern for the words that the names of secrets are made with.
const SecretWord = `(?i:pass?w|passphrase|pwd|secret|token|api.?key|authorization|credential)`

var (
	secretName = regexp.MustCompile(SecretWord + `|^(?i:pass|pw|bearer)$`)
	// runOn is a key that has run into its value, for want of a colon or a space.
	runOn = regexp.MustCompile(`(?s)^([\w-]+)[:=\s]+\S`)
)

// NamesSecret reports whether a key is named like a secret. It goes by name and not by type,
// and takes in every misspelling for which an error would suggest a secret's key.
func NamesSecret(key string) bool {
	if strings.HasSuffix(key, "_file") || strings.HasSuffix(key, "_url") {
		return false
	}
	return secretName.MatchString(key) || Near(key, []string{"password", "token", "secret", "client_secret", "api_key"}) != ""
}

// ShownKey gives a key without the secret that has run into it, as in {password:abc}.
func ShownKey(key string) string {
	if found := runOn.FindStringSubmatch(key); found != nil && NamesSecret(found[1]) {
		return key[:len(found[1])+1] + hidden
	}
	return key
}
