package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
)

// TestMain lets the test binary stand in for a program under measurement.
func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == "consume" {
		consume(os.Args[2], os.Args[3], os.Args[4])
	}
	os.Exit(m.Run())
}

// consume does the route workload, with a flaw in its tenth result.
func consume(flaw, broker, path string) {
	out, err := os.Create(path)
	if err != nil {
		panic(err)
	}
	results := 0
	client := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + broker))
	client.Connect().Wait()
	client.Subscribe("plant/+/telemetry", 1, func(_ paho.Client, m paho.Message) {
		var r struct {
			Device string
			Seq    int
			Temp   float64
		}
		if err := json.Unmarshal(m.Payload(), &r); err != nil || m.Topic() != "plant/"+r.Device+"/telemetry" {
			panic(m)
		}
		if r.Temp <= 20 {
			return
		}
		copies := 1
		if results++; results == 10 {
			switch flaw {
			case "changes":
				r.Temp += 0.01
			case "doubles":
				copies = 2
			case "loses":
				copies = 0
			case "crashes":
				os.Exit(3)
			}
		}
		fmt.Fprint(out, strings.Repeat(fmt.Sprintf(`{"device":%q,"seq":%d,"temp":%v}`+"\n", r.Device, r.Seq, r.Temp), copies))
	})
	select {}
}

func TestOnlyRightOutputCounts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark reads /proc")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for flaw, want := range map[string]string{
		"none": "", "changes": "wrong output", "doubles": "wrong output", "loses": "no progress", "crashes": "exit status 3",
	} {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			o := &options{duration: 50 * time.Millisecond, patience: time.Minute, dir: t.TempDir()}
			if flaw == "loses" {
				o.patience = time.Second
			}
			p := program{path: self, args: func(_ *run, j job) []string { return []string{"consume", flaw, j.Broker, j.Target} }}
			s, err := measure(t.Context(), o, route("route", "", func(w *workload) { w.lead = 200 }), p, 7)
			if want == "" && (err != nil || s.rate <= 0 || s.memory <= 0) {
				t.Fatalf("got %+v, %v", s, err)
			}
			if want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
				t.Fatalf("got error %v, want one with %q", err, want)
			}
		})
	}
}

func TestVerify(t *testing.T) {
	want := []row{{1, 7, 21.5, 0}, {2, 8, 22, 0}, {3, 0, 5, 0}, {3, 0, 6, 0}}
	const a, b, c, d = `{"device":"d1","seq":7,"temp":21.5}`, `{"temp":22,"seq":8e0,"device":"d2"}`, `{"device":"d3","avg":5}`, `{"device":"d3","avg":6}`
	for _, tc := range []struct {
		name  string
		lines []string
		ok    bool
	}{
		{"in order", []string{a, b, c, d}, true},
		{"devices reordered, in a list", []string{c, "[" + b + "," + d + "]", a}, true},
		{"one device's windows swapped", []string{a, b, d, c}, false},
		{"last missing", []string{a, c, d}, false},
		{"one doubled in place of another", []string{a, a, c, d}, false},
		{"one too many", []string{a, b, b, c, d}, false},
		{"field missing", []string{`{"device":"d1","seq":7}`, b, c, d}, false},
		{"number as text", []string{`{"device":"d1","seq":7,"temp":"21.5"}`, b, c, d}, false},
		{"not reshaped", []string{`{"device":"d1","seq":7,"temp":21.5,"hum":45.1}`, b, c, d}, false},
		{"wrong fourth field", []string{`{"device":"d1","seq":7,"temp":21.5,"extra":"m3"}`, b, c, d}, false},
		{"two on one line", []string{a + b, c, d}, false},
	} {
		got, err := parseRows([]byte(strings.Join(tc.lines, "\n")), resultFields)
		if err == nil {
			err = verify(got, slices.Clone(want))
		}
		if (err == nil) != tc.ok {
			t.Errorf("%s: got %v", tc.name, err)
		}
	}
}

func TestRepublishedOnTheWrongTopic(t *testing.T) {
	for topic, ok := range map[string]bool{"out/d12": true, "out/d1": false, "out/12": false, "in/d12": false} {
		if err := onDeviceTopic([]byte(topic), []byte(`{"device":"d12"}`)); (err == nil) != ok {
			t.Errorf("%s: got %v", topic, err)
		}
	}
}

func TestPacketsSurviveAnySplit(t *testing.T) {
	sizes := []int{0, 2, 127, 128, 0, 3000}
	var wire []byte
	for _, size := range sizes {
		wire = appendPacket(wire, publish, make([]byte, size))
	}
	for _, source := range []io.Reader{bytes.NewReader(wire), iotest.OneByteReader(bytes.NewReader(wire))} {
		var got []int
		for r := bufio.NewReader(source); readPackets(r, func(_ byte, body []byte) error {
			got = append(got, len(body))
			return nil
		}) == nil; {
		}
		if !slices.Equal(got, sizes) {
			t.Errorf("got sizes %v, want %v", got, sizes)
		}
	}
}

func TestReportComparesMediansWithTheFastestPeer(t *testing.T) {
	w := route("route", "", func(*workload) {}, timesPeer(10), times(3, baseline), times(1, mosquitto))
	of := func(p program, rates ...float64) *result {
		r := &result{workload: w, program: p}
		for _, rate := range rates {
			r.samples = append(r.samples, sample{rate: rate})
		}
		return r
	}
	all := results{
		of(program{name: sluice}, 900_000, 300_400, 100_000), of(program{name: baseline}, 100_000),
		of(program{name: "slow", peer: true}, 10_000), of(program{name: "fast", peer: true}, 40_000),
	}
	var text strings.Builder
	all.writeTables(&text)
	for _, want := range []string{"300,000 |     100,000 to 900,000", "(fast) | 7.51× | **no**", "3× baseline | 3.00× | yes"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
	var chart struct {
		Rects []struct{} `xml:"rect"`
	}
	if err := xml.Unmarshal(all.chart(), &chart); err != nil || len(chart.Rects) != 1+len(all) {
		t.Errorf("the chart has %d rectangles (%v), want a background and %d bars", len(chart.Rects), err, len(all))
	}
}
