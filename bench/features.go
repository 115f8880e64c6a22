package main

import (
	"fmt"
	"strings"
)

func feature(name string, vary func(*workload)) workload {
	return route(name, "features", func(w *workload) { w.alone = true; vary(w) }, costsAtMost(5, "json"))
}

// features are variations of route that each use one feature, so that none stays
// slow because nobody times it. The first is route itself, to compare with.
func features() []workload {
	decoder := func(name, payload string, result func(row) (row, bool), stages ...string) workload {
		return feature(name, func(w *workload) {
			w.payload = func(device int) string { return strings.ReplaceAll(payload, "DEVICE", fmt.Sprint("d", device)) }
			w.Stages, w.expect = append(stages, "decode: "+name), each(result)
		})
	}
	// Larger payloads are more work, so they are compared byte for byte.
	sized := func(name string, devices int, payload func(int) string) workload {
		w := feature(name, func(w *workload) { w.devices, w.payload = devices, payload })
		scale := len(payload(0)) / len(telemetry("")(0))
		w.lead, w.targets = max(32, w.lead/scale), []target{costsAtMost(5*float64(scale), "json")}
		return w
	}
	stages := func(name string, stages ...string) workload {
		return feature(name, func(w *workload) { w.Stages = append(stages, decodeJSON) })
	}

	var fields, chain strings.Builder
	for i := range 200 {
		fmt.Fprintf(&fields, `"field%d":%d.5,`, i, i)
	}
	for i := 1; i < 19; i++ {
		fmt.Fprintf(&chain, "{s%d: s%d + 1}, ", i, i-1)
	}
	const depth = 50

	return []workload{
		route("json", "features", func(w *workload) { w.alone = true }),
		decoder("bytes", seqMark, evenSeq, "where: number(text) % 2 == 0", "map: {seq: number(text)}"),
		decoder("string", seqMark, evenSeq, "where: number(value) % 2 == 0", "map: {seq: number(value)}"),
		decoder("integer", seqMark, evenSeq, "where: value % 2 == 0", "map: {seq: value}"),
		decoder("number", tempMark, hotTemp, "where: value > 20", "map: {temp: value}"),
		decoder("form", "device=DEVICE&seq="+seqMark+"&temp="+tempMark+"&hum=45.1&status=ok&site=north&rssi=-60", hot,
			"where: number(value.temp) > 20", "map: {device: value.device, seq: number(value.seq), temp: number(value.temp)}"),
		feature("cbor", func(w *workload) {
			w.Stages[0], w.binary = "decode: cbor", true
			w.payload = func(device int) string {
				name := fmt.Sprint("d", device)
				return fmt.Sprintf("\xa6\x66device%c%s\x63seq\x1b%s\x64temp\xfb%s\x66status\x62ok\x64site\x65north\x64rssi\x38\x3b",
					0x60+len(name), name, seqMark, binaryTempMark)
			}
		}),
		feature("10B", func(w *workload) {
			w.payload = func(int) string { return "[" + seqMark + "]" }
			w.Stages, w.expect = []string{decodeJSON, "where: value[0] % 2 == 0", `map: {seq: "value[0]"}`}, each(evenSeq)
		}),
		sized("1MiB", 10, padded(1<<20)),
		sized("deep", 1000, telemetry(`"tree":`+strings.Repeat(`{"branch":`, depth)+"1"+strings.Repeat("}", depth)+",")),
		sized("wide", 1000, telemetry(fields.String())),
		stages("chain", "where: [{s0: value.temp}, "+chain.String()+"{hot: s18 > 38.005}]", reshape),
		stages("regex", `where: 'text matches "\"temp\":(20\\.(0[1-9]|[1-9])|2[1-9]|30)"'`, reshape),
		stages("dedupe", whereHot, "dedupe: {by: value.seq, within: 10m}", reshape),
		feature("each", func(w *workload) {
			w.payload = func(int) string {
				return `{"readings":[{"seq":` + seqMark + `,"temp":` + tempMark + "}" + strings.Repeat(`,{"seq":0,"temp":5.5}`, 4) + "]}"
			}
			w.Stages, w.expect = []string{decodeJSON, "each: value.readings", whereHot, "map: {seq: value.seq}"}, each(hotSeq)
		}),
		feature("watch", func(w *workload) {
			w.Stages = []string{decodeJSON, "watch: {by: topic, of: value.temp > 20}", `map: {device: "levels[1]", temp: "value ? 1 : 0"}`}
			w.expect = changes
		}),
		feature("forward-all", func(w *workload) { w.windows(1000, "all", "mean(value)") }),
		feature("qos0", func(w *workload) { w.qos, w.paced = 0, true }),
		feature("qos2", func(w *workload) { w.qos = 2 }),
		feature("tls", func(w *workload) { w.scheme = "mqtts" }),
		feature("websocket", func(w *workload) { w.scheme = "ws" }),
		feature("triggers-10", func(w *workload) { w.devices, w.triggers = 10, 10 }),
		route("triggers", "features", func(w *workload) {
			w.triggers, w.alone = w.devices, true
			w.lead = w.triggers * w.window // which lets every session fill its window
		}, timesOwn(0.25, "route")),
		route("triggers-thin", "features", func(w *workload) { w.triggers, w.alone = w.devices, true }),
	}
}
