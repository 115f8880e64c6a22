package sparkplug_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"sluice/internal/format"
	"sluice/internal/format/codec"
	"sluice/internal/format/formattest"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/message"
	"sluice/internal/value"
	"sluice/internal/wire"
)

const (
	sent  = 1770796800000 // 2026-02-11T08:00:00Z
	noSeq = -1
)

func encode(seq int, metrics ...payload.Metric) []byte {
	data := payload.AppendTimestamp(nil, sent)
	for i := range metrics {
		data = payload.AppendMetric(data, &metrics[i])
	}
	if seq == noSeq {
		return data
	}
	return payload.AppendSeq(data, uint8(seq))
}

func integer(bits uint64) payload.Raw { return payload.Raw{Slot: payload.IntSlot, Bits: bits} }
func long(bits uint64) payload.Raw    { return payload.Raw{Slot: payload.LongSlot, Bits: bits} }

func bdSeq(n uint64) payload.Metric {
	return payload.Metric{Name: payload.BdSeq, Type: payload.Int64, Raw: long(n)}
}

// declared is an Int16 metric of a birth, and aliased a later value of it.
func declared(name string, alias uint64) payload.Metric {
	return payload.Metric{Name: name, Alias: alias, HasAlias: true, Type: payload.Int16, Raw: integer(0)}
}

func aliased(alias, bits uint64) payload.Metric {
	return payload.Metric{Alias: alias, HasAlias: true, Raw: integer(bits)}
}

// host is a trigger's decoder, with a clock that moves a millisecond for each message.
type host struct {
	testing.TB
	*format.Decoder
	now      int64
	requests int
}

func newHost(t testing.TB, choice string) *host {
	return &host{TB: t, Decoder: formattest.Decoder(t, "decode: "+choice), now: sent * 1e6}
}

// take decodes a message on a topic such as NDATA/n or DDATA/n/d, and sums up the result.
func (h *host) take(topic string, data []byte) string {
	h.now += 1e6
	got := h.decode(topic, data, h.now, false)
	h.requests += len(h.Publications())
	for _, m := range h.Implied() {
		got += " + " + h.decode(strings.TrimPrefix(m.Topic, "spBv1.0/g/"), m.Payload, h.now, false)
	}
	return got
}

func (h *host) decode(topic string, data []byte, arrival int64, replay bool) string {
	v, err := h.DecodeMessage(&message.Message{Topic: "spBv1.0/g/" + topic, Payload: data}, arrival, replay)
	if _, ignored := errors.AsType[codec.Ignored](err); ignored {
		return "ignored"
	} else if err != nil {
		return "error: " + err.Error()
	}
	got := field(v, "kind").Str()
	for _, m := range field(v, "metrics").Items() {
		got += fmt.Sprintf(" %s=%v", field(m, "name").Str(), field(m, "value"))
		if quality := field(m, "quality").Str(); quality != "good" {
			got += "," + quality
		}
	}
	return got
}

func field(v value.Value, name string) value.Value {
	found, _ := v.Get(name)
	return found
}

// step is a message, what it must give, and how many rebirth requests there are after it.
// A want that starts with ~ is a part of an error.
type step struct {
	topic    string
	data     []byte
	want     string
	requests int
}

func (h *host) run(steps []step) {
	h.Helper()
	for i, s := range steps {
		got := h.take(s.topic, s.data)
		part, isPart := strings.CutPrefix(s.want, "~")
		if got != s.want && (!isPart || !strings.Contains(got, part)) || h.requests != s.requests {
			h.Fatalf("step %d, %s: got %q after %d requests, want %q after %d", i, s.topic, got, h.requests, s.want, s.requests)
		}
	}
}

