package keyed

import "slices"

const (
	blockBytes = 128
	// slabBlocks makes a slab nearly 64 KiB, which the allocator gives whole pages.
	slabBlocks = 496
)

// buckets is a list of byte strings that grow and shrink. Each is a chain of blocks of one size.
// As slices, they would move through the allocator's sizes, and leave a third of the memory unusable.
type buckets struct {
	chains []chain
	slabs  []*slab
	// made counts the blocks that were ever used, and spare those of them that are free again.
	// free is the first spare one.
	made, spare, free uint32
	scratch           []byte
}

type chain struct{ first, last, size uint32 }

type slab struct {
	data [slabBlocks][blockBytes]byte
	next [slabBlocks]uint32
}

func (b *buckets) data(block uint32) []byte {
	return b.slabs[block/slabBlocks].data[block%slabBlocks][:]
}
func (b *buckets) next(block uint32) *uint32 {
	return &b.slabs[block/slabBlocks].next[block%slabBlocks]
}

func blocksFor(size uint32) uint32 { return (size + blockBytes - 1) / blockBytes }

// read gives the bytes of a chain, which are valid until another is read.
func (b *buckets) read(c chain) []byte {
	b.scratch = slices.Grow(b.scratch[:0], int(c.size)+blockBytes)
	for block := c.first; len(b.scratch) < int(c.size); block = *b.next(block) {
		b.scratch = append(b.scratch, b.data(block)...)
	}
	return b.scratch[:c.size]
}

func (b *buckets) append(c *chain, data []byte) {
	for len(data) > 0 {
		used := c.size % blockBytes
		if used == 0 {
			b.extend(c)
		}
		n := copy(b.data(c.last)[used:], data)
		data, c.size = data[n:], c.size+uint32(n)
	}
}

func (b *buckets) extend(c *chain) {
	block := b.free
	if b.spare > 0 {
		b.free, b.spare = *b.next(block), b.spare-1
	} else {
		block, b.made = b.made, b.made+1
		if block%slabBlocks == 0 {
			b.slabs = append(b.slabs, new(slab))
		}
	}
	if c.size == 0 {
		c.first = block
	} else {
		*b.next(c.last) = block
	}
	c.last = block
}

// truncate shortens a chain to size bytes.
func (b *buckets) truncate(c *chain, size uint32) {
	kept, had, end := blocksFor(size), blocksFor(c.size), c.last
	c.size = size
	if kept == had {
		return
	}
	rest := c.first
	for range kept {
		c.last, rest = rest, *b.next(rest)
	}
	*b.next(end), b.free, b.spare = b.free, rest, b.spare+had-kept
}

// shrink frees memory if most blocks are spare.
func (b *buckets) shrink() {
	if len(b.slabs) < 2 || b.spare < b.made/4*3 {
		return
	}
	old := *b
	*b = buckets{chains: make([]chain, len(old.chains))}
	for i, c := range old.chains {
		b.append(&b.chains[i], old.read(c))
	}
}
