// Package sql owns the service that writes calls to SQLite or PostgreSQL,
// exactly once: each transaction moves a cursor along with its rows.
package sql

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/value"
)

const (
	// cursorTable has a row for each service, stream and run. Runs are random, so
	// installations that share a database never share a row. Rows are not
	// removed: a node that was paused may still come back with an old run.
	cursorTable = "sluice_cursors"

	createCursors = `CREATE TABLE IF NOT EXISTS ` + cursorTable +
		` (service TEXT NOT NULL, stream TEXT NOT NULL, run BIGINT NOT NULL, n BIGINT NOT NULL, PRIMARY KEY (service, stream, run))`
	// lockCursor makes a second writer of a stream wait, and then see what the first did.
	lockCursor   = `INSERT INTO ` + cursorTable + ` (service, stream, run, n) VALUES ($1, $2, $3, 0)` + orReadCursor
	orReadCursor = ` ON CONFLICT (service, stream, run) DO UPDATE SET n = ` + cursorTable + `.n RETURNING n`
	moveCursor   = `UPDATE ` + cursorTable + ` SET n = $4 WHERE service = $1 AND stream = $2 AND run = $3`

	// The most that one transaction holds.
	maxRows  = 16384
	maxBytes = 8 << 20
)

// cursor names a row of cursorTable.
type cursor struct {
	service, stream string
	run             int64
}

// database is one connection. An error that the rows are to blame for is a
// rejection or a fault; any other is an outage.
type database interface {
	// begin starts a transaction that holds c, and says where that stands.
	begin(ctx context.Context, c cursor) (uint64, error)
	// columns is nil if the table is missing.
	columns(ctx context.Context) ([]column, error)
	// create makes the table with the columns that the first row needs.
	create(ctx context.Context, first []value.Field) error
	// prepareInsert says that the rows to come are values of these columns, and
	// prepareStatement that they are the statement's arguments.
	prepareInsert(ctx context.Context, columns []column) error
	prepareStatement(ctx context.Context) error
	// add takes a row. Its error is of this row, while that of flush is of any since the last.
	add(ctx context.Context, row []value.Value) error
	flush(ctx context.Context) error
	commit(ctx context.Context, c cursor, n uint64) error
	rollback(ctx context.Context) error
	close() error
}

// Service writes calls over one connection.
type Service struct {
	config *Config
	name   string

	mu sync.Mutex
	db database
	// window is the most rows for the next transaction. It shrinks to close in on
	// a bad row, or to fit the time-out, and doubles with each success.
	window int

	rows     service.Rows
	decoders []value.Decoder
	values   []value.Value
}

// New makes the service with this name, which is part of its cursors' names.
func New(c *Config, name string) *Service {
	return &Service{config: c, name: name, window: maxRows, decoders: make([]value.Decoder, len(c.args))}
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
		case message.Sort(err).Severity == message.IsOutage:
			return s.outage(ctx, done, len(batch), err)
		case bad == 0 || len(batch) == 1:
			return message.Report{Done: done, Err: fmt.Errorf("%s: %w", s.config.where, err)}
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
	err := s.connect(ctx)
	if err == nil {
		at.N, err = s.db.begin(ctx, cursor{s.name, at.Stream, int64(at.Run)})
	}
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
	_ = s.disconnect()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		if s.window = max(tried/8, 1); done > 0 {
			return message.Report{Done: done}
		}
		err = errors.New("no answer in time; check that it is running and that nothing holds a lock on the table, or raise timeout")
	}
	return message.Report{Done: done, Err: fmt.Errorf("%s: %w", s.config.where, err)}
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
	if err := s.connect(ctx); err != nil {
		return unknown, err
	}
	last := calls[len(calls)-1].ID
	c := cursor{s.name, last.Stream, int64(last.Run)}
	had, err := s.db.begin(ctx, c)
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
	return decoder.Datum(d)
}

func (s *Service) connect(ctx context.Context) error {
	if s.db != nil {
		return nil
	}
	open := openPostgres
	if s.config.Local() {
		open = openSQLite
	}
	db, err := open(ctx, s.config)
	if err == nil {
		s.db = db
	}
	return err
}

func (s *Service) disconnect() error {
	db := s.db
	if s.db = nil; db == nil {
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
