// Package sql owns the service that writes calls to SQLite, PostgreSQL or MySQL,
// exactly once: each transaction moves a cursor along with its rows.
package sql

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/sql/database"
	"sluice/internal/storage/log"
	"sluice/internal/value"
)

const (
	// The most that one transaction holds.
	maxRows  = 16384
	maxBytes = 8 << 20
	// spacing is how long a transaction's rows may collect while they come by the hundred.
	spacing = 10 * time.Millisecond
)

// connection is one to a database. An error that the rows are to blame for is a
// rejection or a fault; any other is an outage.
type connection interface {
	dialect
	// begin starts a transaction that holds c, and says where that stands.
	begin(ctx context.Context, c cursor) (uint64, error)
	// describe gives nil if the table is missing.
	describe(ctx context.Context) (*table, error)
	// uniqueIndexes lists the columns of each unique index that covers the whole table.
	uniqueIndexes(ctx context.Context) (map[string][]string, error)
	// selectTexts runs a query that gives one column of text, none of it null.
	selectTexts(ctx context.Context, query string) ([]string, error)
	// define runs statements that create or change the table. It gives errRestart if that ends the transaction.
	define(ctx context.Context, statements ...string) error
	// prepareInsert says that the rows to come are values of these columns, and
	// prepareStatement that they are the statement's arguments.
	prepareInsert(ctx context.Context, t *table, columns []column) error
	prepareStatement(ctx context.Context) error
	// add takes a row. Its error is of this row, while that of flush is of any since the last.
	add(ctx context.Context, row []value.Value) error
	flush(ctx context.Context) error
	commit(ctx context.Context, c cursor, n uint64) error
	rollback(ctx context.Context) error
	// recycle gives the row of the cursor old to a new run of its stream, outside any transaction.
	recycle(ctx context.Context, old cursor, run int64) error
	close() error
}

// errRestart means that the transaction was rolled back to change the table, and can be run again.
var errRestart = errors.New("the table was changed")

// Service writes calls over one connection.
type Service struct {
	config *Config
	name   string

	mu   sync.Mutex
	db   connection
	runs recentRuns
	// window is the most rows for the next transaction. It shrinks to close in on
	// a bad row, or to fit the time-out, and doubles with each success.
	window int
	// staysText names the provisional columns that were found to hold text which is no number.
	staysText []string

	rows     service.Rows
	decoders []value.Decoder
	values   []value.Value
}

// New makes the service with this name, which is part of its cursors' names. It
// keeps in runs which cursors it has made.
func New(c *Config, name string, runs log.Log) *Service {
	return &Service{
		config: c, name: name, runs: recentRuns{log: runs}, window: maxRows, decoders: make([]value.Decoder, len(c.args)),
	}
}

// unknown stands for the index of a bad row that the database did not name.
const unknown = -1

// Deliver commits calls up to the first that the database will not take.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	done := 0
	for done < len(calls) {
		batch := s.front(calls[done:])
		bad, err := s.transact(ctx, batch)
		switch {
		case err == nil:
			done += len(batch)
			s.window = min(2*s.window, maxRows)
		case errors.Is(err, errRestart):
			if bad > 0 {
				s.window = bad // so that the rows before it are not written over and over
			}
		case message.Sort(err).Severity == message.IsOutage:
			return s.outage(ctx, done, len(batch), err)
		case bad == 0 || len(batch) == 1:
			return message.Report{Done: done, Err: fmt.Errorf("%s: %w", &s.config.Database, err)}
		case bad == unknown:
			s.window = len(batch) / 2
		default:
			s.window = bad
		}
	}
	return message.Report{Done: done}
}

// Recall implements service.Keeper. It has to ask the database.
func (s *Service) Recall(ctx context.Context, calls []message.Call) (service.Stretch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := calls[0].ID
	var err error
	at.N, err = s.begin(ctx, cursor{s.name, at.Stream, int64(at.Run)})
	if err == nil {
		err = s.db.rollback(ctx)
	}
	if err != nil {
		return service.Stretch{}, s.outage(ctx, 0, s.window, err).Err
	}
	return service.Against(at, calls), nil
}

