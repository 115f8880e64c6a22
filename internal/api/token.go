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
	shortestToken = 16
)

// ReadToken reads the API's token from a data directory.
func ReadToken(dataDir string) (string, error) {
	path := filepath.Join(dataDir, tokenFile)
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

func ensureToken(dataDir string) (string, error) {
	token, err := ReadToken(dataDir)
	if errors.Is(err, fs.ErrNotExist) {
		token = rand.Text()
		err = writePrivate(filepath.Join(dataDir, tokenFile), []byte(token))
	}
	return token, err
}
