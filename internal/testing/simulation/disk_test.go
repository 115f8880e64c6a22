//go:build linux

package simulation

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
)

// disk keeps what programs see apart from what would survive a power cut. It
// promises no more than POSIX does: a file's sync says nothing of its name.
type disk struct {
	names, syncedNames map[string]*inode
	// renames are the changes of names since each folder's last sync, in order.
	renames map[string][]rename
	inodes  uint64
}

// rename makes a name if from is empty, and removes one if to is.
type rename struct {
	from, to string
	inode    *inode
}

type inode struct {
	number       uint64
	data, synced []byte
	unsynced     []change
	// sector is the unit in which a write is torn.
	sector int
}

// change is a write, or with no data a truncation.
type change struct {
	at   int
	data []byte
}

func newDisk() *disk {
	return &disk{names: map[string]*inode{}, syncedNames: map[string]*inode{}, renames: map[string][]rename{}}
}

func (r rename) apply(names map[string]*inode) {
	if delete(names, r.from); r.to != "" {
		names[r.to] = r.inode
	}
}

func (d *disk) open(name string, sector int) *inode {
	if d.names[name] == nil {
		d.inodes++
		d.record(path.Dir(name), rename{to: name, inode: &inode{number: d.inodes, sector: sector}})
	}
	return d.names[name]
}

// move renames a file within its folder, or removes it if to is empty.
func (d *disk) move(from, to string) {
	if n := d.names[from]; n != nil {
		d.record(path.Dir(from), rename{from, to, n})
	}
}

func (d *disk) record(dir string, r rename) {
	r.apply(d.names)
	d.renames[dir] = append(d.renames[dir], r)
}

func (d *disk) syncDir(dir string) {
	for _, r := range d.renames[dir] {
		r.apply(d.syncedNames)
	}
	delete(d.renames, dir)
}

// cutPower keeps about the share keep of all that is not synced, and says how
// many names it lost and how many files it changed.
func (d *disk) cutPower(dice *rand.Rand, keep float64) (lost int) {
	for _, dir := range slices.Sorted(maps.Keys(d.renames)) {
		kept := 0
		for kept < len(d.renames[dir]) && dice.Float64() < keep {
			kept++
		}
		lost += len(d.renames[dir]) - kept
		d.renames[dir] = d.renames[dir][:kept]
		d.syncDir(dir)
	}
	d.names = maps.Clone(d.syncedNames)
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		if d.names[name].cutPower(dice, keep) {
			lost++
		}
	}
	return lost
}

func resize(data []byte, size int) []byte {
	return append(data, make([]byte, max(0, size-len(data)))...)[:size]
}

func (c change) apply(data []byte) []byte {
	if c.data == nil {
		return resize(data, c.at)
	}
	data = resize(data, max(len(data), c.at+len(c.data)))
	copy(data[c.at:], c.data)
	return data
}

func (n *inode) change(at int, data []byte) {
	c := change{at, slices.Clone(data)}
	n.data, n.unsynced = c.apply(n.data), append(n.unsynced, c)
}

func (n *inode) sync() {
	for _, c := range n.unsynced {
		n.synced = c.apply(n.synced)
	}
	n.unsynced = nil
}

// failSync does as Linux does: readers go on seeing the writes, but no later
// sync takes them to the disk. The file's length does get there.
func (n *inode) failSync() { n.unsynced = []change{{at: len(n.data)}} }

// cutPower leaves each sector as it was at some moment since the last sync,
// whatever became of its neighbours. A file may also have grown by zeros.
func (n *inode) cutPower(dice *rand.Rand, keep float64) (changed bool) {
	frozen := map[int]bool{}
	for _, c := range n.unsynced {
		if c.data == nil && dice.Float64() < keep {
			n.synced = c.apply(n.synced)
		}
		for len(c.data) > 0 {
			sector, size := c.at/n.sector, min(len(c.data), n.sector-c.at%n.sector)
			if frozen[sector] = frozen[sector] || dice.Float64() >= keep; !frozen[sector] {
				n.synced = change{c.at, c.data[:size]}.apply(n.synced)
			} else if dice.Float64() < keep {
				n.synced = resize(n.synced, max(len(n.synced), c.at+size))
			}
			c.at, c.data = c.at+size, c.data[size:]
		}
	}
	changed = !bytes.Equal(n.data, n.synced)
	n.data, n.unsynced = append(n.data[:0], n.synced...), nil
	return changed
}
