package api

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	tokenFile     = "admin.token"
	readTokenFile = "read.token"
	shortestToken = 16
)

// ReadToken reads the admin's token from a data directory.
func ReadToken(dataDir string) (string, error) { return tokenIn(filepath.Join(dataDir, tokenFile)) }

func tokenIn(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%w; the token belongs to the user that runs Sluice", err)
	}
	token := strings.TrimSpace(string(data))
	if len(token) < shortestToken {
		return "", fmt.Errorf("%s has fewer than %d characters; remove it, and Sluice makes a new one at its next start", path, shortestToken)
	}
	return token, nil
}

func ensureToken(dataDir, file string) (string, error) {
	path := filepath.Join(dataDir, file)
	token, err := tokenIn(path)
	if errors.Is(err, fs.ErrNotExist) {
		token = rand.Text()
		err = writePrivate(path, []byte(token))
	}
	return token, err
}
