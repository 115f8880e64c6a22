package device

import (
	"crypto/rand"
	"crypto/sha256"
	"strings"
)

// keyLength is how many characters of base 32 a key has: 115 random bits. It is
// the longest client id that MQTT-SN has (section 5.3.1), which a key must serve as.
const keyLength = 23

func newKey() string { return rand.Text()[:keyLength] }

// digest is all that is kept of a key, which is too random to need a slow hash.
type digest [sha256.Size]byte

func digestOf(key string) digest { return sha256.Sum256([]byte(key)) }

func (r *Registry) withKey(key string) (*device, bool) { return r.byKey.get(digestOf(key)) }

// hide gives text with the device's name in place of each key.
func (r *Registry) hide(text string) string {
	var hidden strings.Builder
	copied, run := 0, 0
	for i := range len(text) {
		if c := text[i]; (c < 'A' || c > 'Z') && (c < '2' || c > '7') {
			run = 0
			continue
		}
		run++
		if run < keyLength {
			continue
		}
		start := i + 1 - keyLength
		if d, ok := r.withKey(text[start : i+1]); ok {
			hidden.WriteString(text[copied:start])
			hidden.WriteString(d.Name)
			copied, run = i+1, 0
		}
	}
	if copied == 0 {
		return text
	}
	return hidden.String() + text[copied:]
}
