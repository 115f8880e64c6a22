package device

import (
	"time"

	"sluice/internal/input/event"
)

// polled keeps a device online for a while after an HTTP request.
func (b Boards) polled(d *device) {
	r := b.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.polling != nil {
		d.polling.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(r.options.Config().OfflineAfter, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if d.polling == timer {
			d.polling = nil
			b.checkOnline(d)
		}
	})
	d.polling = timer
	b.seen(d)
}

// seen is called with the registry's lock when a board of d has come or gone.
func (b Boards) seen(d *device) {
	d.seen = time.Now().UnixNano()
	b.checkOnline(d)
}

// checkOnline fires the events of a device that has come online or gone offline.
func (b Boards) checkOnline(d *device) {
	online := b.registry.present(d) && (d.polling != nil || len(d.connections) > 0)
	if d.online == online {
		return
	}
	d.online = online
	what, body := event.Online, &event.State{State: online}
	if !online {
		what, body.Error = event.Offline, "no board is connected"
	}
	b.registry.options.Emit(d.event(what), body)
	b.registry.options.Emit(d.event(event.StateChanged), body)
}

func (d *device) event(what string) event.Name {
	return event.Element{Kind: event.Devices, Name: d.Name}.Event(what)
}
