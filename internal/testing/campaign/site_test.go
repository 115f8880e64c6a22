//go:build linux

package campaign_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
)

// siteConfig has a trigger for each promise. EDIT stands where a change makes a
// reload replace the element, and leaves its results as they were.
const siteConfig = `
broker: {listen: ["mqtt://127.0.0.1:0"]}
connections:
  plant: {url: "mqtt://${PLANT}", version: "${VERSION}", keepalive: "${KEEPALIVE}", session_expiry: 1EDITd}
  cloud: {url: "mqtt://${CLOUD}", version: "${VERSION}", keepalive: "${KEEPALIVE}", session_expiry: 1EDITd}
triggers:
  exact:
    {connection: plant, topic: in, qos: 2, decode: json, where: value.n > -1EDIT, map: {n: value.n, id: id},
     service: [archive, lite, postgres, mariadb, bridge, hook]}
  at_least:
    {connection: plant, topic: in, qos: 1, decode: json, where: value.n > -1EDIT, map: {n: value.n}, service: at_least}
  embedded:
    {connection: local, topic: in, qos: 1, decode: json, where: value.n > -1EDIT, map: {n: value.n}, service: embedded}
  windows:
    {connection: plant, topic: in, qos: 2, decode: json, where: value.temp > 0, buffer: {size: 1EDIT, of: value.n}, service: windows}
services:
  archive: {file: {path: exact.jsonl}, timeout: 3EDITs}
  at_least: {file: {path: at_least.jsonl}}
  embedded: {file: {path: embedded.jsonl}}
  windows: {file: {path: windows.jsonl}, timeout: 3EDITs}
  lite: {sql: {url: "sqlite:readings.db", table: readings}, timeout: 3EDITs, retry: {max_delay: 1s}}
  postgres: {sql: {url: "${POSTGRES}", table: readings}, timeout: 3EDITs, retry: {max_delay: 1s}}
  mariadb: {sql: {url: "${MARIADB}", table: readings}, timeout: 3EDITs, retry: {max_delay: 1s}}
  bridge: {mqtt: {connection: cloud, topic: out, qos: 2}, timeout: 3EDITs, retry: {max_delay: 1s}}
  hook: {http: {url: "${HOOK}", batch: 200}, timeout: 3EDITs, retry: {max_delay: 1s}}
`

func onPlant() []string { return []string{"exact", "at_least", "windows"} }

// site is Sluice among real servers, with numbered messages flowing in.
type site struct {
	t      *testing.T
	sluice *testbed.Sluice

	plant    *testbed.Mosquitto
	postgres *testbed.Postgres
	mariadb  *testbed.MariaDB
	hook     *endpoint
	cloud    *receiver
	// links lead to the two brokers and the two databases, if the site has any.
	links  []*link
	umpire *umpire
	// outside feeds plant, and inside the embedded broker.
	outside, inside *feeder

	// gaps hold the messages that plant may have lost, with its sessions.
	gaps []span
}

// span is the messages above after, up to and with last.
type span struct{ after, last int64 }

type siteOptions struct {
	version   string
	perSecond int
	links     bool
}

// newSite starts everything, and returns when Sluice is ready. Nothing is
// published until a feeder's limit is raised.
func newSite(t *testing.T, o siteOptions) *site {
	t.Helper()
	cloud := testbed.StartMosquitto(t)
	s := &site{t: t, plant: testbed.StartMosquitto(t), postgres: testbed.StartPostgres(t), hook: startEndpoint(t, "127.0.0.1:0"), cloud: subscribe(t, cloud.URL)}
	s.postgres.Query(t, "CREATE TABLE readings (arrival bigserial, n bigint, id text)")
	postgres := fmt.Sprintf("127.0.0.1:%d", s.postgres.Port)
	s.mariadb = testbed.StartMariaDB(t) // Sluice creates the table there.
	mariadb := fmt.Sprintf("127.0.0.1:%d", s.mariadb.Port)
	addresses, keepalive := []string{s.plant.Addr, cloud.Addr, postgres, mariadb}, "30s"
	if o.links {
		s.umpire = startUmpire(t, s.plant.Addr)
		addresses[0], keepalive = s.umpire.address, "2s"
		for i, address := range addresses {
			s.links = append(s.links, startLink(t, address))
			addresses[i] = s.links[i].proxy.Listen
		}
	}
	s.outside, s.inside = startFeeder(t, 2, o.perSecond), startFeeder(t, 1, o.perSecond)
	s.outside.url.Store(&s.plant.URL)
	s.sluice = testbed.NewSluice(t, "")
	s.sluice.Env = []string{
		"PLANT=" + addresses[0], "CLOUD=" + addresses[1], "POSTGRES=" + strings.Replace(s.postgres.URL, postgres, addresses[2], 1),
		"MARIADB=" + strings.Replace(s.mariadb.URL, mariadb, addresses[3], 1),
		"HOOK=" + s.hook.url, "VERSION=" + o.version, "KEEPALIVE=" + keepalive,
	}
	s.configure(func() int { return 0 })
	s.sluice.Start()
	s.waitReady()
	return s
}

// inMariaDB gives the rows in the order in which they were written.
func (s *site) inMariaDB() []row {
	source := fmt.Sprintf("sluice:%s@tcp(127.0.0.1:%d)/plant", testbed.MariaDBPassword, s.mariadb.Port)
	return table(s.t, "mysql", source, "SELECT CAST(n AS SIGNED), id FROM readings ORDER BY sluice_row")
}

// configure writes the config, with a digit for each EDIT.
func (s *site) configure(digit func() int) {
	config := fmt.Sprintf("commit_every: %v%s", *every, siteConfig)
	if *soak > 0 {
		config += "\nhistory: {disk: 1MiB}\n" // The default would still be filling when the soak ends.
	}
	for strings.Contains(config, "EDIT") {
		config = strings.Replace(config, "EDIT", fmt.Sprint(digit()), 1)
	}
	s.sluice.Configure(config)
}

func (s *site) waitReady() {
	s.t.Helper()
	s.await("sluice to be ready", s.sluice.Ready)
	url := s.status().Connections["local"].URL
	s.inside.url.Store(&url)
}

// await is testbed.Eventually, with the status shown if it fails.
func (s *site) await(what string, done func() bool) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() && s.sluice.Running() {
			_, status := s.sluice.Get("/api/v1/status")
			s.t.Logf("status: %s", status)
		}
	}()
	testbed.Eventually(s.t, what, done)
}

func (s *site) kill() {
	s.t.Helper()
	if !s.sluice.Running() {
		s.t.Fatal("sluice has ended by itself")
	}
	s.inside.url.Store(nil)
	s.sluice.Kill()
}

func (s *site) status() engine.Status {
	s.t.Helper()
	return status(s.sluice)
}

func status(s *testbed.Sluice) (status engine.Status) {
	s.Status(&status)
	return status
}

func (s *site) path(name string) string { return filepath.Join(s.sluice.Dir, name) }

// catchUp waits until each trigger on plant has the messages published so far,
// and gives their number. It needs more to follow, which close the last buffer.
func (s *site) catchUp() int64 {
	s.t.Helper()
	n := s.outside.acknowledged.Load()
	s.await("the triggers to catch up", func() bool {
		window := lastLine[[]int64](s.path("windows.jsonl"))
		return s.filed() >= n && len(window) > 0 && window[0] > n
	})
	return n
}

// filed is the last message that both the QoS 1 and the QoS 2 file have.
func (s *site) filed() int64 {
	return min(lastLine[row](s.path("exact.jsonl")).N, lastLine[row](s.path("at_least.jsonl")).N)
}
