// Package log owns the interface to durable storage: append-only logs of
// records, the dead letters that commit with them, and metadata, which is
// small named values such as a trigger's mode.
// SQLite and JetStream both provide it, and nothing above knows which it has.
package log

import (
	"context"
	"errors"
	"time"
)

// ErrFenced means that another node has appended to the log since it was
// opened here. The caller no longer owns it, and must stop.
var ErrFenced = errors.New("another node has taken over")

// Log is a sequence of records with one writer and any number of readers.
type Log interface {
	// Append returns once the entry would survive a power cut. All of it
	// commits or none, and after an error the same entry may be appended again.
	// The log keeps Entry.Data, so the caller must not change it.
	Append(ctx context.Context, e Entry) error
	// Read gives the records from sequence number from on, or from the first
	// that is not trimmed, until they pass limit bytes. It does not wait.
	Read(ctx context.Context, from uint64, limit int) ([]Record, error)
	// Grown gives a channel that is closed once the log has the record seq,
	// which is at most the next one.
	Grown(seq uint64) <-chan struct{}
	// Trim lets go of the records before seq, though after a crash they may be
	// back. The last one always stays.
	Trim(seq uint64)
	// Extent says what the log holds.
	Extent() Extent
	Archive
}

// Entry is one atomic step.
type Entry struct {
	Data []byte
	// Insets complete Data, in the order of their places. A reader gets the whole.
	Insets []Inset
	// Items is how many messages or calls Data holds.
	Items int
	// Keep are dead letters to add, and Release the ids of ones to remove.
	Keep    []Letter
	Release []uint64
	// Urgent means that a peer waits for this commit before it sends more.
	Urgent bool
	// Until, if set, lets the entry wait for a commit that is made for another reason,
	// until the channel is closed.
	Until <-chan struct{}
	// Queued, if set, is from Deferrer.Expect. It is called once the next commit will hold the entry.
	Queued func()
}

// Blob is data that a backend has stored on its own, for records to share.
type Blob struct {
	ID int64
	// Size is that of the data, and Stored what it takes on disk.
	Size, Stored int
}

// Inset is a blob that belongs at byte At of an entry's Data. An entry may use a blob only once.
type Inset struct {
	Blob
	At int
}

// Record is a committed entry.
type Record struct {
	// Seq numbers the records of a log from 1, with no gaps.
	Seq uint64
	// Total is the sum of Items up to and including this record.
	Total uint64
	Data  []byte
}

// Extent is the part of a log that exists: the records from First up to, but
// not including, Next. Both are 1 in a new log.
type Extent struct {
	First, Next uint64
	// Total is that of the last record.
	Total uint64
	// Bytes is the stored size of the records.
	Bytes int64
}

// Last gives the newest record of l, whose Seq is 0 if there is none.
func Last(ctx context.Context, l Log) (Record, error) {
	records, err := l.Read(ctx, l.Extent().Next-1, 1)
	if err != nil || len(records) == 0 {
		return Record{}, err
	}
	return records[0], nil
}

// Letter is a dead letter.
type Letter struct {
	// ID is given by the backend. It rises, and is never used again.
	ID      uint64
	Trigger string
	// Service is the one that missed the call, or empty if the trigger failed.
	Service string
	Time    time.Time
	Error   string
	Topic   string
	// Call is the stored form of a message.Call.
	Call []byte
}

// Query picks dead letters. An empty field picks all.
type Query struct {
	ID      uint64
	Trigger string
	Service string
	// Text must be part of the error, the topic or the payload, in any letter case.
	Text string
	// After and Until bound the ids: above the one, and up to the other.
	After, Until uint64
	// Limit is the most to return. A page of large letters may be shorter, so
	// only an empty page is the end.
	Limit int
}

// Tally sums up a trigger's dead letters.
type Tally struct {
	Count int64
	Bytes int64
}

// Backend holds logs, dead letters and metadata.
type Backend interface {
	// Log opens the log with this name for writing, and makes it if it is new.
	// Names are paths of element names, such as "trigger/hot/journal".
	Log(ctx context.Context, name string) (Log, error)
	// Archive opens a log for reading, also while another node writes it.
	Archive(ctx context.Context, name string) (Archive, error)
	// Drop removes every log and metadata value whose name starts with prefix.
	Drop(ctx context.Context, prefix string) error

	// Letters lists dead letters, oldest first.
	Letters(ctx context.Context, q Query) ([]Letter, error)
	// LastLetter is the highest id that a dead letter has had.
	LastLetter(ctx context.Context) (uint64, error)
	// Purge removes the dead letters that q picks, and says how many.
	Purge(ctx context.Context, q Query) (int64, error)
	// Tally is cheap enough to call for every batch.
	Tally(trigger string) Tally

	// Metadata gives every metadata value whose name starts with prefix.
	Metadata(ctx context.Context, prefix string) (map[string][]byte, error)
	// SetMetadata durably stores a small value that seldom changes; nil removes it.
	SetMetadata(ctx context.Context, name string, value []byte) error
	// UpdateMetadata atomically replaces a value, which is nil if there is none, with what
	// change makes of it, and gives the result. change may be called more than once.
	UpdateMetadata(ctx context.Context, name string, change func(stored []byte) ([]byte, error)) ([]byte, error)
}
