package servicetest

import (
	"context"

	"sluice/internal/storage/log"
)

// State is a log in memory, for a service that reads only its last record.
type State struct {
	log.Log
	last []log.Record
}

// Append replaces the record.
func (l *State) Append(_ context.Context, e log.Entry) error {
	l.last = []log.Record{{Data: e.Data}}
	return nil
}

// Read gives the record.
func (l *State) Read(context.Context, uint64, int) ([]log.Record, error) { return l.last, nil }

// Extent is that of one record.
func (*State) Extent() log.Extent { return log.Extent{First: 1, Next: 2} }

// Trim has nothing to do.
func (*State) Trim(uint64) {}
