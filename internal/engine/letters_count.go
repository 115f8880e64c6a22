package engine

import (
	"context"
	"slices"

	"sluice/internal/config"
	"sluice/internal/storage/log"
)

// countPage is how many dead letters are read at a time to be counted.
const countPage = 2000

// Cutoff has the id of the last dead letter that each backend had at some moment. A purge
// or a replay that is given one leaves later letters alone. A nil one leaves none alone.
type Cutoff []uint64

// bound keeps q to the letters that backend i had, and reports whether there were any.
func (c Cutoff) bound(q log.Query, i int) (log.Query, bool) {
	switch {
	case c == nil:
	case i >= len(c) || c[i] == 0:
		return q, false
	case q.Until == 0 || q.Until > c[i]:
		q.Until = c[i]
	}
	return q, true
}

// LetterCount describes the dead letters that a query picks.
type LetterCount struct {
	Count    int64    `json:"count"`
	Triggers []string `json:"triggers" nullable:"false" doc:"The triggers that they belong to."`
	Cutoff   Cutoff   `json:"cutoff" nullable:"false" doc:"Send this with a purge or a replay, to leave later letters alone."`
}

// CountLetters counts the dead letters that q picks now.
func (e *Engine) CountLetters(ctx context.Context, q log.Query) (LetterCount, error) {
	total := LetterCount{Triggers: []string{}}
	if _, err := e.concerned(ctx, q); err != nil {
		return total, err
	}
	a, triggers := e.current.Load(), map[string]bool{}
	for i, backend := range e.nodes.backends() {
		last, err := backend.LastLetter(ctx)
		total.Cutoff = append(total.Cutoff, last)
		page, more := total.Cutoff.bound(a.stored(q), i)
		page.Limit = countPage
		for more && err == nil {
			var letters []log.Letter
			letters, err = backend.Letters(ctx, page)
			for _, l := range letters {
				triggers[l.Trigger], page.After = true, l.ID
			}
			total.Count, more = total.Count+int64(len(letters)), len(letters) > 0
		}
		if err != nil {
			return total, err
		}
	}
	for id := range triggers {
		total.Triggers = append(total.Triggers, a.identities.name(config.Triggers, id))
	}
	slices.Sort(total.Triggers)
	return total, nil
}
