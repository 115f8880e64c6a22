package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A workload is one piece of work, how it is measured and what Sluice aims for.
type workload struct {
	name, group string
	method      func(*run) (sample, error)
	alone       bool // only Sluice does it
	once        bool // one run is enough, or all that there is time for
	targets     []target

	shape
	scheme     string
	window     int // unacknowledged messages
	triggers   int
	persistent bool // the sessions of a broker's clients
	nodes      int  // of a cluster, or 0 for none
	// syncDelay is added to each of the program's syncs.
	syncDelay time.Duration
	// countsSyncs has strace list the program's syncs in syncsFile.
	countsSyncs bool
	embedded    bool // Sluice runs through its Go API

	// Kind picks the output and each program's config: route, window, bridge,
	// http, kafka, postgres, sqlite or broker.
	Kind string
	// Variant names the input or the work, where that is not route's, for the other programs' configs.
	Variant  string
	only     []string         // if set, the only other programs that do it
	Filter   string           // of the subscription, if not the usual one
	Settings []string         // top-level lines of Sluice's config
	files    func(*run) error // writes what the configs refer to
	Stages   []string         // of Sluice's trigger, as lines of YAML
	Batch    bool             // of HTTP calls
	Slow     bool             // each HTTP call takes a while, and a node makes one at a time
	Points   bool             // set points, whose topics publish, in place of a bridge
	// Service replaces the one of Kind. It writes to the same file, which asJSON
	// reads if it has another format.
	Service string
	asJSON  func(line []byte) []byte

	expect expectation
	// settle, if set, reduces the output to the results that are final.
	settle    func(got []row, total int) []row
	paced     bool    // the output is so slow that the backlog of a flood would take minutes
	perResult float64 // messages for each result, on average
	round     int     // a run sends a multiple of this
	lead      int     // how far the feed may at least be ahead of the output
}

const (
	decodeJSON = "decode: json"
	whereHot   = "where: value.temp > 20"
	reshape    = "map: {device: value.device, seq: value.seq, temp: value.temp}"
)

// route is the main workload, which the others vary.
func route(name, group string, vary func(*workload), targets ...target) workload {
	w := workload{
		name: name, group: group, method: throughput, targets: targets,
		shape: shape{devices: 1000, qos: 1, payload: telemetry("")}, scheme: "mqtt", window: 1000, triggers: 1,
		Kind: "route", Stages: []string{decodeJSON, whereHot, reshape},
		expect: each(hot), perResult: 2, round: 1, lead: 16_384,
	}
	vary(&w)
	return w
}

func (w *workload) windows(devices int, forward, result string) {
	w.Kind, w.devices, w.expect, w.round = "window", devices, averages, devices*windowSize
	w.Stages = []string{
		decodeJSON,
		fmt.Sprintf("buffer: {size: %d, by: topic, of: value.temp, forward: %s}", windowSize, forward),
		fmt.Sprintf(`map: {device: "levels[1]", avg: %s}`, result),
	}
}

func brokerWork(name string, publishers, subscribers int, persistent bool, targets ...target) workload {
	return route(name, "broker", func(w *workload) {
		w.Kind, w.method, w.persistent = "broker", fan(publishers, subscribers), persistent
		w.expect, w.perResult, w.lead = each(all), 1, w.lead/subscribers
		w.paced = true // a publisher's acknowledgement says nothing of the subscribers
	}, targets...)
}

func workloads() []workload {
	return append([]workload{
		route("route-console", "", func(w *workload) { w.method, w.alone = withConsole, true }, timesOwn(0.95, "route")),
		route("route", "", func(*workload) {}, timesPeer(30), times(7, baseline), within(48), timesOwn(0.9, "route-no-history")),
		route("route-no-history", "", func(w *workload) { w.Settings, w.alone = []string{"history: false"}, true }),
		route("route-narrow", "", func(w *workload) { w.window = 20 }, timesPeer(1)),
		route("route-wide", "", func(w *workload) { w.window = 8192; w.lead *= 2 }, timesPeer(20), times(8, baseline), timesOwn(1, "route")),
		route("latency", "", func(w *workload) { w.method, w.alone = latency, true }, underSyncs(10)),
		route("window", "", func(w *workload) { w.windows(1000, "average", "value") }, timesPeer(10), times(3, baseline)),
		route("window-keys", "", func(w *workload) { w.windows(100_000, "average", "value"); w.alone = true }, timesOwn(0.5, "window")),
		route("bridge", "", func(w *workload) { w.Kind = "bridge" }, timesPeer(8), times(2, baseline)),
		route("http", "", func(w *workload) { w.Kind, w.lead, w.paced = "http", 4096, true }, timesPeer(2)),
		route("http-batch", "", func(w *workload) { w.Kind, w.Batch, w.alone = "http", true, true }, timesOwn(0.5, "route")),
		route("postgres", "sql", func(w *workload) { w.Kind = "postgres" }, times(0.5, bare)),
		route("sqlite", "sql", func(w *workload) { w.Kind = "sqlite" }, times(0.5, bare)),
		route("drain", "", func(w *workload) { w.method, w.alone, w.once = drain, true, true }, subscribedInASecond,
			timesOwn(1, "route"), within(64)),
		route("points", "", func(w *workload) {
			w.Kind, w.Points, w.alone, w.devices = "bridge", true, true, 10_000
			w.Stages, w.expect, w.perResult = []string{decodeJSON}, each(noTemp), 1
		}, timesOwn(0.5, "bridge")),
		brokerWork("broker-4to1", 4, 1, false, times(4, mosquitto)),
		brokerWork("broker-1to100", 1, 100, false, times(4, mosquitto), times(4, flashMQ)),
		brokerWork("broker-4to1-persistent", 4, 1, true, times(2, mosquitto)),
		brokerWork("broker-1to100-persistent", 1, 100, true, times(2, mosquitto)),
		route("broker-idle", "broker", func(w *workload) { w.Kind, w.method, w.once = "broker", idle(10_000), true }, within(80)),
	}, slices.Concat(jobs(), formats(), overlaps(), historyWork(), gateway(), clusterWork(), features(),
		serviceFeatures(), slowDisk(), tasks())...)
}

// slowDisk is route on a disk that syncs as slowly as an SD card.
func slowDisk() []workload {
	slowed := func(name string, vary func(*workload), targets ...target) workload {
		return route(name, "sd", func(w *workload) { w.alone, w.syncDelay = true, 20*time.Millisecond; vary(w) }, targets...)
	}
	return []workload{
		slowed("sd-route", func(*workload) {}),
		slowed("sd-narrow", func(w *workload) { w.window, w.lead = 20, 500 }),
		slowed("sd-wide", func(w *workload) { w.window, w.lead = 8192, 4*w.lead }),
		slowed("sd-latency", func(w *workload) { w.method = latency }, underSyncs(10)),
	}
}

// pick returns the workloads and groups that are named, or with no names all
// but the features, tasks, slow disk, history and gateway.
func pick(names []string) ([]workload, error) {
	var picked []workload
	var known []string
	for _, w := range workloads() {
		known = append(known, w.name, w.group)
		if len(names) == 0 && !slices.Contains([]string{"features", "tasks", "sd", "history", "gateway"}, w.group) ||
			slices.Contains(names, w.name) || slices.Contains(names, w.group) {
			picked = append(picked, w)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			slices.Sort(known)
			return nil, fmt.Errorf("no workload %q; flags come first, and the workloads are:%s", name, strings.Join(slices.Compact(known), " "))
		}
	}
	return picked, nil
}
