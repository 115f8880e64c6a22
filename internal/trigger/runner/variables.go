package runner

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"sluice/internal/trigger"
	"sluice/internal/value"
)

// pageBytes bounds a page of variables, and those of one key, so that a page can pass between nodes.
const pageBytes = 256 << 10

// Variables is one key of a `state` stage.
type Variables struct {
	Stage     string      `json:"stage"`
	Key       value.Value `json:"key" doc:"The value of the stage's by, or null if it has none."`
	Variables value.Value `json:"variables"`
}

// VariablesQuery picks a page of a trigger's variables.
type VariablesQuery struct {
	// After is the Cursor of the last row of the page before.
	After string
	Limit int
	// Key, if it is set, picks the keys that have this text.
	Key string
	// Salt, if it is set, makes cursors that tell nothing of their keys.
	Salt string
}

// VariablesRow is Variables with its place in the listing.
type VariablesRow struct {
	Cursor string
	Row    Variables
}

// VariablesPage is in the order of its cursors.
type VariablesPage struct {
	Rows []VariablesRow
	More bool
}

// Variables lists those of the trigger's `state` stages. If the trigger is not running, they
// are read from the store as config would take them.
func (r *Runner) Variables(ctx context.Context, config *trigger.Config, q VariablesQuery) (page VariablesPage, err error) {
	r.logicMu.Lock()
	defer r.logicMu.Unlock()
	logic := r.logic
	if logic == nil {
		if config == nil {
			return page, errors.New("the trigger has left the config, so its state cannot be read; put it back")
		}
		logic = trigger.NewLogic(config, trigger.LogicOptions{})
		if err := r.restore(ctx, logic); err != nil {
			return page, err
		}
	}
	var text []byte
	beyond := "" // the rows from this cursor on are known not to be on the page
	logic.Variables(func(stage string, key, variables value.Value) bool {
		if q.Key != "" && string(key.AppendText(text[:0])) != q.Key {
			return true
		}
		text = q.appendCursor(text[:0], stage, key, r.Stream)
		if string(text) > q.After && (beyond == "" || string(text) < beyond) {
			page.Rows = append(page.Rows, VariablesRow{string(text), Variables{stage, key, variables}})
		}
		if len(page.Rows) > 2*q.Limit {
			page.Cut(q.Limit)
			beyond = page.Rows[q.Limit-1].Cursor
		}
		return true
	})
	page.Cut(q.Limit)
	page.detach()
	return page, nil
}

// appendCursor includes the stream, since the nodes that share a subscription can have the same key.
func (q *VariablesQuery) appendCursor(dst []byte, stage string, key value.Value, stream string) []byte {
	const longest = 256
	dst = append(key.AppendJSON(append(append(dst, stage...), '\t')), '\t')
	dst = append(dst, stream...)
	if q.Salt == "" && len(dst) <= longest {
		return dst
	}
	sum := sha256.Sum256(append(dst, q.Salt...))
	return hex.AppendEncode(dst[:len(stage)+1], sum[:16])
}

// Cut sorts the rows, and keeps the first of them.
func (p *VariablesPage) Cut(limit int) {
	slices.SortFunc(p.Rows, func(a, b VariablesRow) int { return strings.Compare(a.Cursor, b.Cursor) })
	if len(p.Rows) > limit {
		p.Rows, p.More = p.Rows[:limit], true
	}
}

// detach copies the rows out of the stages' memory, up to pageBytes.
func (p *VariablesPage) detach() {
	size := 0
	for i := range p.Rows {
		if size > pageBytes {
			p.Cut(i)
			return
		}
		row := &p.Rows[i].Row
		for _, v := range []*value.Value{&row.Key, &row.Variables} {
			length := len(v.AppendJSON(nil))
			if length > pageBytes {
				*v, length = value.String("(too large to list)"), 0
			}
			*v, size = v.Clone(), size+length
		}
		size += len(p.Rows[i].Cursor) + len(row.Stage)
	}
}
