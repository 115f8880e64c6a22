package main

import "strings"

const readingProto = `syntax = "proto3";
package plant;
message Reading {
  string device = 1;
  int64 seq = 2;
  int64 ts = 3;
  double temp = 4;
  double hum = 5;
  string status = 6;
  string site = 7;
  sint32 rssi = 8;
}
`

// formats are route with the same fields in another format or size, or by another input.
func formats() []workload {
	peers := []string{"node-red", "telegraf", "bento"}
	variant := func(name string, only []string, vary func(*workload)) workload {
		return route(name, "formats", func(w *workload) { w.Variant, w.only = name, only; vary(w) }, timesPeer(3))
	}
	// text takes a payload with marks, its decoder, and the paths of the three fields in the value.
	text := func(payload, decode, device, fields string) func(*workload) {
		return func(w *workload) {
			w.payload = func(d int) string { return strings.Replace(payload, "DEVICE", string(appendInt(nil, "d", d)), 1) }
			w.Stages = []string{
				"decode: " + decode,
				"where: " + fields + ".temp > 20",
				`map: {device: "` + device + `.device", seq: "` + fields + `.seq", temp: "` + fields + `.temp"}`,
			}
		}
	}
	return []workload{
		variant("xml", peers, text(
			"<reading><device>DEVICE</device><seq>"+seqMark+"</seq><ts>1700000000000</ts><temp>"+tempMark+"</temp>"+
				"<hum>45.1</hum><status>ok</status><site>north</site><rssi>-60</rssi></reading>",
			"{xml: {numbers: true}}", "value.reading", "value.reading")),
		variant("csv", peers, text(
			"DEVICE,"+seqMark+",1700000000000,"+tempMark+",45.1,ok,north,-60",
			"{csv: {columns: [device, seq, ts, temp, hum, status, site, rssi]}}", "value[0]", "value[0]")),
		variant("influx", []string{"telegraf"}, text(
			"reading,device=DEVICE,site=north seq="+seqMark+"i,temp="+tempMark+`,hum=45.1,status="ok",rssi=-60i 1700000000000000000`,
			"influx", "value[0].tags", "value[0].fields")),
		variant("protobuf", []string{"node-red", "telegraf"}, func(w *workload) {
			w.Stages[0] = "decode: {protobuf: {file: reading.proto, message: plant.Reading}}"
			w.files = func(r *run) error { return r.write("reading.proto", []byte(readingProto)) }
			w.compose = protobufReading
		}),
		variant("webhook", peers, func(w *workload) { w.lead = 4096 }),
		route("4KiB", "formats", func(w *workload) { w.payload, w.lead = padded(4<<10), 4096 }, timesPeer(2)),
	}
}

func protobufReading(dst []byte, s stream, n int) []byte {
	const minus60 = 119 // as a sint32
	var name [8]byte
	r := s.reading(n)
	dst = appendShort(dst, 1, appendInt(name[:0], "d", r.device))
	dst = appendVarint(appendVarint(dst, 2, r.seq), 3, firstMilli)
	dst = appendDouble(appendDouble(dst, 4, r.temp), 5, 45.1)
	dst = appendShort(appendShort(dst, 6, []byte("ok")), 7, []byte("north"))
	return appendVarint(dst, 8, minus60)
}