func TestSessions(t *testing.T) {
	t.Parallel()
	birth := step{"NBIRTH/n", encode(0, bdSeq(3), declared("t", 1)), "NBIRTH bdSeq=3 t=0", 0}
	device := step{"DBIRTH/n/d", encode(1, declared("p", 2)), "DBIRTH p=0", 0}
	for name, steps := range map[string][]step{
		"aliases get the name and the sign of their birth": {birth, device,
			{"NDATA/n", encode(2, aliased(1, 0xFFFE)), "NDATA t=-2", 0},
			{"DDATA/n/d", encode(3, aliased(2, 7)), "DDATA p=7", 0},
			{"DCMD/n/d", encode(noSeq, aliased(2, 8)), "DCMD p=8", 0},
			{"DDATA/n/d", encode(4, aliased(1, 7)), "~device g/n/d: the name of alias 1 is unknown", 1}},
		"data before any birth": {
			{"NDATA/n", encode(9, aliased(1, 5)), "~no birth of it has arrived; Sluice asks", 1},
			{"NDATA/n", encode(10, declared("t", 1)), "NDATA t=0", 1},
			{"NDATA/n", encode(11, payload.Metric{Name: "t", Raw: integer(1)}), "~its type is unknown", 1}},
		"a gap asks once, and loses nothing more": {birth,
			{"NDATA/n", encode(2, aliased(1, 5)), "NDATA t=5", 1},
			{"NDATA/n", encode(4, aliased(1, 6)), "NDATA t=6", 1}},
		"seq wraps": {
			{"NBIRTH/n", encode(255, declared("t", 1)), "NBIRTH t=0", 0},
			{"NDATA/n", encode(0, aliased(1, 5)), "NDATA t=5", 0}},
		"a death is matched by bdSeq, counts once, and takes the devices along": {birth, device,
			{"NDEATH/n", encode(noSeq, bdSeq(2)), "ignored", 0},
			{"NDATA/n", encode(2, aliased(1, 5)), "NDATA t=5", 0},
			{"NDEATH/n", encode(noSeq, bdSeq(3)), "NDEATH bdSeq=null,stale t=null,stale + DDEATH p=null,stale", 0},
			{"NDEATH/n", encode(noSeq, bdSeq(3)), "ignored", 0},
			{"DDATA/n/d", encode(3, aliased(2, 5)), "~no longer in force", 1}},
		"a device dies alone": {birth, device,
			{"DDEATH/n/d", encode(2), "DDEATH p=null,stale", 0},
			{"NDATA/n", encode(3, aliased(1, 5)), "NDATA t=5", 0},
			{"NDEATH/n", encode(noSeq, bdSeq(3)), "NDEATH bdSeq=null,stale t=null,stale", 0}},
		"an NBIRTH ends the devices' aliases": {birth, device, birth,
			{"DDATA/n/d", encode(1, aliased(2, 5)), "~no longer in force", 1}},
		"a damaged birth ends the old aliases": {birth,
			{"NBIRTH/n", birth.data[:12], "~cut off", 0},
			{"NDATA/n", encode(1, aliased(1, 5)), "~no longer in force", 1}},
		"an alias that is given twice names nothing": {
			{"NBIRTH/n", encode(0, declared("a", 0), declared("b", 0)), "NBIRTH a=0 b=0", 0},
			{"NDATA/n", encode(1, declared("b", 0)), "NDATA b=0", 0},
			{"NDATA/n", encode(2, aliased(0, 5)), "~alias 0 is unknown", 1}},
		"what is not Sparkplug": {
			{"NDATA/n/d", birth.data, "~not a Sparkplug B topic", 0},
			{"NDATA/n", []byte(`{"temperature": 21}`), "~not Sparkplug B", 0},
			{"NBIRTH/n", nil, "ignored", 0}},
	} {
		t.Run(name, func(t *testing.T) { newHost(t, "sparkplug").run(steps) })
	}
	newHost(t, "{sparkplug: {rebirth: false}}").run([]step{{"NDATA/n", encode(9, aliased(1, 5)), "~after the edge node's next birth", 0}})
}

