package table

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"hash/maphash"
	"os"
	"path/filepath"
	"slices"

	"sluice/internal/wire"
)

// A table's last good copy is a file of its own beside the store, so that writing a large
// one holds up no commit. It has the columns, the rows, and a checksum.
const copiesFolder = "tables"

// copyName goes by the table's source, so that a rename keeps the copy and an edit does not.
func (c *Config) copyName() string {
	sum := sha256.Sum256([]byte(c.source()))
	return hex.EncodeToString(sum[:12])
}

func (r *Rows) save(path string) error {
	head := wire.AppendUint(nil, uint64(len(r.columns)))
	for _, name := range r.columns {
		head = wire.AppendString(head, name)
	}
	sum := crc32.Update(crc32.ChecksumIEEE(head), crc32.IEEETable, r.data)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "new")
	if err != nil {
		return err
	}
	for _, part := range [][]byte{head, r.data, binary.BigEndian.AppendUint32(nil, sum)} {
		if err == nil {
			_, err = f.Write(part)
		}
	}
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

// loadCopy gives nil if there is no copy, or a damaged one.
func loadCopy(path string) *Rows {
	content, err := os.ReadFile(path)
	end := len(content) - crc32.Size
	if err != nil || end < 0 || crc32.ChecksumIEEE(content[:end]) != binary.BigEndian.Uint32(content[end:]) {
		return nil
	}
	r, stored := &Rows{seed: maphash.MakeSeed()}, wire.NewReader(content[:end])
	for range stored.Count() {
		r.columns = append(r.columns, stored.String())
	}
	r.data = stored.Rest()
	for rows := wire.NewReader(r.data); rows.Len() > 0; {
		r.index(len(r.data) - rows.Len())
		rows.Bytes()
		r.readRow(&rows)
	}
	return r
}

// RemoveOtherCopies removes the copies in a data directory that are of none of these
// tables. No other table may be running.
func RemoveOtherCopies(dataDir string, tables []*Config) error {
	folder := filepath.Join(dataDir, copiesFolder)
	entries, _ := os.ReadDir(folder) // there is none until a table has been read
	var errs []error
	for _, e := range entries {
		if !slices.ContainsFunc(tables, func(c *Config) bool { return c.copyName() == e.Name() }) {
			errs = append(errs, os.Remove(filepath.Join(folder, e.Name())))
		}
	}
	return errors.Join(errs...)
}
