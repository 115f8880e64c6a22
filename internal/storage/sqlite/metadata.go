package sqlite

import (
	"context"
	"database/sql"
	"errors"
)

// Metadata gives every metadata value whose name starts with prefix.
func (s *Store) Metadata(ctx context.Context, prefix string) (map[string][]byte, error) {
	// No UTF-8 text holds the byte 0xff, so the range is exactly the prefix.
	rows, err := s.db.QueryContext(ctx, `SELECT name, value FROM notes WHERE name >= ? AND name < ?`, prefix, prefix+"\xff")
	if err != nil {
		return nil, s.explain(err)
	}
	defer rows.Close()
	values := map[string][]byte{}
	for rows.Next() {
		var name string
		var value []byte
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		values[name] = value
	}
	return values, s.explain(rows.Err())
}

// SetMetadata durably stores a value; nil removes it.
func (s *Store) SetMetadata(ctx context.Context, name string, value []byte) error {
	_, err := s.UpdateMetadata(ctx, name, func([]byte) ([]byte, error) { return value, nil })
	return err
}

// UpdateMetadata replaces a value with what change makes of it, and gives the result.
func (s *Store) UpdateMetadata(ctx context.Context, name string, change func([]byte) ([]byte, error)) ([]byte, error) {
	var value []byte
	err := s.Commit(ctx, func(tx *Tx) error {
		var stored []byte
		err := tx.QueryRow(`SELECT value FROM notes WHERE name = ?`, name).Scan(&stored)
		if err == nil || errors.Is(err, sql.ErrNoRows) {
			value, err = change(stored)
		}
		if err == nil && value == nil {
			_, err = tx.Exec(`DELETE FROM notes WHERE name = ?`, name)
		} else if err == nil {
			_, err = tx.Exec(`INSERT OR REPLACE INTO notes VALUES (?, coalesce(?, x''))`, name, value)
		}
		return err
	})
	return value, err
}