func TestTheValue(t *testing.T) {
	t.Parallel()
	h := newHost(t, "sparkplug")
	old := payload.Metric{Name: "t", Timestamp: sent - 1500, Type: payload.Int8, Historical: true, Raw: integer(0xFF)}
	old.Properties = payload.AppendProperty(nil, payload.QualityKey, payload.Int32, integer(payload.QualityBad))
	for topic, c := range map[string]struct{ data, want string }{
		"spBv1.0/g/DDATA/n/d": {string(encode(1, old)), `{"group":"g","node":"n","device":"d","kind":"DDATA",` +
			`"time":"2026-02-11T08:00:00Z","metrics":[{"name":"t","value":-1,"type":"Int8","time":"2026-02-11T07:59:58.5Z",` +
			`"quality":"bad","historical":true,"properties":{"Quality":0}}]}`},
		"spBv1.0/STATE/scada": {`{"online": true, "timestamp": 1770796800000}`, `{"group":null,"node":null,"device":null,` +
			`"kind":"STATE","time":"2026-02-11T08:00:00Z","metrics":[],"host":"scada","online":true}`},
	} {
		v, err := h.DecodeMessage(&message.Message{Topic: topic, Payload: []byte(c.data)}, h.now, false)
		if err != nil || v.String() != c.want {
			t.Errorf("got %v, %v; want %s", v, err, c.want)
		}
	}
}

// The arrays are the specification's examples, corrected where those contradict its own text.
func TestDataTypes(t *testing.T) {
	t.Parallel()
	packed := func(digits string) payload.Raw {
		data, _ := hex.DecodeString(digits)
		return payload.Raw{Slot: payload.BytesSlot, Data: data}
	}
	for _, c := range []struct {
		t    payload.Type
		raw  payload.Raw
		want string
	}{
		{payload.Int8, integer(0xE9), "-23"},
		{payload.Int8, integer(0xFFFFFFE9), "-23"},
		{payload.Int16, integer(math.MaxUint64), "-1"},
		{payload.Int32, integer(1 << 31), "-2147483648"},
		{payload.Int64, long(1 << 63), "-9223372036854775808"},
		{payload.Int64, long(math.MaxUint32), "4294967295"},
		{payload.UInt32, integer(math.MaxUint32), "4294967295"},
		{payload.UInt32, long(math.MaxUint32), "4294967295"},
		{payload.UInt64, long(math.MaxUint64), "18446744073709551615"},
		{payload.Float, payload.Raw{Slot: payload.FloatSlot, Bits: uint64(math.Float32bits(23.4))}, "23.4"},
		{payload.DateTime, long(math.MaxInt64), "~not a time"},
		{payload.Boolean, integer(1), "~its type is Boolean, but it has int_value"},
		{payload.String, payload.Raw{Slot: payload.StringSlot, Data: []byte{0xFF}}, "~not UTF-8"},
		{payload.Int8Array, packed("E97B"), "[-23,123]"},
		{payload.Int16Array, packed("D08A3075"), "[-30000,30000]"},
		{payload.Int32Array, packed("FFFFFFFFFAAFCB12"), "[-1,315338746]"},
		{payload.Int64Array, packed("CE0672AC189CBAC4C4BA9C18AC7206CE"), "[-4270929666821191986,-3601064768563266876]"},
		{payload.UInt8Array, packed("17FA"), "[23,250]"},
		{payload.UInt16Array, packed("1E0088CC"), "[30,52360]"},
		{payload.UInt32Array, packed("3400000049FB55C4"), "[52,3293969225]"},
		{payload.UInt64Array, packed("3400000000000000D99E02D1B27637E4"), "[52,16444743074749521625]"},
		{payload.FloatArray, packed("A4709D3F98AEB242"), "[1.23,89.341]"},
		{payload.DoubleArray, packed("D7A205685BB528408E171C6F4CF78F40"), "[12.354213,1022.9123213]"},
		{payload.BooleanArray, packed("0C00000034D0"), "[false,false,true,true,false,true,false,false,true,true,false,true]"},
		{payload.StringArray, packed("4142430068656c6c6f00"), `["ABC","hello"]`},
		{payload.DateTimeArray, packed("C7D0907524010000"), `["2009-10-21T05:27:55.335Z"]`},
		{payload.Int16Array, packed("D08A30"), "~whole number of items"},
		{payload.BooleanArray, packed("FFFFFFFF00"), "~whole number of items"},
	} {
		want := c.want
		if want[0] != '~' {
			want = "NBIRTH m=" + want
		}
		newHost(t, "sparkplug").run([]step{{"NBIRTH/n", encode(0, payload.Metric{Name: "m", Type: c.t, Raw: c.raw}), want, 0}})
	}
}

