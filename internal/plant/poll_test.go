package plant_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/input/event"
	"sluice/internal/plant/topic"
	"sluice/internal/testing/testbed"
)

func TestModbusTypesAndOrders(t *testing.T) {
	t.Parallel()
	plc := testbed.StartModbus(t, []uint16{
		0xFFFE,
		0x41BB, 0x3333, 0x3333, 0x41BB, 0xBB41, 0x3333, 0x3333, 0xBB41, // 23.4 four ways
		0xFFFF, 0xFFFF, 0xFFFF, 0xFFFD,
		0x4009, 0x21FB, 0x5444, 0x2D18,
		0x4F4B, 0x2100, 217, 0x7FC0, 0,
	})
	rows := [][2]string{
		{"holding: 0", "65534 good"}, {"holding: 0, type: int16", "-2 good"}, {"input: 0, type: int16, order: BADC", "-257 good"},
		{"holding: 0, bit: 0", "false good"}, {"holding: 0, bit: 15", "true good"},
		{"holding: 1, type: float32", "23.4 good"}, {"holding: 3, type: float32, order: CDAB", "23.4 good"},
		{"holding: 5, type: float32, order: BADC", "23.4 good"}, {"holding: 7, type: float32, order: DCBA", "23.4 good"},
		{"holding: 11, type: int32", "-3 good"}, {"holding: 11, type: uint32, order: CDAB", "4294836223 good"},
		{"holding: 9, type: int64", "-3 good"}, {"holding: 9, type: uint64", "18446744073709551613 good"},
		{"holding: 13, type: float64", "3.141592653589793 good"}, {"holding: 17, type: string, length: 2", `"OK!" good`},
		{"holding: 19, scale: 0.1", "21.7 good"}, {"holding: 19, scale: 2, offset: -34", "400 good"},
		{"holding: 20, type: float32", "null bad the registers hold no finite number"},
		{"coil: 20", "true good"}, {"coil: 21", "false good"}, {"discrete: 0", "true good"},
	}
	src := "points:\n"
	for i, row := range rows {
		src += fmt.Sprintf("  p%d: {modbus: {url: %q, timeout: 5s, %s}}\n", i, plc.URL, row[0])
	}
	r := run(t, openStore(t), src)
	for i, row := range rows {
		r.await(fmt.Sprint("p", i), row[1])
	}
	if got, want := plc.Requests(), []string{"coil 20+2", "discrete 0+1", "holding 0+22", "input 0+1"}; !slices.Equal(got, want) {
		t.Errorf("asked for %q, want %q", got, want)
	}
}

func TestModbusRequestsKeepToLimitsAndSpareNeighbours(t *testing.T) {
	t.Parallel()
	plc := testbed.StartModbus(t, make([]uint16, 130))
	src := "points:\n"
	for i := range 131 {
		src += fmt.Sprintf("  p%d: {modbus: {url: %q, timeout: 5s, holding: %[1]d}}\n", i, plc.URL)
	}
	r := run(t, openStore(t), src)
	r.await("p129", "0 good")
	if got := r.show("p130"); !strings.Contains(got, "refuses holding 130: illegal data address") {
		t.Errorf("a missing register: %s", got)
	}
	if got := plc.Requests()[:2]; !slices.Equal(got, []string{"holding 0+125", "holding 125+6"}) {
		t.Errorf("asked for %q", got)
	}
}

func TestModbusServerStopsAndReturns(t *testing.T) {
	t.Parallel()
	plc, s := testbed.StartModbus(t, []uint16{7}), openStore(t)
	src := fmt.Sprintf(`
points: {p: {modbus: {url: %q, timeout: 5s, holding: 0}, every: 20ms}}
topics: {a: {topic: a, text: "{{ points.p.value }} {{ points.p.quality }} {{ points.p.error != nil }}", on: points.p.changed}}`, plc.URL)
	r, broker := run(t, s, src), newScript()
	r.await("p", "7 good")
	r.Connect("main", broker, true, topic.Peer{})
	broker.take(t, "a=7 good false")
	testbed.Eventually(t, "the answer to be taken", r.Idle)
	plc.Stop()
	broker.take(t, "a=7 bad true")
	testbed.Eventually(t, "the reason", func() bool { return strings.Contains(r.show("p"), "refused") })
	r.Connect("main", broker, false, topic.Peer{})
	plc.Set(0, 8)
	plc.Start()
	r.await("p", "8 good")
	r.stop()
	if got := open(t, s, src).show("p"); !strings.HasPrefix(got, "8 stale") {
		t.Errorf("after a restart: %s", got)
	}
}

