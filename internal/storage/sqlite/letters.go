package sqlite

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"sluice/internal/storage/log"
)

const (
	// pageBytes ends a page of large dead letters early.
	pageBytes = 8 << 20
	// purgeStep is how many dead letters one transaction removes.
	purgeStep = 2000
)

func (s *Store) loadTallies(ctx context.Context) error {
	rows, err := s.db.QueryContext(ctx, `SELECT trigger, count(*), sum(size) FROM letters GROUP BY trigger`)
	if err != nil {
		return err
	}
	defer rows.Close()
	s.tallies = map[string]log.Tally{}
	for rows.Next() {
		var trigger string
		var t log.Tally
		if err := rows.Scan(&trigger, &t.Count, &t.Bytes); err != nil {
			return err
		}
		s.tallies[trigger] = t
	}
	return rows.Err()
}

// Tally sums up a trigger's dead letters.
func (s *Store) Tally(trigger string) log.Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tallies[trigger]
}

func (tx *Tx) tally(trigger string, count, bytes int64) {
	tx.committed = append(tx.committed, func() {
		tallies := tx.writer.store.tallies
		t := tallies[trigger]
		tallies[trigger] = log.Tally{Count: t.Count + count, Bytes: t.Bytes + bytes}
	})
}

func (tx *Tx) keep(letters []log.Letter) error {
	for _, l := range letters {
		size := int64(2*len(l.Trigger) + len(l.Service) + len(l.Error) + len(l.Topic) + len(l.Call) + 2*rowOverhead)
		_, err := tx.Exec(`INSERT INTO letters (trigger, service, time, size, error, topic, call) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			l.Trigger, l.Service, l.Time.UnixNano(), size, l.Error, l.Topic, l.Call)
		if err != nil {
			return err
		}
		tx.tally(l.Trigger, 1, size)
	}
	return nil
}

// remove deletes the dead letters that meet a condition, and counts them.
func (tx *Tx) remove(condition string, args ...any) (int64, error) {
	rows, err := tx.Query(`DELETE FROM letters WHERE `+condition+` RETURNING trigger, size`, args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	var removed int64
	for ; rows.Next(); removed++ {
		var trigger string
		var size int64
		if err := rows.Scan(&trigger, &size); err != nil {
			return 0, err
		}
		tx.tally(trigger, -1, -size)
	}
	return removed, rows.Err()
}

// picked gives the end of a SELECT for the first limit letters that q picks. If q has
// a Text, it gives more than those, and Letter.Contains decides.
func picked(q log.Query, limit int) (string, []any) {
	if q.ID != 0 {
		q.After, q.Until = max(q.After, q.ID-1), q.ID
	}
	if q.Until == 0 {
		q.Until = math.MaxInt64
	}
	query, args := `FROM letters WHERE id > ? AND id <= ?`, []any{int64(min(q.After, math.MaxInt64)), int64(min(q.Until, math.MaxInt64))}
	if q.Trigger != "" {
		query, args = query+` AND trigger = ?`, append(args, q.Trigger)
	}
	if q.Service != "" {
		query, args = query+` AND service = ?`, append(args, q.Service)
	}
	if q.Text != "" {
		limit = math.MaxInt
	}
	// SQLite knows the letter case of ASCII only.
	if q.Text != "" && !strings.ContainsFunc(q.Text, func(r rune) bool { return r > unicode.MaxASCII }) {
		query, args = query+` AND instr(lower(error || ' ' || topic || call), lower(?))`, append(args, q.Text)
	}
	return query + ` ORDER BY id LIMIT ?`, append(args, limit)
}

// Letters lists dead letters, oldest first.
func (s *Store) Letters(ctx context.Context, q log.Query) ([]log.Letter, error) {
	if q.Limit <= 0 {
		q.Limit = math.MaxInt
	}
	query, args := picked(q, q.Limit)
	rows, err := s.db.QueryContext(ctx, `SELECT id, trigger, service, time, error, topic, call `+query, args...)
	if err != nil {
		return nil, s.explain(err)
	}
	defer rows.Close()
	var letters []log.Letter
	for size := 0; size < pageBytes && len(letters) < q.Limit && rows.Next(); {
		var l log.Letter
		var nanos int64
		if err := rows.Scan(&l.ID, &l.Trigger, &l.Service, &nanos, &l.Error, &l.Topic, &l.Call); err != nil {
			return nil, err
		}
		if !l.Contains(q.Text) {
			continue
		}
		l.Time = time.Unix(0, nanos).UTC()
		letters = append(letters, l)
		size += len(l.Call) + len(l.Error)
	}
	return letters, s.explain(rows.Err())
}

// LastLetter is the highest id that a dead letter has had.
func (s *Store) LastLetter(ctx context.Context) (id uint64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'letters'`).Scan(&id)
	return id, s.explain(err)
}

// Purge removes the dead letters that q picks, in steps that hold nobody up.
// Letters that are made meanwhile stay.
func (s *Store) Purge(ctx context.Context, q log.Query) (int64, error) {
	defer s.tidySoon()
	if q.Until == 0 {
		var err error
		if q.Until, err = s.LastLetter(ctx); q.Until == 0 {
			return 0, err
		}
	}
	if q.Text != "" {
		return s.purgeByText(ctx, q)
	}
	query, args := picked(q, purgeStep)
	for total := int64(0); ; {
		var removed int64
		err := s.Commit(ctx, func(tx *Tx) (err error) {
			removed, err = tx.remove(`id IN (SELECT id `+query+`)`, args...)
			return err
		})
		if err != nil {
			return total, err
		}
		total += removed
		if removed < purgeStep {
			return total, nil
		}
	}
}

// purgeByText searches outside the transactions, since a search may read every letter.
func (s *Store) purgeByText(ctx context.Context, q log.Query) (total int64, err error) {
	q.Limit = purgeStep
	for {
		letters, err := s.Letters(ctx, q)
		if err != nil || len(letters) == 0 {
			return total, err
		}
		ids := make([]string, len(letters))
		for i, l := range letters {
			ids[i], q.After = strconv.FormatUint(l.ID, 10), l.ID
		}
		var removed int64
		err = s.Commit(ctx, func(tx *Tx) (err error) {
			removed, err = tx.remove(`id IN (SELECT value FROM json_each(?))`, "["+strings.Join(ids, ",")+"]")
			return err
		})
		if err != nil {
			return total, err
		}
		total += removed
	}
}
