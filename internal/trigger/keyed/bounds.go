package keyed

import (
	"math"
	"slices"
)

// due is a timer's place in the order of its queue.
type due struct {
	at   int64
	turn uint64
}

// never is after every timer.
var never = due{math.MaxInt64, math.MaxUint64}

func (d due) before(e due) bool { return d.at < e.at || d.at == e.at && d.turn < e.turn }

// bounds finds the earliest timer of a queue among the packed entries. For each bucket it has a
// bound that none of its timers is before. A bound stays when its entry is unpacked, and is
// corrected only once it is the earliest.
//
// The bounds are the leaves of a binary tree, in which each node has the earlier of its children.
// The root is at 1, and the children of i are at 2i and 2i+1. It is empty until a timer is packed.
type bounds []due

func (b bounds) earliest() due {
	if len(b) == 0 {
		return never
	}
	return b[1]
}

// first is the bucket with the earliest bound.
func (b bounds) first() int {
	i := 1
	for i < len(b)/2 {
		i *= 2
		if b[i] != b[1] {
			i++
		}
	}
	return i - len(b)/2
}

// lower records that one of so many buckets has got a timer.
func (b *bounds) lower(bucket, buckets int, d due) {
	if len(*b) == 0 {
		*b = slices.Repeat(bounds{never}, 2*buckets)
	}
	for i := buckets + bucket; i > 0 && d.before((*b)[i]); i /= 2 {
		(*b)[i] = d
	}
}

func (b bounds) set(bucket int, d due) {
	for i := len(b)/2 + bucket; i > 0; i /= 2 {
		b[i] = d
		if sibling := b[i^1]; sibling.before(d) {
			d = sibling
		}
	}
}

// grow follows the doubling of the buckets. Both halves of a bucket get its bound.
func (b *bounds) grow() {
	*b = append(make(bounds, 0, 2*len(*b)), *b...)
	for _, d := range (*b)[len(*b)/2:] {
		*b = append(*b, d, d)
	}
}
