package device

import (
	"time"

	"sluice/internal/input/event"
	"sluice/internal/mqtt/broker"
)

// HasUser implements broker.Devices.
func (r *Registry) HasUser(name string) bool {
	_, ok := r.users.get(name)
	return ok
}

// PasswordHash implements broker.Devices.
func (r *Registry) PasswordHash(name string) string {
	u, _ := r.users.get(name)
	return string(u.hash)
}

// ByKey implements broker.Devices.
func (r *Registry) ByKey(key string) (broker.Device, bool) {
	return forBroker(r.byKey.get(digestOf(key)))
}

// ByName implements broker.Devices.
func (r *Registry) ByName(name string) (broker.Device, bool) { return forBroker(r.byName.get(name)) }

func forBroker(d *device, ok bool) (broker.Device, bool) {
	if !ok {
		return broker.Device{}, false
	}
	return d.forBroker(), true
}

// Notice implements broker.Devices.
func (r *Registry) Notice(of broker.Device, e broker.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch e {
	case broker.Joined:
		r.connections[of.Name]++
	case broker.Left:
		if r.connections[of.Name]--; r.connections[of.Name] == 0 {
			delete(r.connections, of.Name)
		}
	case broker.Subscribed:
	}
	d, ok := r.byName.get(of.Name)
	if !ok {
		return
	}
	if d.seen = time.Now().UnixNano(); e == broker.Subscribed {
		r.takeBack(d)
		r.offer(d)
	} else if r.connections[of.Name] == 0 {
		r.takeBack(d)
	}
	r.checkOnline(d)
}

// polled keeps a device online for a while after an HTTP request.
func (r *Registry) polled(d *device) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.seen = time.Now().UnixNano(); d.polling != nil {
		d.polling.Stop()
	}
	var timer *time.Timer
	timer = time.AfterFunc(r.config().OfflineAfter, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if d.polling == timer {
			d.polling = nil
			r.checkOnline(d)
		}
	})
	d.polling = timer
	r.checkOnline(d)
}

// present reports whether d has not been removed.
func (r *Registry) present(d *device) bool {
	now, _ := r.byName.get(d.Name)
	return now == d
}

func (r *Registry) checkOnline(d *device) {
	r.setOnline(d, r.present(d) && (d.polling != nil || r.connections[d.Name] > 0))
}

func (r *Registry) setOnline(d *device, online bool) {
	if d.online == online {
		return
	}
	d.online = online
	what, body := event.Online, &event.State{State: online}
	if !online {
		what, body.Error = event.Offline, "no board is connected"
	}
	r.emit(d.event(what), body)
	r.emit(d.event(event.StateChanged), body)
}

func (d *device) event(what string) event.Name {
	return event.Element{Kind: event.Devices, Name: d.Name}.Event(what)
}
