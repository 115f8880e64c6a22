package opcua_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/internal/plant/source"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// site is a server with low operation limits, and a data directory whose certificate it comes to trust.
type site struct {
	*plc
	data string
}

func (s site) open(t *testing.T, address, more string) client {
	t.Helper()
	return open(t, s.data, "url: %q, trust: %q, username: sluice, password: open-sesame, sample: 50ms, %s", address, s.certificate, more)
}

// The server takes seconds to start, so the tests share one, each with nodes of its own.
func TestAgainstNodeOPCUA(t *testing.T) {
	t.Parallel()
	s := site{startPLC(t, map[string]any{}), t.TempDir()}
	if !t.Run("trust is settled on both sides", s.testTrust) {
		return
	}
	t.Run("values are read and written in their own types", s.testTypes)
	var together sync.WaitGroup // These mostly wait, so more run at once than t.Parallel allows.
	for name, test := range map[string]func(*testing.T){
		"every way to sign in":                  s.testSignIn,
		"status is quality":                     s.testQuality,
		"a bad node spoils no other":            s.testBadNodes,
		"the server's limits are kept":          s.testLimits,
		"a dead link loses no change":           s.testDeadLink,
		"a reload loses no change":              s.testReload,
		"a write with no answer is not retried": s.testUnknownOutcome,
		"browse prints a config that runs":      s.testBrowse,
		"the example":                           s.testExample,
	} {
		together.Go(func() { t.Run(name, test) })
	}
	together.Wait()
	t.Run("a restart changes the namespace indexes", s.testRestart)
}

func (s site) testTrust(t *testing.T) {
	refusal := read(t, open(t, s.data, "url: %q", s.address), "Force")
	expect(t, "with no trust, Force", refusal, "down: the server's certificate is unknown")
	advice := regexp.MustCompile(`trust: "sha256:[0-9a-f]{64}"`).FindString(refusal)

	other := open(t, s.data, "url: %q, trust: 'sha256:%064d'", s.address, 0)
	expect(t, "with another fingerprint, Force", read(t, other, "Force"), "down: is not the one that trust names")
	other = open(t, s.data, "url: %q, trust: %q", s.address, testbed.NewCertificates(t).CA)
	expect(t, "with another authority, Force", read(t, other, "Force"), "down: is not the one that trust names")

	w := watch(t, open(t, s.data, "url: %q, %s", s.address, advice), "Force")
	own := filepath.Join(s.data, "opcua", "sluice.der")
	w.await(t, "Force", "down: the server does not trust Sluice yet; add "+own)
	s.do(t, "trust", own)
	w.await(t, "Force", "12.5")
}

func (s site) testSignIn(t *testing.T) {
	user := filepath.Join(s.data, "opcua", "private.pem")
	asUser := fmt.Sprintf("trust: %q, user_cert: %q, user_key: %q", s.certificate, user, user)
	expect(t, "for an unknown user, Force", read(t, open(t, s.data, "url: %q, %s", s.address, asUser), "Force"), "down: refuses")
	s.do(t, "trust", filepath.Join(s.data, "opcua", "sluice.der"), true)

	trust := fmt.Sprintf("trust: %q, ", s.certificate)
	for keys, want := range map[string]string{
		asUser:           "12.5",
		"security: none": "12.5",
		"security: none, username: sluice, password: open-sesame":         "12.5",
		trust + "security: sign, username: sluice, password: open-sesame": "12.5",
		trust + "policy: Basic256Sha256":                                  "12.5",
		trust + "policy: Aes128_Sha256_RsaOaep":                           "12.5",
		trust + "policy: Basic128Rsa15":                                   "down: `security: encrypt, policy: Basic256Sha256` or `security: none`",
		trust + "username: sluice, password: wrong":                       "down: check username and password",
	} {
		expect(t, "with "+keys+", Force", read(t, open(t, s.data, "url: %q, %s", s.address, keys), "Force"), want)
	}
	own := open(t, t.TempDir(), "url: %q, %s cert: %q, key: %q", s.address, trust, user, user)
	expect(t, "with cert and key, Force", read(t, own, "Force"), "12.5")
}

func write(t *testing.T, c client, name, json string) error {
	t.Helper()
	v, err := value.ParseJSON([]byte(json))
	must(t, err)
	return c.Write(t.Context(), addresses(t, name)[0], v)
}

