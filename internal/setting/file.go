package setting

import (
	"fmt"
	"io"
	"os"
	"slices"
)

// ReadFile reads a file that is part of the config, such as a script. The
// fingerprint of n, and so of the element around it, then covers the content, and
// `run --watch` follows the file. The path is resolved like Path's.
func (k *Checker) ReadFile(n *Node, path string) ([]byte, error) {
	path = k.Path(path)
	if !slices.Contains(k.files, path) {
		k.files = append(k.files, path)
	}
	// Opening a pipe would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, MaxFileSize+1))
	if len(content) > MaxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxFileSize>>20)
	}
	n.DependOn(string(content))
	return content, err
}

// FilesRead lists the files that ReadFile was asked for, missing ones too.
func (k *Checker) FilesRead() []string { return k.files }
