package main

import (
	"encoding/base64"
	"os"
	"path/filepath"
)

// jobs are the work of a plant, which takes more than a filter.
func jobs() []workload {
	return []workload{
		route("enrich", "jobs", (*workload).enrich, timesOwn(0.6, "route"), timesPeer(15)),
		route("shifts", "jobs", (*workload).shifts, timesOwn(0.5, "route")),
		route("script", "jobs", (*workload).script, timesPeer(3)),
		route("sparkplug", "jobs", (*workload).sparkplug, timesPeer(10)),
	}
}

func (r *run) write(name string, content []byte) error {
	return os.WriteFile(filepath.Join(r.dir, name), content, 0o644)
}

const (
	partRows   = 100_000
	orderEvery = 10 // of a machine's messages, one in this many is a work order
)

func isOrder(s stream, n int) bool { return n/s.devices%orderEvery == 0 }

// partOf is the row of the table that message n names. Neighbours are far apart.
func partOf(n int) int { return n * 7919 % partRows }

func lineOf(part int) int { return part % 997 }

// enrich joins each hot reading with its machine's latest work order, which comes on
// another topic, and with a row of a table.
func (w *workload) enrich() {
	w.Variant, w.only, w.Filter = "enrich", []string{"node-red"}, "plant/+/+"
	w.Settings = []string{"tables: {parts: {file: parts.csv, key: id}}"}
	w.Stages = []string{
		decodeJSON,
		"stages:",
		`  - state: {by: "levels[1]", set: {order: value.order}}`,
		`  - where: levels[2] == "telemetry" && value.temp > 20`,
		`  - map: {device: "tables.parts[value.part].line", seq: value.seq, temp: value.temp, extra: state.order}`,
	}
	w.files = func(r *run) error {
		table := []byte("id,line\n")
		for part := range partRows {
			table = append(appendInt(appendInt(table, "p", part), ",d", lineOf(part)), '\n')
		}
		return r.write("parts.csv", table)
	}
	w.topic = func(dst []byte, s stream, n int) []byte {
		dst = appendInt(dst, "plant/d", n%s.devices)
		if isOrder(s, n) {
			return append(dst, "/order"...)
		}
		return append(dst, "/telemetry"...)
	}
	w.compose = func(dst []byte, s stream, n int) []byte {
		if isOrder(s, n) {
			return append(appendInt(dst, `{"order":"A`, n), `","quantity":500}`...)
		}
		dst = appendInt(appendInt(dst, `{"part":"p`, partOf(n)), `","seq":`, firstSeq+n)
		dst = s.appendTemp(dst, `,"ts":1700000000000,"temp":`, n)
		return append(dst, `,"hum":45.1,"status":"ok","site":"north","rssi":-60}`...)
	}
	w.perResult = 2 * orderEvery / (orderEvery - 1.0)
	w.expect = each(func(r row) (row, bool) {
		n := r.seq - firstSeq
		sinceOrder := n / w.devices % orderEvery
		r.device, r.extra = lineOf(partOf(n)), n-sinceOrder*w.devices
		return r, sinceOrder > 0 && r.temp > 20
	})
}

// script decodes each message's frame with the codec of the LoRaWAN example.
func (w *workload) script() {
	w.Variant, w.only = "script", []string{"node-red"}
	w.Settings = []string{"scripts: {probe: {file: probe-codec.js}}"}
	w.Stages = []string{
		decodeJSON,
		"stages:",
		"  - map:",
		"      device: value.device",
		"      seq: value.seq",
		`      temp: "scripts.probe.decodeUplink({bytes: bytes(fromBase64(value.data)), fPort: value.port}).data.temperature"`,
		"  - " + whereHot,
	}
	w.files = func(r *run) error {
		codec, err := os.ReadFile("../examples/probe-codec.js")
		if err != nil {
			return err
		}
		return r.write("probe-codec.js", codec)
	}
	w.compose = func(dst []byte, s stream, n int) []byte {
		t := s.hundredths(n)
		frame := [...]byte{0, 0x82, 1, byte(t >> 8), byte(t), 2, 0x37, 3, 1, 0x2c}
		dst = appendInt(appendInt(dst, `{"device":"d`, n%s.devices), `","seq":`, firstSeq+n)
		dst = base64.StdEncoding.AppendEncode(append(dst, `,"port":1,"data":"`...), frame[:])
		return append(dst, `","rssi":-60}`...)
	}
}
