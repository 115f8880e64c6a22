package journal

import (
	"sluice/internal/message"
)

// SealTogether is Seal for a batch in each of several journals that another source
// may be sealing in another order. It never waits for one while it holds another,
// so the two cannot deadlock.
func SealTogether(batches map[*Journal]*message.Batch) []Sealed {
	for {
		var held []*Journal
		var busy *Journal
		for j := range batches {
			if !j.writing.TryLock() {
				busy = j
				break
			}
			held = append(held, j)
		}
		if busy == nil {
			break
		}
		for _, j := range held {
			j.writing.Unlock()
		}
		busy.writing.Lock()
		busy.writing.Unlock() //nolint:staticcheck // This only waits for its holder.
	}
	records := make([]Sealed, 0, len(batches))
	for j, batch := range batches {
		entry, done := j.seal(batch)
		records = append(records, Sealed{Log: j.log, Entry: entry, Done: done})
	}
	return records
}
