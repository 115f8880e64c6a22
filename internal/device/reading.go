package device

import (
	"math"
	"time"

	"sluice/internal/mqtt/broker"
	"sluice/internal/storage/sqlite"
)

// largest keeps the sum of any count of charted numbers finite.
const largest = 1e150

// intake is one message from a device, on its way into the store.
type intake struct {
	device        *device
	settings      []Setting
	arrived, time int64
	// outdatedFrom is the time from which a module's present value counts as newer.
	// The reading then goes only into its history.
	outdatedFrom int64
	problem      string
	// after has each setting's module as the commit leaves it, and current those
	// that it gives a new present value.
	after, current []module
	// grown is what it adds to the history, in bytes.
	grown int64
}

// reading checks a message from d, and gives what is to be done about it.
func (b Boards) reading(d *device, payload string) (broker.Effect, error) {
	p, err := b.parse(d, payload)
	if err != nil {
		return broker.Effect{}, err
	}
	in := &intake{device: d, settings: p.settings, arrived: b.arrival(), outdatedFrom: math.MaxInt64}
	in.time = in.arrived
	if p.stamp != "" {
		if t, ok := p.ownTime(moment(in.arrived)); ok {
			// A board's clock has whole seconds, and Sluice's has fractions.
			in.time, in.outdatedFrom = t.UnixNano(), t.Add(time.Second).UnixNano()
		} else {
			in.problem = "t is not a time between 2001 and tomorrow, so the time of arrival was used; set the board's clock, and send Unix seconds"
		}
	}
	return broker.Effect{Device: d.Name, Before: func() { b.prepare(in) }, Store: in.store, Done: func() { b.take(in) }}, nil
}

// parse keeps the cause of a refusal, of which a board at QoS 0 hears nothing.
func (b Boards) parse(d *device, payload string) (report, error) {
	r := b.registry
	p, err := parseReport(payload)
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		d.problem = err.Error()
	}
	return p, err
}

func (b Boards) arrival() int64 {
	for {
		last, now := b.registry.arrived.Load(), time.Now().UnixNano()
		// Some clocks tick only now and then. One that was set back is followed.
		if now <= last && last-now < int64(time.Second) {
			now = last + 1
		}
		if b.registry.arrived.CompareAndSwap(last, now) {
			return now
		}
	}
}

// prepare works out what a message changes, and fires its events.
func (b Boards) prepare(in *intake) {
	r := b.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	d := in.device
	for _, s := range in.settings {
		m, had := d.newest.get(s.Module)
		if !had || m.updated < in.outdatedFrom {
			m = d.newest.next(s, min(in.time, in.arrived))
			in.current = append(in.current, m)
		}
		in.after = append(in.after, m)
	}
	if r.present(d) {
		d.update(in.current, r.options.Announce)
	}
}

func (in *intake) store(tx *sqlite.Tx) error {
	id := in.device.id
	in.grown = 0
	for i, s := range in.settings {
		var number *float64
		var rolled int64
		var err error
		if v := valueOf(s.Text); v.IsNumber() && math.Abs(v.Float()) < largest {
			number = new(v.Float())
			rolled, err = rollUp(tx, id, s.Module, in.time, *number)
		}
		if m := in.after[i]; err == nil {
			_, err = tx.Exec(`INSERT INTO device_modules VALUES (?1, ?2, ?3, ?4, ?5, 1, ?6) ON CONFLICT DO UPDATE SET
				value = ?3, updated = ?4, changed = ?5, kept = kept + 1, rolled = rolled + ?6`, id, s.Module, m.value.AppendJSON(nil), m.updated, m.changed, rolled)
		}
		if err == nil {
			_, err = tx.Exec(`INSERT OR REPLACE INTO device_readings VALUES (?, ?, ?, ?, ?, ?)`, id, s.Module, in.time,
				in.arrived-in.time, s.Text, number)
		}
		if err != nil {
			return err
		}
		in.grown += readingSize + int64(len(s.Text)) + rolled*rollupSize
	}
	return nil
}

// rollUp adds a number to its rollup, and says how many rows that has made.
func rollUp(tx *sqlite.Tx, device int64, module int, at int64, number float64) (int64, error) {
	at -= at % int64(rollupSpan)
	found, err := affected(tx.Exec(`UPDATE device_rollups SET count = count + 1, total = total + ?4, low = min(low, ?4), high = max(high, ?4)
		WHERE device = ?1 AND module = ?2 AND time = ?3`, device, module, at, number))
	if err != nil || found > 0 {
		return 0, err
	}
	return affected(tx.Exec(`INSERT INTO device_rollups VALUES (?1, ?2, ?3, 1, ?4, ?4, ?4)`, device, module, at, number))
}

// take brings memory up to date with a committed message.
func (b Boards) take(in *intake) {
	r := b.registry
	r.History.grow(in.grown)
	r.mu.Lock()
	defer r.mu.Unlock()
	d := in.device
	d.seen, d.problem = in.arrived, in.problem
	if !r.present(d) {
		return
	}
	d.modules.set(in.current...)
	for _, m := range in.current {
		r.Commands.confirm(d, m, in.arrived)
	}
}
