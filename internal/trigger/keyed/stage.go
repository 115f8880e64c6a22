package keyed

import (
	"fmt"
	"hash/crc32"
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// Limits bound the state of one stage.
type Limits struct {
	Keys  int
	Bytes int
	// Listed bounds the messages of one buffer that forwards all.
	Listed int
	// Unpacked is the number of keys up to which a table packs none, and Piece the size from
	// which a whole state goes on in another piece. Neither changes any result.
	Unpacked, Piece int
}

func (l Limits) String() string { return fmt.Sprintf("%d keys or %v", l.Keys, setting.Size(l.Bytes)) }

// Key evaluates a stage's `by`. With none, every message has the key null.
func Key(by *expression.Program, scope *expression.Scope) (value.Value, error) {
	if by == nil {
		return value.Null(), nil
	}
	key, err := by.Eval(scope)
	if err != nil {
		return key, fmt.Errorf("by: %w", err)
	}
	return key, nil
}

// Bit is the stored form of a flag.
func Bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// Value reads a value that a stage holds in stored form. No bytes are null. The
// result points into stored.
func Value(stored []byte) value.Value {
	r := wire.NewReader(stored)
	v, err := value.Read(&r)
	if err != nil {
		return value.Null()
	}
	return v
}

// Reuse empties b for the next value. It lets go of a large b, whose capacity the
// limit on bytes would not see.
func Reuse(b []byte) []byte {
	if cap(b) > 1024 {
		return nil
	}
	return b[:0]
}

// longest keeps every sum of a stage's lengths and a time within 64 bits.
const longest = 10 * 366 * 24 * time.Hour

// CheckLength refuses a length of time under key that is below least or too long.
func CheckLength(k *setting.Checker, place setting.Place, key string, length, least time.Duration) {
	if place.Has(key) && (length < least || length > longest) {
		k.Errorf(place.At(key), "%s must be between %v and ten years", key, least)
	}
}

// Stored gives the stored form of the value that has this key in a Table.
func Stored(key string) []byte { return value.FromKey(key).Append(nil) }

// AppendKeyValue adds the stored form of a key's value to dst. It adds an empty one if that is the
// same as its key in a Table, as it is for most values.
func AppendKeyValue(dst, stored []byte, key string) []byte {
	if string(stored) == key {
		stored = nil
	}
	return wire.AppendBytes(dst, stored)
}

// ReadKeyValue reads what AppendKeyValue wrote. The result points into r's record, or into key.
func ReadKeyValue(r *wire.Reader, key string) []byte {
	if stored := r.Bytes(); len(stored) > 0 {
		return stored
	}
	return value.String(key).Bytes()
}

// Group is the hash by which the history tells one held group of messages from another.
func Group(key string, opened int64) uint32 {
	return crc32.ChecksumIEEE(value.String(key).Bytes()) ^ uint32(uint64(opened)*0x9e3779b97f4a7c15>>32)
}
