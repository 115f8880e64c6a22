package plant

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/log"
)

// maxLedger is the most entries. Beyond it the oldest goes, which by then belongs to a
// trigger or service that has left the config.
const maxLedger = 1024

var errWriteUnderWay = errors.New("an earlier try at this write is still under way")

// ledger keeps a call's write from being sent twice. Equipment keeps no cursor, so the
// ledger commits that a write is about to be sent, and afterwards its outcome. A call that
// comes again after a crash between the two is refused: its outcome is unknown.
//
// Each record of the log is the whole ledger. In a cluster the log also fences, so a
// node that has lost the points cannot start a write for a call.
type ledger struct {
	backend log.Backend

	mu sync.Mutex
	// log and entries are nil until the first write.
	log log.Log
	// entries has the last call of each service and stream, and busy marks those under way.
	entries map[string]ledgerEntry
	busy    map[string]bool
}

type ledgerEntry struct {
	Call message.CallID `json:"call"`
	Time time.Time      `json:"time"`
	// Confirmed counts the call's values that are written, and Outcome is that of the next
	// one, or of the whole call if none is left.
	Confirmed int     `json:"confirmed"`
	Outcome   Outcome `json:"outcome"`
}

func ledgerKey(service, stream string) string { return service + " " + stream }

// claim gives the entry under a key, which nobody else can claim until release.
func (l *ledger) claim(ctx context.Context, key string) (ledgerEntry, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.open(ctx); err != nil {
		return ledgerEntry{}, fmt.Errorf("reading the record of earlier writes: %w", err)
	}
	if l.busy[key] {
		return ledgerEntry{}, errWriteUnderWay
	}
	l.busy[key] = true
	return l.entries[key], nil
}

func (l *ledger) release(key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.busy, key)
}

func (l *ledger) open(ctx context.Context) error {
	if l.log != nil {
		return nil
	}
	opened, err := l.backend.Log(ctx, "points/writes")
	if err != nil {
		return err
	}
	l.entries, l.busy = map[string]ledgerEntry{}, map[string]bool{}
	last, err := log.Last(ctx, opened)
	if err == nil && last.Seq > 0 {
		err = json.Unmarshal(last.Data, &l.entries)
	}
	if err == nil {
		l.log = opened
	}
	return err
}

// record replaces a claimed entry. The new one holds in memory even if the commit fails.
func (l *ledger) record(ctx context.Context, key string, e ledgerEntry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.Time = time.Now()
	l.entries[key] = e
	if len(l.entries) > maxLedger {
		delete(l.entries, slices.MinFunc(slices.Collect(maps.Keys(l.entries)), func(a, b string) int {
			return cmp.Or(l.entries[a].Time.Compare(l.entries[b].Time), cmp.Compare(a, b))
		}))
	}
	data, err := json.Marshal(l.entries)
	if err == nil {
		err = l.log.Append(ctx, log.Entry{Data: data, Urgent: true})
	}
	if err != nil {
		return fmt.Errorf("recording the write: %w", err)
	}
	l.log.Trim(l.log.Extent().Next - 1)
	return nil
}
