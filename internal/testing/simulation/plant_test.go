//go:build linux

package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"sluice/internal/config"
	"sluice/internal/device"
	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// readingsPerLife is the most that the device reports between two crashes.
const readingsPerLife = 4

// firing is the value of a call for an event: what changed, its new value, and what the
// trigger read from a point that is twice that.
type firing struct {
	Of    string `json:"of"`
	Value int    `json:"value"`
	Twice int    `json:"twice"`
}

// writePlant adds the triggers on events, which must be the last, and then the points.
func (p *plan) writePlant(text *strings.Builder) {
	const listener = `  %s: {on: %s.value.changed, map: {of: '"%[1]s"', value: value.value, twice: points.%[1]s_twice.value}, service: changes}` + "\n"
	if p.numbering == byPoint {
		fmt.Fprintf(text, listener, "total", "points.total")
	}
	if p.device {
		fmt.Fprintf(text, listener, "probe", "devices.probe.m1")
	}
	text.WriteString("points:\n  total: {}\n  total_twice: {compute: points.total.value * 2}\n")
	if p.device {
		text.WriteString("  probe_twice: {compute: devices.probe.m1.value * 2}\n")
	}
}

// changes is the Go service that takes them. After a crash an event may fire again.
type changes struct{ *life }

func (c changes) Close() error { return nil }

func (c changes) Deliver(_ context.Context, calls []message.Call) message.Report {
	alive := c.do(func() {
		c.steps++
		var got firing
		if err := json.Unmarshal(calls[0].Value.Data, &got); err != nil || got.Twice != 2*got.Value {
			c.t.Errorf("%s: an event's trigger made %s", c.name, calls[0].Value.Data)
		}
		c.changed[got] = true
	})
	if !alive {
		return message.Report{Err: errCrashed}
	}
	return message.Report{Done: 1}
}

// addDevice spends a life with no crash on making the device.
func (w *world) addDevice() {
	l := w.newLife("", 0, 0, false)
	defer l.bury()
	l.start()
	testbed.Eventually(w.t, "the first life to be ready", l.engine.Ready)
	must(w.t, l.engine.Devices().Users.Add(w.t.Context(), "ana", "correct horse"))
	_, err := l.engine.Devices().Add(w.t.Context(), device.Spec{Name: "probe", User: "ana", Kind: device.Sensor})
	must(w.t, err)
}

// report sends the device's next reading. As a board does, it sends the same again until that is acknowledged.
func (l *life) report() {
	ctx, cancel := l.untilCrash()
	defer cancel()
	reading := message.Publication{Topic: "publish/ana/probe", Payload: fmt.Append(nil, "m1=", l.readings+1), QoS: 1}
	if l.engine.Publish(ctx, config.Local, reading) == nil {
		l.do(func() { l.readings++ })
	}
}

// missingChanges lists the values whose events have not come.
func (w *world) missingChanges() (missing []firing) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := map[string]int{"probe": w.readings}
	if w.plan.numbering == byPoint {
		last["total"] = w.messages
	}
	for of, last := range last {
		for n := 1; n <= last; n++ {
			if c := (firing{of, n, 2 * n}); !w.changed[c] {
				missing = append(missing, c)
			}
		}
	}
	return missing
}

func (w *world) checkPlant(status *engine.Status) {
	if missing := w.missingChanges(); len(missing) > 0 {
		w.t.Errorf("these events are LOST: %v", missing)
	}
	w.figures["events checked"] += len(w.changed)
	w.figures["readings of the device"] += w.readings
	if total := status.Points["total"].Value; w.plan.numbering == byPoint && !value.Equal(total, value.Int(int64(w.messages))) {
		w.t.Errorf("the point has counted %v of %d messages", total, w.messages)
	}
	// The last reading may be stored though its acknowledgement was lost.
	if twice := status.Points["probe_twice"].Value; w.readings > 0 && twice.Float() < float64(2*w.readings) {
		w.t.Errorf("the device's module is half of %v after %d readings", twice, w.readings)
	}
}