func (s site) testTypes(t *testing.T) {
	c := s.open(t, s.address, "")
	for _, row := range []struct {
		node, before, written string
		refused               []string
	}{
		{"Setpoint", "23.4", "70.1", []string{"1e39", `"21,5"`, "[1]", "true"}},
		{"Running", "true", "false", []string{"1", `"false"`}},
		{"Small", "-3", "-32768", []string{"32768", "1.5"}},
		{"Huge", "18446744073709551615", "9007199254740993", []string{"-1", "1e19"}},
		{"Started", `"2026-02-11T08:00:00Z"`, `"2027-01-01T00:00:00Z"`, []string{`"soon"`}},
		{"Label", `"idle"`, `"Größe"`, []string{"5"}},
		{"Curve", "[1.5,2.5]", "[1,2.25,3]", []string{"1", `[1,"a"]`, "[[1]]"}},
		{"Flags", "[1,2]", "[255,0]", []string{"[256]"}},
		{"Grid", "[[1,2],[3,4]]", "[[5,6],[7,8]]", []string{"[1,2]", "[[1],[2,3]]", "[[1],2]"}},
		{"Dwell", "5", "0.5", nil},
		{"Loose", "5", "6", []string{"70000"}},
		{"Mode", "0", "1", []string{`"on"`}},
		{"Frame", `"AQI="`, "", []string{"1"}},
		{"Force", "12.5", "", []string{"1"}},
		{"Limits", "bad: a structure", "", []string{"1"}},
		{"Nothing", "bad: no such node", "", []string{"1"}},
		{"Press", "bad: not a variable", "", []string{"1"}},
		{"nsu=urn:other;i=1", "bad: no namespace urn:other", "", []string{"1"}},
	} {
		for _, refused := range row.refused {
			err := write(t, c, row.node, refused)
			if !errors.Is(err, source.ErrRefused) {
				t.Errorf("writing %s to %s gives %v, want a refusal", refused, row.node, err)
			}
		}
		expect(t, row.node, read(t, c, row.node), row.before)
		if row.written != "" {
			must(t, write(t, c, row.node, row.written))
			expect(t, row.node+" after the write", read(t, c, row.node), row.written)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	err := c.Write(ended, addresses(t, "Small")[0], value.Int(1))
	if !errors.Is(err, source.ErrNotSent) || s.do(t, "get", "Small") != "-32768" {
		t.Errorf("a write that was too late gives %v, want it not sent", err)
	}
}

func (s site) testQuality(t *testing.T) {
	s.do(t, "add", "Level", 1)
	w := watch(t, s.open(t, s.address, ""), "Level")
	w.await(t, "Level", "1")
	at := time.Date(2026, 3, 1, 6, 0, 0, 123e6, time.UTC)
	s.do(t, "set", "Level", 2, "UncertainSensorNotAccurate", at)
	if _, got := w.await(t, "Level", "2 stale: UncertainSensorNotAccurate"); got != at.UnixNano() {
		t.Errorf("the time is %v, want the source's, %v", time.Unix(0, got), at)
	}
	s.do(t, "set", "Level", 3, "BadSensorFailure")
	w.await(t, "Level", "bad: BadSensorFailure")
	s.do(t, "set", "Level", 4, "GoodLocalOverride")
	w.await(t, "Level", "4")
}

func (s site) testBadNodes(t *testing.T) {
	s.do(t, "add", "Sound", 1)
	c := s.open(t, s.address, "")
	w := watch(t, c, "Later", "Trace", "Sound", "Limits", "nsu=urn:other;i=1")
	w.await(t, "Later", "bad: no such node")
	w.await(t, "nsu=urn:other;i=1", "bad: no namespace")
	w.await(t, "Limits", "bad: a structure")
	w.await(t, "Trace", "[0]")

	s.do(t, "fill", "Trace", 70000) // gopcua cannot decode a message that has this.
	w.await(t, "Trace", "bad: too large")
	s.do(t, "set", "Sound", 2)
	w.await(t, "Sound", "2")
	samples := make([]source.Sample, 3)
	must(t, c.Read(t.Context(), addresses(t, "Force", "Trace", "Sound"), samples))
	for i, want := range []string{"12.5", "bad: too large", "2"} {
		expect(t, "a polled node", describe(samples[i]), want)
	}

	s.do(t, "fill", "Trace", 2)
	s.do(t, "add", "Later", 7)
	w.await(t, "Trace", "[0,0]")
	w.await(t, "Later", "7")
}

// The server takes 3 subscriptions of 8 items, made 3 at a time, and reads of 5 nodes.
func (s site) testLimits(t *testing.T) {
	var tags []string
	for i := range 26 {
		tags = append(tags, fmt.Sprint("tag", i))
	}
	s.do(t, "addTags", len(tags))
	c := s.open(t, s.address, "")
	w := watch(t, c, tags...)
	samples := make([]source.Sample, len(tags))
	must(t, c.Read(t.Context(), addresses(t, tags...), samples))
	for i, tag := range tags {
		expect(t, "polled "+tag, describe(samples[i]), "0")
		if i < 24 {
			w.await(t, tag, "0")
		} else {
			w.await(t, tag, "bad: takes no more subscribed points")
		}
	}
	w.stop()
	watch(t, c, tags[2:]...).await(t, "tag25", "0")
}

// countUp sets a node to each number in turn, slowly enough for the server to sample them all.
func (s site) countUp(t *testing.T, name string, from, to int) {
	t.Helper()
	witness := watch(t, s.open(t, s.address, ""), name)
	for n := from; n <= to; n++ {
		s.do(t, "set", name, n)
		witness.await(t, name, fmt.Sprint(n))
	}
}

func (s site) testDeadLink(t *testing.T) {
	s.do(t, "add", "Strokes", 0)
	network := newLink(t, s.address)
	c := s.open(t, network.address, "timeout: 2s")
	w := watch(t, c, "Strokes", "Force")
	w.await(t, "Strokes", "0")
	network.toggle()
	s.countUp(t, "Strokes", 1, 4)
	err := write(t, c, "Strokes", "99")
	if !errors.Is(err, source.ErrNotSent) {
		t.Errorf("a write over a dead link gives %v, want it not sent", err)
	}
	w.await(t, "Force", "down: no answer within 2s")
	network.toggle()
	w.await(t, "Force", "12.5")
	if got, _ := w.await(t, "Strokes", "4"); strings.Join(slices.Compact(got), " ") != "0 1 2 3 4" {
		t.Errorf("got %v, want every change", got)
	}
	if w.stop(); w.oldest == 0 {
		t.Error("the changes that the server queued count as new")
	}
}

func (s site) testReload(t *testing.T) {
	s.do(t, "add", "Parts", 0)
	c := s.open(t, s.address, "")
	w := watch(t, c, "Running", "Parts", "Force")
	w.await(t, "Parts", "0")
	w.await(t, "Force", "12.5")
	w.stop()
	s.countUp(t, "Parts", 1, 3)
	w = watch(t, c, "Parts", "Force", "Dwell")
	w.await(t, "Force", "12.5")
	w.await(t, "Dwell", "0.5")
	if got, _ := w.await(t, "Parts", "3"); strings.Join(got, " ") != "1 2 3" {
		t.Errorf("got %v, want every change once", got)
	}
	for range 10 { // Each of these ends while its requests are on their way.
		w.stop()
		w = watch(t, c, "Parts")
		w.stop()
		w = watch(t, c, "Parts", "Force")
	}
	s.do(t, "set", "Parts", 4)
	w.await(t, "Parts", "4")
	w.await(t, "Force", "12.5")
}

func (s site) testUnknownOutcome(t *testing.T) {
	c := s.open(t, s.address, "timeout: 2s")
	var err error
	testbed.Eventually(t, "the write to be sent", func() bool {
		err = write(t, c, "Slow", "5")
		return !errors.Is(err, source.ErrNotSent)
	})
	if err == nil || errors.Is(err, source.ErrRefused) {
		t.Errorf("got %v, want an unknown outcome", err)
	}
	testbed.Eventually(t, "a new connection", func() bool { return read(t, c, "Force") == "12.5" })
	expect(t, "what the server got", s.do(t, "slowWrites"), "[5]")
}

// sluice gives the program, with the certificate that the server trusts.
func (s site) sluice(t *testing.T, config string) *testbed.Sluice {
	t.Helper()
	sluice := testbed.NewSluice(t, config)
	must(t, os.MkdirAll(filepath.Join(sluice.Data, "opcua"), 0o700))
	own, err := os.ReadFile(filepath.Join(s.data, "opcua", "private.pem"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(sluice.Data, "opcua", "private.pem"), own, 0o600))
	return sluice
}

func (s site) testBrowse(t *testing.T) {
	servers := fmt.Sprintf("servers:\n  press: {opcua: {url: %q, trust: %q}}\n", s.address, s.certificate)
	sluice := s.sluice(t, servers)
	points := sluice.Command("browse", "press")
	want := `  Press_Force: {opcua: {server: press, node: "nsu=urn:press;s=Force"}, unit: "kN"}  # Double 12.5` + "\n"
	if !strings.Contains(points, want) || strings.Contains(points, "EURange") || strings.Contains(points, "ServerStatus") {
		t.Errorf("want %sand no properties, in\n%s", want, points)
	}
	sluice.Configure(servers + points)
	sluice.Start()
	sluice.WaitReady()
	testbed.Eventually(t, "the oddly named point", func() bool {
		_, body := sluice.Get("/api/v1/points/Press_DB_1_Gr_e_X")
		return strings.Contains(string(body), `"value":"a"`)
	})
}

func (s site) testRestart(t *testing.T) {
	subscribed, polled := s.open(t, s.address, ""), s.open(t, s.address, "")
	s.do(t, "set", "Count", 41)
	w := watch(t, subscribed, "Count")
	w.await(t, "Count", "41")
	expect(t, "Count", read(t, polled, "Count"), "41")

	s.do(t, "stop")
	w.await(t, "Count", "down: refused")
	s.do(t, "start", map[string]any{"spare": 1}) // The press's old index now has another Count, which is -1.
	must(t, write(t, polled, "Count", "42"))
	expect(t, "the server's Count", s.do(t, "get", "Count"), "42")
	expect(t, "Count", read(t, polled, "Count"), "42")
	if got, _ := w.await(t, "Count", "42"); slices.Contains(got, "-1") {
		t.Errorf("got %v, with a value of another namespace", got)
	}
}
