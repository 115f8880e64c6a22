package trigger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"sluice/internal/message"
	"sluice/internal/trigger"
)

const (
	route  = "decode: json\nwhere: value.temp > 20\nmap: {device: value.device, seq: value.seq, temp: value.temp}"
	window = "decode: json\nbuffer: {size: 100, by: topic, of: value.temp, forward: average}\nmap: {topic: key, avg: value, n: count}"
)

// feed hands a Logic batches of telemetry, and takes the state after each.
type feed struct {
	logic    *trigger.Logic
	messages []message.Message
	next     int
	state    []byte
	calls    int
	err      error
}

func newFeed(tb testing.TB, yaml string, keys int) *feed {
	tb.Helper()
	f := &feed{logic: trigger.NewLogic(stages(tb, yaml), trigger.LogicOptions{})}
	// As in a journal, the messages lie in order and their keys do not.
	random := rand.New(rand.NewPCG(1, 2))
	for _, i := range slices.Concat(random.Perm(keys), random.Perm(keys)) {
		f.messages = append(f.messages, message.Message{
			Topic:   fmt.Sprintf("plant/d%d/telemetry", i),
			Payload: fmt.Appendf(nil, `{"device":"d%d","seq":%[1]d,"ts":1700000000017,"temp":%d.59,"hum":45.1,"status":"ok","site":"north","rssi":-60}`, i, 10+i%20),
		})
	}
	f.logic.Advance(message.Stamp{Wall: noon}, f)
	return f
}

func (f *feed) Call(*message.Call, []string)    { f.calls++ }
func (f *feed) Dead(_ *message.Call, err error) { f.err = err }

func (f *feed) one() {
	f.logic.Handle(&f.messages[f.next%len(f.messages)], f)
	if f.next++; f.next%1000 == 0 {
		f.state = f.logic.AppendState(f.state[:0], false)
		f.logic.Counts()
	}
}

func TestFastPathsDoNotAllocate(t *testing.T) {
	for _, yaml := range []string{route, window} {
		f := newFeed(t, yaml, 1000)
		allocations := testing.AllocsPerRun(20, func() {
			for range 1000 {
				f.one()
			}
		})
		if allocations > 5 || f.err != nil {
			t.Errorf("%v allocations in a batch of 1000 (%v) for\n%s", allocations, f.err, yaml)
		}
	}
}

func BenchmarkLogic(b *testing.B) {
	for _, row := range []struct {
		name, yaml string
		keys       int
	}{{"route", route, 1000}, {"window", window, 1000}, {"window-100000-keys", window, 100_000}} {
		b.Run(row.name, func(b *testing.B) {
			f := newFeed(b, row.yaml, row.keys)
			b.ReportAllocs()
			for b.Loop() {
				f.one()
			}
			if f.err != nil {
				b.Fatal(f.err)
			}
			b.ReportMetric(float64(len(f.state))/1000, "state-B/op")
		})
	}
}
