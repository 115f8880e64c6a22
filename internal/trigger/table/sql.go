package table

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"sluice/internal/value"
)

// queryTime bounds one reading of a table, its connecting included.
const queryTime = 2 * time.Minute

func (s *SQL) read(ctx context.Context, b *builder) error {
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	db, err := s.Database.Open(ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := s.query(ctx, db, b); err != nil {
		return fmt.Errorf("%s: %w", s.Database.String(), err)
	}
	return nil
}

func (s *SQL) query(ctx context.Context, db *sql.DB, b *builder) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	rows, err := tx.QueryContext(ctx, s.Query)
	if err != nil {
		return fmt.Errorf("%w; mend the table's query", err)
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	cells, targets := make([]cell, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		cells[i].typeName, targets[i] = strings.ToUpper(column.DatabaseTypeName()), &cells[i]
	}
	fields := make([]value.Field, len(columns))
	for n := 1; rows.Next(); n++ {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, column := range columns {
			fields[i] = value.Field{Name: column.Name(), Value: cells[i].value}
		}
		if err := b.add(value.Object(fields)); err != nil {
			return fmt.Errorf("row %d of the query %w", n, err)
		}
	}
	return rows.Err()
}

// cell is an sql.Scanner for one column.
type cell struct {
	typeName string
	value    value.Value
}

// Scan takes what the driver gives.
func (c *cell) Scan(given any) error {
	switch v := given.(type) {
	case nil:
		c.value = value.Null()
	case bool:
		c.value = value.Bool(v)
	case int64:
		c.value = value.Int(v)
	case uint64:
		c.value = value.Uint(v)
	case float32:
		c.value = value.Float32(v)
	case float64:
		c.value = value.Float(v)
		if c.typeName == "FLOAT4" {
			c.value = value.Float32(float32(v))
		}
	case time.Time:
		c.value = value.Time(v)
	case []byte:
		c.value = c.text(string(v))
	default:
		c.value = c.text(fmt.Sprint(v))
	}
	return nil
}

// text reads a value that a driver gives as text or bytes, by the column's type.
func (c *cell) text(text string) value.Value {
	switch name := c.typeName; {
	case name == "NUMERIC" || strings.HasSuffix(name, "DECIMAL"):
		if n, err := value.ParseNumber(text, false); err == nil {
			return n.Whole()
		}
	case name == "JSON" || name == "JSONB":
		if v, err := value.ParseJSON([]byte(text)); err == nil {
			return v
		}
	case name == "BPCHAR":
		return value.String(strings.TrimRight(text, " "))
	case name == "BYTEA" || strings.HasSuffix(name, "BLOB") || strings.HasSuffix(name, "BINARY"):
		return value.Bytes([]byte(text))
	}
	return value.String(text)
}
