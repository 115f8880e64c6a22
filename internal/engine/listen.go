package engine

import (
	"context"

	"sluice/internal/message"
)

// Watch is Listen, and also tells link why the broker is not heard, or "" once it is again.
// The embedded broker is always heard.
func (e *Engine) Watch(ctx context.Context, name, filter string, qos byte, got func(*message.Message), link func(why string)) error {
	if p := e.current.Load().endpoints[name]; p != nil && p.connection != nil {
		return p.connection.Watch(ctx, filter, qos, got, link)
	}
	return e.Listen(ctx, name, filter, qos, got)
}
