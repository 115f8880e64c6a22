package runner

import (
	"hash/crc32"

	"sluice/internal/storage/log"
)

// Partition is one of several runners that read the same journal. Each takes the
// topics that hash to it, and knows the time only from the journal's records.
type Partition struct {
	// Journal is only read. Its owner trims it, by what Passed is told.
	Journal log.Log
	// Index counts from 0 up to Of.
	Index, Of int
}

func (p *Partition) has(topic string) bool {
	if p == nil {
		return true
	}
	// The multiplication mixes the bits, which a CRC of similar names leaves in patterns.
	return int(uint64(crc32.ChecksumIEEE([]byte(topic))*0x9e3779b1)*uint64(p.Of)>>32) == p.Index
}

// Position is how far a runner has committed its reading of the journal.
type Position struct{ Next, Taken uint64 }

// Position gives the first journal record that is still needed.
func (r *Runner) Position() Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Position{Next: r.mark.Journal, Taken: r.mark.Taken}
}

// Passed tells the runner that owns a partitioned journal, and does not itself
// run, how far the slowest partition has come.
func (r *Runner) Passed(p Position) {
	r.mu.Lock()
	r.mark.Journal, r.mark.Taken = p.Next, p.Taken
	r.mu.Unlock()
	r.trim()
}
