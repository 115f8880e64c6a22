package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"

	"sluice/internal/config"
	"sluice/internal/storage/sqlite"
)

// addressFile, in the data directory, is there while Sluice runs.
const addressFile = "console.json"

// Address tells commands on this machine how to reach a running Sluice.
type Address struct {
	URL string `json:"url"`
	// Cert is the file of the certificate that the console serves, if any.
	Cert string `json:"cert,omitempty"`
}

func addressOf(listening net.Addr, c *config.Console) Address {
	at := netip.MustParseAddrPort(listening.String())
	if at.Addr().IsUnspecified() {
		at = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), at.Port())
	}
	u, cert := url.URL{Scheme: "http", Host: at.String()}, ""
	if c.TLS != nil {
		u.Scheme, cert = "https", c.TLS.Cert
	}
	return Address{URL: u.String(), Cert: cert}
}

func (a Address) write(dataDir string) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return writePrivate(filepath.Join(dataDir, addressFile), data)
}

// ReadAddress finds the Sluice that uses a data directory.
func ReadAddress(dataDir string) (a Address, err error) {
	data, err := os.ReadFile(filepath.Join(dataDir, addressFile))
	if errors.Is(err, fs.ErrNotExist) {
		return a, NotRunning(dataDir)
	}
	if err == nil {
		err = json.Unmarshal(data, &a)
	}
	if err != nil {
		return a, fmt.Errorf("%w; run this command as the user that runs Sluice", err)
	}
	return a, nil
}

// NotRunning is the error of a command that finds no Sluice on a data directory.
func NotRunning(dataDir string) error {
	if rescued := sqlite.Rescued(dataDir); rescued != "" && !sqlite.Exists(dataDir) {
		return fmt.Errorf("the store in %s was deleted while Sluice was running, so it acknowledges nothing and cannot be "+
			"reached; stop it, and restore the backup %s", dataDir, rescued)
	}
	return fmt.Errorf("no Sluice is running on %s, and this command works through one; start it with `sluice run`, or name its config with -c", dataDir)
}

// writePrivate puts a line in a file that only its owner may read. Readers see
// all of it or none.
func writePrivate(path string, line []byte) error {
	return replaceFile(path, fmt.Appendf(nil, "%s\n", line), nil)
}

// replaceFile writes a file in one step. It takes the mode and owner of like,
// or is private if that is nil.
func replaceFile(path string, content []byte, like fs.FileInfo) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if like != nil {
		err = errors.Join(err, copyOwner(f, like), f.Chmod(like.Mode().Perm()))
	}
	err = errors.Join(err, f.Sync(), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}
