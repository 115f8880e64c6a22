package plant

import (
	"fmt"
	"slices"
	"sync"

	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/storage/journal"
)

// readings lets the embedded broker commit a device's reading together with the
// events that it causes. Apart, a crash between the two would lose the change:
// a board that sends the same value again changes nothing.
type readings struct {
	// device names the device whose event is being fired, and lent has the feeds that
	// such events have reached since the last Seal. The plant's lock guards both.
	device string
	lent   map[*feed]struct{}

	// mu guards reach, which the broker reads under its own lock.
	mu    sync.Mutex
	reach reach
}

// reach maps a device to the feeds that its readings cause events for: those that listen
// to its modules, and those that an earlier reading has reached through points.
type reach map[string][]*feed

func (r reach) add(device string, f *feed) {
	f.ofDevices = true
	if !slices.Contains(r[device], f) {
		r[device] = append(r[device], f)
	}
}

func (r reach) listen(f *feed, events []string) {
	for _, text := range events {
		if name, err := event.Parse(text); err == nil && name.OfModule() {
			r.add(name.Element.Name, f)
		}
	}
}

func (r *readings) setReach(to reach) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reach = to
}

// lend hands an event to the broker's commit if a device's reading has caused it.
func (r *readings) lend(f *feed, m *message.Message) bool {
	if r.device == "" {
		return false
	}
	r.mu.Lock()
	r.reach.add(r.device, f)
	r.mu.Unlock()
	if f.heard.Load() {
		return false
	}
	f.events.Lend(m)
	r.lent[f] = struct{}{}
	return true
}

// Announce fires an event of a reading that is about to be committed. What that
// causes for triggers is not journaled until Seal has given it out.
func (p *Plant) Announce(name event.Name, body event.Body) {
	p.step(func() {
		p.readings.device = name.Element.Name
		p.core.bus.Signal(name).Fire(body)
		p.core.settle()
		p.readings.device = ""
	})
}

// Seal implements broker.Events.
func (p *Plant) Seal() (records []journal.Sealed) {
	p.mu.Lock()
	lent := p.readings.lent
	p.readings.lent = map[*feed]struct{}{}
	p.mu.Unlock()
	for f := range lent {
		records = append(records, f.events.Seal())
	}
	return records
}

// Full implements broker.Events.
func (p *Plant) Full(device string) error {
	p.readings.mu.Lock()
	feeds := slices.Concat(p.readings.reach[device], p.readings.reach[event.Any])
	p.readings.mu.Unlock()
	for _, f := range feeds {
		if err := f.journal.Full(); err != nil {
			return fmt.Errorf("trigger %s takes no events of device %s: %w", f.trigger, device, err)
		}
	}
	return nil
}
