//go:build linux

package simulation

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// result is the value of a call: its trigger, the messages in it, and its id.
type result struct {
	By string `json:"by"`
	N  []int  `json:"n"`
	ID string `json:"id"`
}

func (l *life) parse(data []byte) (r result) {
	if err := json.Unmarshal(data, &r); err != nil || len(r.N) == 0 {
		l.t.Errorf("%s: a service was given %q", l.name, data)
	}
	return r
}

func (l *life) refuses(r result) bool { return !l.mended && slices.ContainsFunc(r.N, unwelcome) }

// published takes a message of the mqtt service. Only an MQTT 5 broker can refuse one.
func (l *life) published(m *message.Message) bool {
	r := l.parse(m.Payload)
	if l.refuses(r) && l.plan.version == mqtt.V5 && !l.plan.localOut {
		return false
	}
	l.results["out"] = append(l.results["out"], r)
	return true
}

// hook is the Go service. It is called at least once, so it goes by the id.
type hook struct{ *life }

func (h hook) Close() error { return nil }

func (h hook) Deliver(_ context.Context, calls []message.Call) message.Report {
	var err error
	if !h.step(call, func() { err = h.take(calls[0].ID.String(), string(calls[0].Value.Data)) }) {
		err = errCrashed
	}
	if err != nil {
		return message.Report{Err: err}
	}
	return message.Report{Done: 1}
}

func (h hook) take(id, content string) error {
	if before, ok := h.offered[id]; ok && before != content {
		h.t.Errorf("%s: call %s was %s, and is now %s", h.name, id, before, content)
	}
	h.offered[id] = content
	switch r := h.parse([]byte(content)); {
	case h.refuses(r):
		return message.Rejection(errors.New("it is unwelcome"))
	case h.dice.IntN(20) == 0:
		return errors.New("a short outage")
	case h.hooked[id]:
		h.figures["calls repeated to the Go service"]++
	default:
		h.hooked[id], h.results["hook"] = true, append(h.results["hook"], r)
	}
	return nil
}

// readFiles takes the whole lines of the output. Only a power cut may leave others.
func (w *world) readFiles() {
	for name, n := range w.disk.names {
		if filepath.Dir(name) != outputDir {
			continue
		}
		for line := range strings.Lines(string(n.data)) {
			var r result
			if json.Unmarshal([]byte(line), &r) == nil {
				w.results["archive"] = append(w.results["archive"], r)
			} else if w.figures["damaged lines"]++; w.figures["power cuts that lost data"] == 0 {
				w.t.Errorf("%s has the broken line %q", name, line)
			}
		}
	}
}

func (w *world) readDatabase() {
	dir := filepath.Join(w.dir, "end")
	w.restore(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, sqlFile)+"?_pragma=synchronous(OFF)")
	must(w.t, err)
	defer db.Close()
	var rows []byte
	err = db.QueryRow(`SELECT json_group_array(json_object('by', "by", 'n', json(n), 'id', id) ORDER BY rowid) FROM results`).Scan(&rows)
	must(w.t, err)
	var results []result
	must(w.t, json.Unmarshal(rows, &results))
	w.results["db"] = results
}

// check holds the outcome against the guarantee. By now every message is acknowledged.
func (w *world) check(status *engine.Status) {
	if w.readFiles(); w.plan.uses("db") {
		w.readDatabase()
	}
	w.checkPlant(status)
	w.figures["messages"] += w.messages
	for trigger, services := range w.plan.triggers {
		counts := status.Triggers[trigger]
		if trigger == "plain" && w.plan.numbering == byPoint {
			counts.Calls -= uint64(w.messages) // those that set the point
		}
		var first map[int]int
		for _, service := range services {
			results := slices.DeleteFunc(slices.Clone(w.results[service]), func(r result) bool { return r.By != trigger })
			times, total := w.checkEffects(trigger+" to "+service, results)
			if first == nil {
				first = times
			} else if !maps.Equal(first, times) {
				w.t.Errorf("%s: %s and %s did not get the same messages", trigger, services[0], service)
			}
			if trigger == "batch" && w.plan.exactBuffers {
				w.checkBuffers(trigger+" to "+service, results)
			}
			if (service == "out" || service == "db") && !w.plan.maxAge {
				w.checkOrder(trigger+" to "+service, results)
			}
			calls, d := uint64(len(results)), counts.Services[service]
			if d.Calls != calls || d.Delivered != calls || counts.Calls != calls || counts.Received != counts.Filtered+uint64(total) {
				w.t.Errorf("%s: %s had %d calls with %d messages, but the counts are %+v and %+v", trigger, service, calls, total, counts.Counts, d)
			}
			w.figures["calls checked"] += len(results)
		}
		if extra := int(counts.Received) - w.messages; extra < 0 || extra > 0 && w.plan.qos == 2 || counts.Discarded+counts.SessionsLost > 0 {
			w.t.Errorf("%s: %d messages were published, but the counts are %+v, with %d sessions lost", trigger, w.messages, counts.Counts, counts.SessionsLost)
		}
	}
}

// checkEffects says how often each message took effect, and all together. At
// QoS 1 one that the peer sent again is a new message, but never the same call.
func (w *world) checkEffects(what string, results []result) (times map[int]int, total int) {
	times = map[int]int{}
	ids := map[string]bool{}
	for _, r := range results {
		if ids[r.ID] {
			w.t.Errorf("%s: call %s, with %v, is DOUBLED", what, r.ID, r.N)
		}
		ids[r.ID], total = true, total+len(r.N)
		for _, n := range r.N {
			times[n]++
		}
	}
	wrong := map[string][]int{}
	for n := 1; n <= w.messages; n++ {
		switch {
		case filtered(n) && times[n] > 0:
			wrong["NOT FILTERED"] = append(wrong["NOT FILTERED"], n)
		case !filtered(n) && times[n] == 0:
			wrong["LOST"] = append(wrong["LOST"], n)
		case times[n] > 1 && w.plan.qos == 2:
			wrong["DOUBLED"] = append(wrong["DOUBLED"], n)
		}
	}
	for how, which := range wrong {
		w.t.Errorf("%s: of %d messages, %d are %s: %v", what, w.messages, len(which), how, which)
	}
	return times, total
}

// checkBuffers compares each with the one that a run without crashes makes.
func (w *world) checkBuffers(what string, results []result) {
	var open [topics][]int
	byFirst := map[int][]int{}
	for n := 1; n <= w.messages; n++ {
		if buffer := &open[n%topics]; !filtered(n) {
			if *buffer = append(*buffer, n); len(*buffer) == bufferSize {
				byFirst[(*buffer)[0]], *buffer = *buffer, nil
			}
		}
	}
	for _, r := range results {
		if w.figures["buffers compared"]++; !slices.Equal(r.N, byFirst[r.N[0]]) {
			w.t.Errorf("%s: a run without crashes has no buffer %v", what, r.N)
			return
		}
	}
}

// checkOrder looks at each topic's messages, less those that may have been replayed.
func (w *world) checkOrder(what string, results []result) {
	var last [topics]int
	for _, r := range results {
		if w.plan.qos != 2 || slices.ContainsFunc(r.N, unwelcome) || slices.ContainsFunc(r.N, poisoned) {
			continue
		}
		for _, n := range r.N {
			if n < last[n%topics] {
				w.t.Errorf("%s: message %d came after %d", what, n, last[n%topics])
				return
			}
			last[n%topics] = n
		}
	}
}
