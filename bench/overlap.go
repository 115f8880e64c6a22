package main

import (
	"fmt"
	"slices"
	"strings"
)

// shareMark stands for a trigger's number in its stages.
const shareMark = "SHARE"

// overlap makes several triggers take and decode every message. Each passes on its
// share of the results, so together they give route's.
func (w *workload) overlap(triggers int) {
	w.alone, w.triggers, w.Filter = true, triggers, "plant/+/telemetry"
	w.Stages = []string{decodeJSON, fmt.Sprintf("%s && value.seq %% %d == %s", whereHot, triggers, shareMark), reshape}
}

// StagesOf gives the lines of YAML for one trigger.
func (j job) StagesOf(trigger int) []string {
	lines := slices.Clone(j.Stages)
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], shareMark, fmt.Sprint(trigger))
	}
	return lines
}

// overlaps compare ten triggers on the same topics with one.
func overlaps() []workload {
	work := func(name, variant string, triggers int, targets ...target) workload {
		return route(name, "overlap", func(w *workload) { w.Variant = variant; w.overlap(triggers) }, targets...)
	}
	return []workload{
		work("broker-1-trigger", "embedded", 1),
		work("broker-10-triggers", "embedded", 10, costsAtMost(4, "broker-1-trigger")),
		work("session-1-trigger", "single-session", 1),
		work("session-10-triggers", "single-session", 10, costsAtMost(4, "session-1-trigger")),
	}
}

// startEmbedded starts the consumer's Sluice with its own broker, and connects a publisher.
func (r *run) startEmbedded(c *consumer) (err error) {
	var address string
	c.process, address, err = r.broker(c.job.Target)
	if err != nil {
		return err
	}
	return r.publisher(address, 0, 1)
}