func TestHTTPPoints(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/meter":
			requests.Add(1)
			fmt.Fprintf(w, `{"volts":230,"key":%q}`, req.Header.Get("X-Key"))
		case "/latin1":
			fmt.Fprint(w, "21 \xb0C")
		case "/large":
			fmt.Fprint(w, strings.Repeat(" ", 2<<20))
		case "/moved":
			http.Redirect(w, req, "https://"+req.Host+"/meter", http.StatusFound)
		default:
			http.NotFound(w, req)
		}
	}))
	defer server.Close()
	r := run(t, openStore(t), strings.ReplaceAll(`
points:
  volts: {http: {url: URL/meter, headers: {X-Key: k}, value: value.volts}}
  key:   {http: {url: URL/meter, headers: {X-Key: k}, value: value.key}}
  amps:  {http: {url: URL/meter, headers: {X-Key: k}, value: value.amps}}
  lost:  {http: {url: "URL/lost?t=hunter2"}}
  unit:  {http: {url: URL/latin1, decode: string, charset: latin1, value: "text[3:]"}}
  large: {http: {url: URL/large}}
  moved: {http: {url: URL/moved}}`, "URL", strings.Replace(server.URL, "//", "//me:hunter2@", 1)))
	r.await("volts", "230 good")
	r.await("key", `"k" good`)
	r.await("unit", `"°C" good`)
	r.await("amps", "null bad "+server.URL+": the answer has no value")
	r.await("lost", "null bad "+server.URL+": the server answers 404")
	r.await("large", "null bad "+server.URL+": the answer is larger")
	r.await("moved", "null bad "+server.URL+": redirected to https://")
	if n := requests.Load(); n != 1 {
		t.Errorf("three points of one answer took %d requests", n)
	}
}

func TestHTTPSPointTrustsOnlyItsAuthority(t *testing.T) {
	t.Parallel()
	certificates := testbed.NewCertificates(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, 1) }))
	server.TLS, server.Config.ErrorLog = certificates.Server, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	r := run(t, openStore(t), fmt.Sprintf("points: {a: {http: {url: %q, tls: {ca: %q}}}, b: {http: {url: %[1]q}}}", server.URL, certificates.CA))
	r.await("a", "1 good")
	r.await("b", "null bad "+server.URL+": its certificate is from an unknown authority")
}

func TestOverrunIsCountedAndNeverPilesUp(t *testing.T) {
	t.Parallel()
	asked, answer := make(chan struct{}, 100), make(chan int)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		asked <- struct{}{}
		select {
		case n := <-answer:
			fmt.Fprint(w, n)
		case <-req.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	r, broker := run(t, openStore(t), fmt.Sprintf(`
points: {p: {http: {url: %q, timeout: 1m}}}
topics: {a: {topic: a, payload: points.p.value, on_connect: false}}
pipelines: {scan: {on: devices.button.online, run: [points.p.read, topics.a.publish]}}`, server.URL)), newScript()
	answer <- 0
	<-asked
	r.Connect("main", broker, true, topic.Peer{})
	for range 6 {
		r.Emit(must(event.Parse("devices.button.online"))(t), &event.State{State: true})
	}
	answer <- 1
	broker.take(t, "a=1")
	answer <- 2
	broker.take(t, "a=2")
	if s := r.Status().Pipelines["scan"]; s.Runs != 2 || s.Overruns != 5 || !s.State || len(asked) != 2 {
		t.Errorf("%+v after %d requests", s, len(asked))
	}
}
