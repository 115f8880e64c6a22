package keyed

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"iter"

	"sluice/internal/wire"
)

// The buckets are doubled when they hold more than this on average.
const (
	bucketRecords = 16
	bucketBytes   = 2 << 10
)

// records is a hash table of byte strings, each of which starts with its key. A bucket is its
// records one after another, each with its length. So a record costs a few bytes beyond its
// own, and has no pointer for the garbage collector to follow.
type records struct {
	// A bucket is chosen by the top bits of a key's hash, so doubling them splits each in two.
	buckets
	bits         int
	seed         maphash.Seed
	count, bytes int
}

func keyOf(record []byte) []byte {
	r := wire.NewReader(record)
	return r.Bytes()
}

func (s *records) bucketOf(key []byte) int { return int(maphash.Bytes(s.seed, key) >> (64 - s.bits)) }

// each yields the records in the bytes of a bucket.
func each(bucket []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := wire.NewReader(bucket); r.Len() > 0; {
			if !yield(r.Bytes()) {
				return
			}
		}
	}
}

// bucket gives the bytes of one, which are valid until another is read.
func (s *records) bucket(i int) []byte { return s.read(s.chains[i]) }

// put copies a record whose key is new, and gives its bucket. The table must have grown once.
func (s *records) put(record []byte) (bucket int) {
	bucket = s.bucketOf(keyOf(record))
	var length [binary.MaxVarintLen32]byte
	s.append(&s.chains[bucket], wire.AppendUint(length[:0], uint64(len(record))))
	s.append(&s.chains[bucket], record)
	s.count, s.bytes = s.count+1, s.bytes+len(record)
	return bucket
}

// take removes the record of key, and gives it in memory of its own, or nil.
func (s *records) take(key []byte) []byte {
	c := &s.chains[s.bucketOf(key)]
	for r := wire.NewReader(s.read(*c)); r.Len() > 0; {
		start := c.size - uint32(r.Len())
		if record := r.Bytes(); bytes.Equal(keyOf(record), key) {
			s.truncate(c, start)
			s.append(c, r.Rest())
			s.count, s.bytes = s.count-1, s.bytes-len(record)
			return bytes.Clone(record)
		}
	}
	return nil
}

// empty removes the records of a chain, and gives them as bucket does.
func (s *records) empty(c *chain) []byte {
	data := s.read(*c)
	s.truncate(c, 0)
	for record := range each(data) {
		s.count, s.bytes = s.count-1, s.bytes-len(record)
	}
	return data
}

func (s *records) crowded() bool {
	n := len(s.chains)
	return s.count >= n*bucketRecords || s.count > n && s.bytes > n*bucketBytes
}

// grow doubles the buckets.
func (s *records) grow() {
	old := s.chains
	if old == nil {
		s.chains, s.seed = make([]chain, 1), maphash.MakeSeed()
		return
	}
	s.chains, s.bits = make([]chain, 2*len(old)), s.bits+1
	for i := range old {
		for record := range each(s.empty(&old[i])) {
			s.put(record)
		}
	}
}