// outage reports err. The connection's state is unknown, so it is dropped.
func (s *Service) outage(ctx context.Context, done, tried int, err error) message.Report {
	if !errors.Is(err, errMovedAndBusy) {
		_ = s.disconnect()
	}
	s.window = max(tried/2, 1) // The server may limit a statement's time or memory.
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		s.window = max(tried/8, 1)
		if done > 0 {
			return message.Report{Done: done}
		}
		err = errors.New("no answer in time; check that it is running and that nothing holds a lock on the table, or raise timeout")
	}
	return message.Report{Done: done, Err: fmt.Errorf("%s: %w", &s.config.Database, err)}
}

// front gives the calls for the next transaction.
func (s *Service) front(calls []message.Call) []message.Call {
	n := 0
	for size := 0; n < min(len(calls), s.window) && size < maxBytes; n++ {
		size += len(calls[n].Value.Data)
		for _, h := range calls[n].Placeholders {
			size += len(h.Data)
		}
	}
	return calls[:n]
}

// transact commits all of calls or none. bad is the index of the one to blame.
func (s *Service) transact(ctx context.Context, calls []message.Call) (bad int, err error) {
	last := calls[len(calls)-1].ID
	c := cursor{s.name, last.Stream, int64(last.Run)}
	if err := s.connect(ctx); err != nil {
		return unknown, err
	}
	if old, has := s.runs.add(ctx, c); has {
		_ = s.db.recycle(ctx, old, c.run) // If this fails, one row stays behind.
	}
	had, err := s.begin(ctx, c)
	if err != nil {
		return unknown, err
	}
	if last.N <= had {
		return unknown, s.db.rollback(ctx)
	}
	skip := 0
	for calls[skip].ID.N <= had {
		skip++
	}
	if s.config.Table != "" {
		bad, err = s.insert(ctx, calls[skip:])
	} else {
		bad, err = s.execute(ctx, calls[skip:])
	}
	if err == nil {
		err = s.db.commit(ctx, c, last.N)
	}
	if err != nil && s.db.rollback(ctx) != nil {
		_ = s.disconnect() // which also rolls back
	}
	if bad != unknown {
		bad += skip
	}
	return bad, err
}

// begin starts a transaction. The connection may have ended while it was idle, or its
// file may have been moved, so a new one gets a second try.
func (s *Service) begin(ctx context.Context, c cursor) (uint64, error) {
	for kept := s.db != nil; ; kept = false {
		if err := s.connect(ctx); err != nil {
			return 0, err
		}
		n, err := s.db.begin(ctx, c)
		if err == nil || !kept || ctx.Err() != nil || errors.Is(err, errMovedAndBusy) {
			return n, err
		}
		_ = s.disconnect()
	}
}

// execute runs the statement for each call.
func (s *Service) execute(ctx context.Context, calls []message.Call) (bad int, err error) {
	if err := s.db.prepareStatement(ctx); err != nil {
		return unknown, err
	}
	for i := range calls {
		s.values = s.values[:0]
		for j, a := range s.config.args {
			v, err := a.value(&calls[i], &s.decoders[j])
			if err != nil {
				return i, message.Rejection(fmt.Errorf("argument %d: %w", j+1, err))
			}
			s.values = append(s.values, v)
		}
		if err := s.db.add(ctx, s.values); err != nil {
			return i, err
		}
	}
	return unknown, s.db.flush(ctx)
}

func (a argument) value(call *message.Call, decoder *value.Decoder) (value.Value, error) {
	if a.program == nil {
		text, err := a.template.Fill(nil, call)
		return value.String(string(text)), err
	}
	d, ok := call.Placeholder(a.program.Source())
	if !ok {
		return value.Null(), errors.New("it was edited after this call was made; replay the dead letter")
	}
	v, err := decoder.Datum(d)
	if d.Form == message.JSON && v.Kind() == value.KindString { // a time or a duration, since a string has the form Text
		if t, err := time.Parse(time.RFC3339, v.Str()); err == nil {
			v = value.Time(t)
		}
	}
	return v, err
}

func (s *Service) connect(ctx context.Context) error {
	if s.db != nil {
		return nil
	}
	open := map[database.Product]func(context.Context, *Config) (connection, error){
		database.SQLite: openSQLite, database.Postgres: openPostgres, database.MySQL: openMySQL,
	}[s.config.Database.Product()]
	db, err := open(ctx, s.config)
	if err == nil {
		s.db = db
	}
	return err
}

func (s *Service) disconnect() error {
	db := s.db
	s.db = nil
	if db == nil {
		return nil
	}
	return db.close()
}

// Close ends the connection.
func (s *Service) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.disconnect()
}
