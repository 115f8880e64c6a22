package wire

import (
	"slices"
	"sync"
)

// The sizes of the records that are worth building in a reused scratch buffer.
const (
	leastReused = 16 << 10
	mostReused  = 2 << 20
)

// Draft is where records of unknown size are built, one after another. Growing
// a new buffer for each would allocate several times their size. The zero value is
// ready, and an unused Draft soon frees its scratch buffer.
type Draft struct {
	hint  int
	spare *sync.Pool
}

// Begin gives an empty scratch buffer to append a record to.
func (d *Draft) Begin() []byte {
	if d.spare != nil {
		if scratch, ok := d.spare.Get().(*[]byte); ok {
			return (*scratch)[:0]
		}
	}
	return make([]byte, 0, d.hint)
}

// End takes the scratch buffer back, and gives the record in memory of its own.
func (d *Draft) End(scratch []byte) (record []byte) {
	d.hint = min(len(scratch)+len(scratch)/8, mostReused)
	if cap(scratch) < leastReused || cap(scratch) > mostReused {
		return scratch
	}
	if d.spare == nil {
		d.spare = new(sync.Pool)
	}
	defer d.spare.Put(&scratch)
	return slices.Clone(scratch)
}