func TestAReplayUsesALaterBirthUnlessThatChangedTheAliases(t *testing.T) {
	t.Parallel()
	h := newHost(t, "sparkplug")
	replay := func(arrival int64) string {
		got := h.decode("NDATA/n", encode(77, aliased(1, 5)), arrival, true)
		if len(h.Publications()) > 0 {
			t.Error("a replay asked for a rebirth")
		}
		return got
	}
	h.take("NDATA/n", encode(77, aliased(1, 5)))
	first := h.now
	h.take("NBIRTH/n", encode(0, bdSeq(0), declared("t", 1)))
	h.State().Append(nil, false)
	if got := replay(first); got != "NDATA t=5" || h.State().Dirty() {
		t.Errorf("got %q, and a changed state: %v", got, h.State().Dirty())
	}
	h.take("NDEATH/n", encode(noSeq, bdSeq(0)))
	second := h.now + 1
	if got := replay(second); !strings.Contains(got, "no longer in force") {
		t.Errorf("got %q", got)
	}
	h.take("NBIRTH/n", encode(0, bdSeq(1), declared("other", 1)))
	if old, recent := replay(first), replay(second); !strings.Contains(old, "changed the meaning") || recent != "NDATA other=5" {
		t.Errorf("got %q and %q", old, recent)
	}
}

func TestRebirthRequestsAreLimitedAndRepeated(t *testing.T) {
	t.Parallel()
	for name, answers := range map[string]bool{"a node that never answers": false, "a node with a gap after each birth": true} {
		h := newHost(t, "sparkplug")
		for range 6000 { // ten minutes
			before := h.requests
			h.now += int64(100 * time.Millisecond)
			h.take("NDATA/n", encode(9, declared("t", 1)))
			if answers && h.requests > before {
				h.take("NBIRTH/n", encode(0, declared("t", 1)))
			}
		}
		if h.requests < 20 || h.requests > 25 {
			t.Errorf("%s got %d requests", name, h.requests)
		}
	}
}

// A decoder that is rebuilt from its stored state before each message gives what one gives
// that was never stopped.
func TestTheStoredStateIsAllThatMatters(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 1))
		steady, restarted := newHost(t, "sparkplug"), newHost(t, "sparkplug")
		var records [][]byte
		for i := range 150 {
			topic, data := randomMessage(r)
			if want, got := steady.take(topic, data), restarted.take(topic, data); got != want {
				t.Fatalf("seed %d, message %d on %s: got %q, want %q", seed, i, topic, got, want)
			}
			whole := r.IntN(10) == 0
			if whole {
				records = nil
			}
			if whole || restarted.State().Dirty() {
				records = append(records, restarted.State().Append(nil, whole))
			}
			restarted.Decoder = formattest.Decoder(t, "decode: sparkplug")
			for _, record := range records {
				reader := wire.NewReader(record)
				restarted.State().Read(&reader)
				if reader.Err() != nil || reader.Len() > 0 {
					t.Fatalf("seed %d: %v, with %d bytes left", seed, reader.Err(), reader.Len())
				}
			}
			arrival := steady.now - r.Int64N(20e6)
			if want, got := steady.decode(topic, data, arrival, true), restarted.decode(topic, data, arrival, true); got != want {
				t.Fatalf("seed %d, replay %d on %s: got %q, want %q", seed, i, topic, got, want)
			}
		}
	}
}

func randomMessage(r *rand.Rand) (topic string, data []byte) {
	kind := []string{"NBIRTH", "DBIRTH", "DBIRTH", "NDATA", "DDATA", "DDATA", "NDEATH", "DDEATH"}[r.IntN(8)]
	topic = fmt.Sprint(kind, "/n", r.IntN(2))
	if kind[0] == 'D' {
		topic += fmt.Sprint("/d", r.IntN(2))
	}
	switch kind[1:] {
	case "BIRTH":
		return topic, encode(r.IntN(3), bdSeq(r.Uint64N(2)), declared("a", r.Uint64N(3)), declared(fmt.Sprint("b", r.IntN(2)), r.Uint64N(3)))
	case "DATA":
		return topic, encode(r.IntN(3), aliased(r.Uint64N(3), r.Uint64N(1<<16)))
	}
	return topic, encode(noSeq, bdSeq(r.Uint64N(2)))
}

