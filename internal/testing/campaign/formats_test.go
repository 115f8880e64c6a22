//go:build linux

package campaign_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/testing/testbed"
)

// influxRows gives the rows of a query as JSON, without their times.
func influxRows(t *testing.T, server, query string) string {
	t.Helper()
	response, err := http.PostForm(server+"/query?db=home", url.Values{"q": {query}})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var answer struct {
		Results []struct {
			Series []struct{ Values [][]json.RawMessage }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Results) != 1 {
		t.Fatalf("%s: %v, %v", query, answer, err)
	}
	rows := ""
	for _, series := range answer.Results[0].Series {
		for _, row := range series.Values {
			rows += fmt.Sprintf("%s", row[1:])
		}
	}
	return rows
}

func TestTheInfluxDBExampleFillsARealInfluxDB(t *testing.T) {
	heavy(t)
	server := testbed.StartInfluxDB(t)
	influxRows(t, server, "CREATE DATABASE home")
	example := strings.NewReplacer("127.0.0.1:1883", "127.0.0.1:0", "http://127.0.0.1:8086", server).Replace(read(t, "../../../examples/influxdb.yaml"))
	s := testbed.StartSluice(t, strings.Replace(example, "encode: influx", "encode: influx\n    compression: gzip", 1))
	client, _ := dial(t, s, mqtt.Connect{ClientID: "sender", Clean: true})
	// InfluxDB refuses a float in a field that began as an integer, and Sluice must not write one.
	client.tell("zigbee2mqtt/Küche, a=b", `{"temperature":21,"note":"say \"hi\" \\"}`)
	client.tell("zigbee2mqtt/Küche, a=b", `{"temperature":null}`)
	client.tell("zigbee2mqtt/Küche, a=b", `{"temperature":21.5,"note":"two\nlines\tx=1"}`)
	client.tell("tele/boiler/SENSOR", `{"Time":"2026-02-11T09:00:00","DS18B20-1":{"Temperature":61.3},"ENERGY":{"Power":40}}`)
	testbed.Eventually(t, "the rows", func() bool {
		return influxRows(t, server, "SELECT count(temperature) FROM zigbee")+influxRows(t, server, "SELECT Power FROM tasmota") == "[2][40]"
	})
	client.tell("zigbee2mqtt/last", `{"n":1}`)
	client.tell("tele/last/SENSOR", `{"last":{"n":1}}`)
	testbed.Eventually(t, "the later rows", func() bool { return influxRows(t, server, "SELECT n FROM zigbee, tasmota") == "[1][1]" })
	for query, want := range map[string]string{
		"SELECT device, temperature, note FROM zigbee":   `["Küche, a=b" 21 "say \"hi\" \\"]["Küche, a=b" 21.5 "two\nlines\tx=1"]`,
		"SELECT sensor, Temperature, Power FROM tasmota": `["DS18B20-1" 61.3 null]["ENERGY" null 40]`,
	} {
		// A write shows field by field, so the rows are read once a later one has come.
		if got := influxRows(t, server, query); got != want {
			t.Errorf("%s gave %s; want %s", query, got, want)
		}
	}
}

func TestEncodeOnServicesAndTopics(t *testing.T) {
	t.Parallel()
	requests := make(chan string, 4)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body []byte
		if unpacked, err := gzip.NewReader(r.Body); err == nil {
			body, _ = io.ReadAll(unpacked)
		}
		requests <- fmt.Sprintf("%s, %s: %s", r.Header.Get("Content-Type"), r.Header.Get("Content-Encoding"), body)
	}))
	defer server.Close()
	s := testbed.StartSluice(t, `
broker: {listen: ["mqtt://127.0.0.1:0"]}
points: {last: {}}
topics: {state: {topic: out/topic, payload: {last: points.last.value}, encode: xml, on: points.last.changed, retain: false, on_connect: false}}
triggers:
  in: {topic: in, decode: json, map: {name: value.name, frame: 'fromHex("ff00")'}, service: [web, table, lines, packed]}
  packed: {topic: out/packed, decode: msgpack, map: {type: type(value.frame), name: value.name}, service: [archive, last]}
  topic: {topic: out/topic, decode: xml, service: archive}
services:
  web: {http: {url: "`+server.URL+`", batch: 10}, encode: {csv: {columns: [name]}}, charset: latin1, compression: gzip}
  table: {file: {path: out.csv}, encode: {csv: {columns: [name], bom: true}}}
  lines: {file: {path: out.xml}, encode: {xml: {root: m, declaration: false}}}
  packed: {mqtt: {topic: out/packed}, encode: msgpack}
  last: {point: {set: {last: value.name}}}
  archive: {file: {path: out.jsonl}}`)
	client, _ := dial(t, s, mqtt.Connect{ClientID: "sender", Clean: true})
	client.tell("in", `{"name":"R&D <ü>"}`)
	if got, want := testbed.Receive(t, "the request", requests), "text/csv; charset=ISO-8859-1, gzip: name\nR&D <\xfc>\n"; got != want {
		t.Errorf("got %q; want %q", got, want)
	}
	awaitFile := func(name string, parts ...string) {
		for _, part := range parts {
			testbed.Eventually(t, name+" to have "+part, func() bool { return strings.Contains(read(t, filepath.Join(s.Dir, name)), part) })
		}
	}
	awaitFile("out.jsonl", `{"type":"bytes","name":"R&D <ü>"}`, `{"last":"R&D <ü>"}`)
	client.tell("in", `{"name":"b"}`)
	awaitFile("out.csv", "\ufeffname\nR&D <ü>\nb\n")
	awaitFile("out.xml", "<m><name>R&amp;D &lt;ü&gt;</name><frame>/wA=</frame></m>\n<m><name>b</name>")
}

func TestAReloadReadsAnEditedProtoFile(t *testing.T) {
	t.Parallel()
	s := testbed.NewSluice(t, `
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  whole: {topic: a, decode: {protobuf: {file: m.proto, message: M}}, service: archive}
  field: {topic: b, map: 'decode(payload, {protobuf: {file: "m.proto", message: "M"}})', service: archive}`+archive)
	define := func(field string) {
		if err := os.WriteFile(filepath.Join(s.Dir, "m.proto"), []byte(`syntax = "proto3"; message M { int32 `+field+` = 1; }`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	define("old")
	s.Start()
	s.WaitReady()
	define("new")
	s.Command("reload")
	client, _ := dial(t, s, mqtt.Connect{ClientID: "sender", Clean: true})
	client.tell("a", "\x08\x07")
	client.tell("b", "\x08\x07")
	awaitArchive(t, s, `{"new":7}`, `{"new":7}`)
}
