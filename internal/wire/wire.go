// Package wire owns the few primitives that every stored record is made of:
// varints and length-prefixed bytes, read without copying.
package wire

import (
	"encoding/binary"
	"errors"
	"unsafe"
)

// ErrDamaged means that a record ends before its last field.
var ErrDamaged = errors.New("a stored record is damaged; restore the data directory from a backup")

// AppendUint adds an unsigned number to dst.
func AppendUint(dst []byte, n uint64) []byte { return binary.AppendUvarint(dst, n) }

// AppendInt adds a signed number to dst.
func AppendInt(dst []byte, n int64) []byte { return binary.AppendVarint(dst, n) }

// AppendBytes adds b and its length to dst.
func AppendBytes(dst, b []byte) []byte { return append(AppendUint(dst, uint64(len(b))), b...) }

// AppendString adds s and its length to dst.
func AppendString(dst []byte, s string) []byte { return append(AppendUint(dst, uint64(len(s))), s...) }

// Reader takes fields from the front of a record. Past the end it gives zero
// values, so a caller reads all its fields and checks Err once.
type Reader struct {
	record []byte
	// at is the next byte. Moving it writes no pointer, which the collector would have to track.
	at      int
	damaged bool
}

// NewReader reads record, which must not change while any result is in use.
func NewReader(record []byte) Reader { return Reader{record: record} }

// Len is the number of bytes not yet read.
func (r *Reader) Len() int { return len(r.record) - r.at }

// Err is ErrDamaged if any read ran past the end.
func (r *Reader) Err() error {
	if r.damaged {
		return ErrDamaged
	}
	return nil
}

func (r *Reader) fail() { r.at, r.damaged = len(r.record), true }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.Len() == 0 {
		r.fail()
		return 0
	}
	r.at++
	return r.record[r.at-1]
}

// Uint reads what AppendUint wrote.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(r.record[r.at:])
	if size <= 0 {
		r.fail()
		return 0
	}
	r.at += size
	return n
}

// Int reads what AppendInt wrote.
func (r *Reader) Int() int64 {
	n := r.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Count reads the length of a list whose items take at least a byte each, so
// that a damaged length cannot make the caller allocate or loop without end.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(r.Len()) {
		r.fail()
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote. The result points into the record.
func (r *Reader) Bytes() []byte {
	n := r.Count()
	r.at += n
	return r.record[r.at-n : r.at : r.at]
}

// String reads what AppendString wrote. The result points into the record.
func (r *Reader) String() string {
	b := r.Bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// Rest reads all that is left.
func (r *Reader) Rest() []byte {
	b := r.record[r.at:]
	r.at = len(r.record)
	return b
}