func FuzzDecode(f *testing.F) {
	member := payload.AppendMetric(nil, new(declared("m", 2)))
	birth := encode(0, declared("t", 1), payload.Metric{Name: "u", Type: payload.Template, Raw: payload.Raw{Slot: payload.TemplateSlot, Data: member}})
	f.Add(birth, encode(1, aliased(1, 5)))
	f.Add(birth, encode(1, payload.Metric{Name: "s", Raw: payload.Raw{Slot: payload.DataSetSlot, Data: []byte("\x12\x01a\x18\x03\x22\x04\x0a\x02\x08\x07")}}))
	f.Fuzz(func(t *testing.T, birth, data []byte) {
		h := newHost(t, "sparkplug")
		for _, m := range []message.Message{{Topic: "NBIRTH", Payload: birth}, {Topic: "NDATA", Payload: data}, {Topic: "NDEATH", Payload: data}} {
			m.Topic = "spBv1.0/g/" + m.Topic + "/n"
			v, err := h.DecodeMessage(&m, h.now, false)
			if _, unreadable := value.ParseJSON(v.AppendJSON(nil)); err == nil && unreadable != nil {
				t.Fatalf("%v: %v", v, unreadable)
			}
		}
		reader := wire.NewReader(h.State().Append(nil, true))
		newHost(t, "sparkplug").State().Read(&reader)
		if reader.Err() != nil {
			t.Fatal(reader.Err())
		}
	})
}

func TestAnAliasNamesItsOneMetricHoweverTheyAreNumbered(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		// The aliases start anywhere, and may wrap around.
		first, names := uint64(random.Int64N(20)-10), map[uint64][]string{}
		var birth []payload.Metric
		for i := range uint64(8) {
			alias, name := first+i, fmt.Sprint("m", i)
			if random.IntN(4) == 0 {
				alias = first + random.Uint64N(12) - 2
			}
			birth, names[alias] = append(birth, declared(name, alias)), append(names[alias], name)
		}
		h := newHost(t, "sparkplug")
		h.take("NBIRTH/n", encode(0, birth...))
		for i := range uint64(14) {
			alias, want := first+i-3, "is unknown"
			if len(names[alias]) == 1 {
				want = "NDATA " + names[alias][0] + "=7"
			}
			if got := h.take("NDATA/n", encode(noSeq, aliased(alias, 7))); !strings.Contains(got, want) {
				t.Fatalf("alias %d of %v: got %q, want %q", alias, names, got, want)
			}
		}
	}
}

// tenMetrics gives a function that decodes an NDATA with ten aliased floats.
func tenMetrics(t testing.TB, dataType payload.Type) func() {
	var birth, data []payload.Metric
	for i := range uint64(10) {
		raw := payload.Raw{Slot: payload.DoubleSlot, Bits: math.Float64bits(21.37 + float64(i))}
		if dataType == payload.Float {
			raw = payload.Raw{Slot: payload.FloatSlot, Bits: uint64(math.Float32bits(21.37 + float32(i)))}
		}
		birth = append(birth, payload.Metric{Name: fmt.Sprint("line/temperature", i), Alias: i, HasAlias: true, Type: dataType, Raw: raw})
		data = append(data, payload.Metric{Alias: i, HasAlias: true, Timestamp: sent, Raw: raw})
	}
	h := newHost(t, "sparkplug")
	h.take("NBIRTH/n", encode(0, birth...))
	m := &message.Message{Topic: "spBv1.0/g/NDATA/n", Payload: encode(noSeq, data...)}
	return func() {
		if _, err := h.DecodeMessage(m, h.now, false); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDataDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(100, tenMetrics(t, payload.Float)); n > 0 {
		t.Errorf("%v allocations for each message", n)
	}
}

func BenchmarkTenAliasedMetrics(b *testing.B) {
	for _, dataType := range []payload.Type{payload.Double, payload.Float} {
		b.Run(dataType.String(), func(b *testing.B) {
			for decode := tenMetrics(b, dataType); b.Loop(); {
				decode()
			}
		})
	}
}
