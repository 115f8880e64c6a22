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

// shrink frees the last slabs if many blocks are spare. Their blocks move to the spare ones before them.
func (b *buckets) shrink() {
	if b.spare < max(b.made/8, slabBlocks) {
		return
	}
	used := b.made - b.spare
	for i := range b.chains {
		c := &b.chains[i]
		link := &c.first
		for range blocksFor(c.size) {
			if *link >= used {
				*link = b.moveBelow(*link, used)
			}
			c.last, link = *link, b.next(*link)
		}
	}
	b.made, b.spare = used, 0
	b.slabs = slices.Delete(b.slabs, int((used+slabBlocks-1)/slabBlocks), len(b.slabs))
}

// moveBelow copies a block to the next spare one below limit, and gives that.
func (b *buckets) moveBelow(block, limit uint32) uint32 {
	to := b.free
	for to >= limit {
		to = *b.next(to)
	}
	b.free, *b.next(to) = *b.next(to), *b.next(block)
	copy(b.data(to), b.data(block))
	return to
}
