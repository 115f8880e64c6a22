package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/internal/storage/history"
	"sluice/internal/trigger"
	"sluice/internal/trigger/recompute"
	"sluice/internal/trigger/table"
)

// MomentBefore gives a copy of a trigger as it was just before one of its recorded messages.
// adjust may change the options of the copy.
func (e *Engine) MomentBefore(ctx context.Context, name, id string, adjust func(*trigger.LogicOptions)) (*recompute.Moment, error) {
	a := e.current.Load()
	streams, err := e.historyOf(ctx, a, name)
	if err != nil {
		return nil, err
	}
	notKept := fmt.Errorf("the history of %s does not have the message %q; try the message alone", name, id)
	stream, number, _ := history.ParseID(id)
	i := slices.IndexFunc(streams, func(s recorded) bool { return s.Name == stream && s.trigger.config != nil })
	if i < 0 {
		return nil, notKept
	}
	c := streams[i].trigger.config
	var noted recompute.Diff
	o, err := e.recordedOptions(ctx, a, a.config, c, stream, map[string]*table.Table{}, &noted)
	if err != nil {
		return nil, err
	}
	adjust(&o)
	moment, err := recompute.Before(ctx, streams[i].Stream, number, func() *trigger.Logic { return trigger.NewLogic(c, o) })
	if errors.Is(err, history.ErrNotKept) {
		return nil, notKept
	} else if err != nil {
		return nil, err
	}
	moment.Notes = append(moment.Notes, noted.Notes...)
	return moment, nil
}
