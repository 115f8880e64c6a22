package engine

import (
	"context"
	"slices"

	"sluice/internal/trigger/runner"
)

// Variables gives a page of the variables of a trigger's `state` stages, from every node that runs it.
func (e *Engine) Variables(ctx context.Context, name string, q runner.VariablesQuery) (all runner.VariablesPage, err error) {
	t, err := find("trigger", name, e.current.Load().triggers)
	if err != nil {
		return all, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	// A part that has more may have rows just after its last, so the page cannot go past that.
	last := ""
	for _, p := range t.parts {
		if !p.Evaluates || p.Drains {
			continue
		}
		page, err := ask(ctx, e, p, variablesTopic, variablesQuestion{name, p.Name, q}, e.variables)
		if err != nil {
			return all, err
		}
		all.Rows = append(all.Rows, page.Rows...)
		if !page.More {
			continue
		}
		if end := page.Rows[len(page.Rows)-1].Cursor; !all.More || end < last {
			all.More, last = true, end
		}
	}
	all.Rows = slices.DeleteFunc(all.Rows, func(row runner.VariablesRow) bool { return all.More && row.Cursor > last })
	all.Cut(q.Limit)
	return all, nil
}

type variablesQuestion struct {
	Trigger, Stream string
	Query           runner.VariablesQuery
}

func (e *Engine) variables(ctx context.Context, q variablesQuestion) (runner.VariablesPage, error) {
	s, err := e.stream(q.Stream)
	if err != nil {
		return runner.VariablesPage{}, err
	}
	t, err := find("trigger", q.Trigger, e.current.Load().triggers)
	if err != nil {
		return runner.VariablesPage{}, err
	}
	return s.runner.Variables(ctx, t.config, q.Query)
}
