package engine

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A former target that is to be asked for its calls needs its password, which the edited
// config may no longer have. So the store keeps it encrypted. The key is a file beside
// the store, and is in no backup.
const (
	keyFile = "targets.key"
	keySize = 32
)

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// unseal gives the text that seal encrypted, or "" if the key is gone or is another one.
func unseal(dataDir string, sealed []byte) string {
	key, err := os.ReadFile(filepath.Join(dataDir, keyFile))
	if err != nil {
		return ""
	}
	aead, err := newCipher(key)
	if err != nil {
		return ""
	}
	text, _ := aead.Open(nil, nil, sealed, nil)
	return string(text)
}

// seal encrypts text, and makes the key if there is none.
func seal(dataDir, text string) ([]byte, error) {
	path := filepath.Join(dataDir, keyFile)
	key, err := os.ReadFile(path)
	if err != nil || len(key) != keySize {
		key = make([]byte, keySize)
		_, _ = rand.Read(key) // It never fails.
		if err := writeSynced(path, key); err != nil {
			return nil, fmt.Errorf("%w; give the data directory to the user that runs Sluice", err)
		}
	}
	aead, err := newCipher(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, []byte(text), nil), nil
}

func writeSynced(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Sync(), f.Close())
}
