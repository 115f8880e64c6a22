package keyed

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"
	"slices"

	"sluice/internal/wire"
)

// The buckets are doubled when they hold more than this on average.
const (
	bucketRecords = 16
	bucketBytes   = 1 << 10
)

// records is a hash table of byte strings, each of which starts with its key. A bucket is its
// records one after another, each with its length. So a record costs about three bytes
// beyond its own, and has no pointer for the garbage collector to follow.
type records struct {
	// buckets are chosen by the top bits of a key's hash, so doubling them splits each in two.
	buckets      [][]byte
	bits         int
	seed         maphash.Seed
	count, bytes int
}

func keyOf(record []byte) []byte {
	r := wire.NewReader(record)
	return r.Bytes()
}

func (s *records) bucketOf(key []byte) int { return int(maphash.Bytes(s.seed, key) >> (64 - s.bits)) }

func each(bucket []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := wire.NewReader(bucket); r.Len() > 0; {
			if !yield(r.Bytes()) {
				return
			}
		}
	}
}

// records yields those of a bucket.
func (s *records) records(bucket int) iter.Seq[[]byte] { return each(s.buckets[bucket]) }

// put copies a record whose key is new, and gives its bucket. The table must have grown once.
func (s *records) put(record []byte) (bucket int) {
	bucket = s.bucketOf(keyOf(record))
	data := s.buckets[bucket]
	if size := len(data) + len(record) + binary.MaxVarintLen16; size > cap(data) {
		// Unlike append, this leaves little spare capacity.
		data = append(slices.Grow([]byte(nil), size+size/16), data...)
	}
	s.buckets[bucket] = wire.AppendBytes(data, record)
	s.count, s.bytes = s.count+1, s.bytes+len(record)
	return bucket
}

// take removes the record of key, and gives it in memory of its own, or nil.
func (s *records) take(key []byte) []byte {
	bucket := s.bucketOf(key)
	data := s.buckets[bucket]
	for r := wire.NewReader(data); r.Len() > 0; {
		start := len(data) - r.Len()
		record := r.Bytes()
		if !bytes.Equal(keyOf(record), key) {
			continue
		}
		record, data = bytes.Clone(record), append(data[:start], r.Rest()...)
		if len(data) < cap(data)/4 {
			data = append([]byte(nil), data...)
		}
		s.buckets[bucket] = data
		s.count, s.bytes = s.count-1, s.bytes-len(record)
		return record
	}
	return nil
}

// takeAll removes the records of a bucket, and yields them.
func (s *records) takeAll(bucket int) iter.Seq[[]byte] {
	data := s.buckets[bucket]
	s.buckets[bucket] = make([]byte, 0, cap(data))
	for record := range each(data) {
		s.count, s.bytes = s.count-1, s.bytes-len(record)
	}
	return each(data)
}

func (s *records) crowded() bool {
	n := len(s.buckets)
	return s.count >= n*bucketRecords || s.count > n && s.bytes > n*bucketBytes
}

// grow doubles the buckets.
func (s *records) grow() {
	old := s.buckets
	if old == nil {
		s.buckets, s.seed = make([][]byte, 1), maphash.MakeSeed()
		return
	}
	s.buckets = make([][]byte, 2*len(old))
	s.bits++
	var halves [2][]byte
	for i := range old {
		for record := range each(old[i]) {
			half := &halves[s.bucketOf(keyOf(record))&1]
			*half = wire.AppendBytes(*half, record)
		}
		old[i] = nil
		for half, data := range halves {
			s.buckets[2*i+half], halves[half] = append([]byte(nil), data...), data[:0]
		}
	}
}
