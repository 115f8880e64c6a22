//go:build linux

package campaign_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

func TestAnOpenBufferSurvivesAKill(t *testing.T) {
	t.Parallel()
	m := testbed.StartMosquitto(t)
	s := testbed.StartSluice(t, fmt.Sprintf(`
connections: {plant: {url: %q}}
triggers:
  five: {topic: in, qos: 2, decode: integer, buffer: {size: 5}, map: {count: count, all: value}, service: archive}
services: {archive: {file: {path: out.jsonl}}}`, m.URL))
	for _, n := range []string{"1", "2", "3"} {
		m.Pub("-t", "in", "-q", "2", "-m", n)
	}
	testbed.Eventually(t, "three to be buffered", func() bool { return status(s).Triggers["five"].Buffered == 3 })
	s.Kill()
	s.Start()
	s.WaitReady()
	for _, n := range []string{"4", "5"} {
		m.Pub("-t", "in", "-q", "2", "-m", n)
	}
	testbed.Eventually(t, "the call", func() bool { return status(s).Services["archive"].Delivered > 0 })
	s.Stop()
	if got := read(t, filepath.Join(s.Dir, "out.jsonl")); got != `{"count":5,"all":[1,2,3,4,5]}`+"\n" {
		t.Errorf("the file has %q", got)
	}
}

func TestCallsWaitOutAnOutageAndAKill(t *testing.T) {
	t.Parallel()
	m, address := testbed.StartMosquitto(t), fmt.Sprintf("127.0.0.1:%d", testbed.FreePort(t))
	s := testbed.StartSluice(t, fmt.Sprintf(`
connections: {plant: {url: %q}}
triggers:
  both: {topic: in, qos: 2, decode: json, map: {n: value.n, id: id}, service: [hook, archive]}
services:
  hook: {http: {url: "http://%s", batch: 7}, retry: {max_delay: 200ms}}
  archive: {file: {path: out.jsonl}}`, m.URL, address))
	f, archive := startFeeder(t, 2, 20_000), filepath.Join(s.Dir, "out.jsonl")
	f.url.Store(&m.URL)
	pile := func(n int64) {
		f.feed(t, n)
		testbed.Eventually(t, "the file to go on while the endpoint is down", func() bool {
			hook := status(s).Services["hook"]
			return lastLine[row](archive).N == n && hook.Pending == uint64(n) && !hook.State && strings.Contains(hook.Error, "refused")
		})
	}
	pile(200)
	s.Kill()
	s.Start()
	pile(300)

	hook := startEndpoint(t, address)
	testbed.Eventually(t, "the calls", func() bool { return status(s).Services["hook"].Delivered == 300 })
	filed := lines[row](t, archive)
	if !slices.Equal(numbers(filed), upTo(300)) || !slices.Equal(hook.all(), filed) {
		t.Errorf("the file has %v, and the endpoint %v", filed, hook.all())
	}
}

// A kill cannot show that the sync comes first, since the system keeps what was
// written. A sync that fails can.
func TestNothingIsAcknowledgedUntilItIsSynced(t *testing.T) {
	t.Parallel()
	for qos, answer := range map[string]string{"1": "Received PUBACK from edge_one", "2": "Received PUBREC from edge_one"} {
		t.Run("QoS "+qos, func(t *testing.T) {
			t.Parallel()
			m := testbed.StartMosquitto(t, "log_type all")
			s := testbed.StartSluice(t, fmt.Sprintf(`
connections: {plant: {url: %q, client_id: edge}}
triggers:
  one: {topic: in, qos: %s, decode: integer, service: archive}
services: {archive: {file: {path: out.jsonl}}}`, m.URL, qos))
			syncs := inject(t, s, "fsync,fdatasync", "error=EIO", filepath.Join(s.Data, sqlite.File+"-wal"))
			m.Pub("-t", "in", "-q", qos, "-m", "1")
			testbed.Eventually(t, "the status to name the disk, after several tries", func() bool {
				return strings.Contains(status(s).Triggers["one"].Error, "is failing") && syncs.failures() > 2
			})
			if strings.Contains(m.Log(), answer) {
				t.Fatal("the message was acknowledged, though no sync has worked")
			}
			syncs.end()
			testbed.Eventually(t, "the acknowledgement and the call", func() bool {
				return strings.Contains(m.Log(), answer) && status(s).Services["archive"].Delivered > 0
			})
			s.Stop()
			if got := read(t, filepath.Join(s.Dir, "out.jsonl")); got != "1\n" {
				t.Errorf("the file has %q", got)
			}
		})
	}
}
