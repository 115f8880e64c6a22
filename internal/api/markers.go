package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"sluice/internal/setting"
)

// rememberedBytes bounds the secrets that markers keeps. Past it, all are forgotten,
// and a marker from another file is refused until that file is read again.
const rememberedBytes = 4 * setting.MaxFileSize

// marker stands for a secret in the text that a browser gets.
var marker = regexp.MustCompile(`<hidden-\d+>`)

// markers gives each secret a marker of its own, which is the same in every file and
// every reading. It remembers the secrets, so that a part which is cut from one file,
// and saved without, can still be pasted into another.
type markers struct {
	// key keeps a reader from testing guesses against a marker.
	key string

	mu      sync.Mutex
	secrets map[string]string
	size    int
}

// of gives the marker of a secret, and remembers the pair.
func (ms *markers) of(secret string) string {
	mac := hmac.New(sha256.New, []byte("marker "+ms.key))
	mac.Write([]byte(secret))
	name := fmt.Sprintf("<hidden-%012d>", binary.BigEndian.Uint64(mac.Sum(nil))%1e12)

	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.secrets == nil || ms.size > rememberedBytes {
		ms.secrets, ms.size = map[string]string{}, 0
	}
	if _, known := ms.secrets[name]; !known {
		ms.secrets[name] = strings.Clone(secret)
		ms.size += len(name) + len(secret)
	}
	return name
}

func (ms *markers) secret(name string) (secret string, known bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	secret, known = ms.secrets[name]
	return secret, known
}
