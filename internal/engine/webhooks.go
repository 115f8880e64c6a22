package engine

import (
	"context"
	"fmt"
	"strings"

	"sluice/internal/input"
	"sluice/internal/input/webhook"
)

// webhookElement is the listener of the webhooks.
type webhookElement struct {
	running
	*webhook.Server
	listen string
	// closed means that it has given up its port.
	closed bool
}

// buildWebhooks takes the port if a trigger has a webhook, and keeps it if it is unchanged.
func (e *Engine) buildWebhooks(ctx context.Context, old, next *assembly) (err error) {
	inputs, section := map[string]input.Kind{}, &next.config.Webhooks
	for name, t := range next.triggers {
		if c := t.config; c != nil && (c.Enabled || t.mode != Disabled) {
			inputs[name] = c.Input()
		}
	}
	next.routes, err = webhook.NewRoutes(section, inputs, int64(next.config.Limits.Message))
	if err != nil {
		return fmt.Errorf("webhooks: %w", err)
	}
	if next.routes == nil {
		return nil
	}
	if old.webhooks != nil && old.webhooks.listen == section.Listen && !old.webhooks.closed {
		next.webhooks = old.webhooks
		return nil
	}
	if old.webhooks != nil && portOf(old.webhooks.Addr()) == portOf(section.Listen) {
		old.webhooks.close() // A port cannot be bound for one address and for all at the same time.
	}
	server, err := webhook.Listen(ctx, section.Listen, webhook.Options{Post: e.post, Memory: &e.memory.Network, Logger: e.logger})
	if err == nil {
		next.webhooks = &webhookElement{Server: server, listen: section.Listen}
	}
	return err
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// restoreWebhooks gives a's listener the port back that it gave up for a config which then failed.
func (e *Engine) restoreWebhooks(ctx context.Context, a *assembly) error {
	w := a.webhooks
	if w == nil || !w.closed {
		return nil
	}
	if err := w.Reopen(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	w.task, w.closed = nil, false
	if e.tasks != nil {
		e.startWebhooks(a)
	}
	return nil
}

func (e *Engine) startWebhooks(a *assembly) {
	if w := a.webhooks; w != nil {
		w.Route(a.routes)
		if w.task == nil {
			w.task = e.tasks.start(w.Run)
		}
	}
}

// close answers the requests under way, and frees the port. The receiver may be nil.
func (w *webhookElement) close() {
	if w != nil {
		stop(w.task)
		w.Close()
		w.closed = true
	}
}
