//go:build linux

package campaign_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sluice/internal/testing/testbed"
)

// element is a connection, trigger or service of a config that keeps being edited.
type element struct {
	section, name, was string
	// forms are the ways in which it is written, with <ROLE> for another element's name.
	// None changes which numbers reach which output.
	forms   []string
	form    int
	removed bool
}

// editedConfig has its elements by role, which is also each one's first name.
type editedConfig struct {
	random   *rand.Rand
	elements map[string]*element
	roles    []string
	renames  int
}

func fileForms(folder string) []string {
	var forms []string
	for _, keys := range []string{
		"path: DIR/a.txt", `path: DIR/a.txt, format: raw, delimiter: " \n"`, "path: DIR/b.csv, format: csv",
		`path: "DIR/{{ value.n % 3 }}.txt"`, `path: "DIR/{{ value.n % 2 }}.txt", format: raw, delimiter: "!\n"`,
	} {
		forms = append(forms, "file: {"+strings.ReplaceAll(keys, "DIR", folder)+"}")
	}
	return forms
}

func newEditedConfig(random *rand.Rand) *editedConfig {
	c := &editedConfig{random: random, elements: map[string]*element{}}
	add := func(section, role string, forms ...string) {
		c.elements[role], c.roles = &element{section: section, name: role, forms: forms}, append(c.roles, role)
	}
	trigger := func(role, keys string) {
		add("triggers", role, "topic: in, decode: json, "+keys, "topic: in, decode: json, where: value.n > 0, "+keys)
	}
	add("connections", "plant", `url: "mqtt://${PLANT}"`, `url: "mqtt://${PLANT}", keepalive: 20s`)
	add("connections", "cloud", `url: "mqtt://${CLOUD}"`, `url: "mqtt://${CLOUD}", keepalive: 20s`)
	trigger("exact", "connection: <plant>, qos: 2, map: {n: value.n}, service: [<archive>, <lite>, <bridge>]")
	trigger("windows", "connection: <plant>, qos: 2, buffer: {size: 7, wait: 1s, of: value.n}, service: <lists>")
	trigger("passing", "connection: <plant>, qos: 2, map: {n: value.n}, service: <spare>")
	trigger("embedded", "connection: local, map: {n: value.n}, service: <inside>")
	add("services", "archive", fileForms("archive")...)
	add("services", "spare", fileForms("spare")...)
	add("services", "lists", "file: {path: lists/a.txt}", "file: {path: lists/b.txt}")
	add("services", "inside", "file: {path: inside/a.txt}", "file: {path: inside/b.txt}")
	add("services", "lite", `sql: {url: "sqlite:a.db", table: readings}`, `sql: {url: "sqlite:b.db", table: readings}`,
		"file: {path: lite/a.txt}")
	add("services", "bridge", "mqtt: {connection: <cloud>, topic: out, qos: 2}",
		"mqtt: {connection: <cloud>, topic: out, qos: 2, expiry: 1h}")
	return c
}

func (c *editedConfig) String() string {
	var names []string
	for role, e := range c.elements {
		names = append(names, "<"+role+">", e.name)
	}
	text := "broker: {listen: [\"mqtt://127.0.0.1:0\"]}\n"
	for _, section := range []string{"connections", "triggers", "services"} {
		text += section + ":\n"
		for _, role := range c.roles {
			if e := c.elements[role]; e.section == section && !e.removed {
				text += fmt.Sprintf("  %s: {%s%s}\n", e.name, e.was, strings.NewReplacer(names...).Replace(e.forms[e.form]))
			}
		}
	}
	return text
}

// edit changes a few elements, and says how.
func (c *editedConfig) edit() (done []string) {
	for _, e := range c.elements {
		e.was = ""
	}
	passing, spare, windows := c.elements["passing"], c.elements["spare"], c.elements["windows"]
	// An element is edited only once at a time, and not as it goes or comes back.
	busy := map[*element]bool{passing: passing.removed, spare: spare.removed, windows: windows.removed}
	switch c.random.IntN(6) {
	case 0, 1:
		passing.removed, spare.removed, windows.removed = false, false, false
	case 2:
		passing.removed, spare.removed, busy[passing], busy[spare] = true, true, true, true
		done = append(done, "remove a trigger with its service")
	case 3:
		windows.removed, busy[windows] = true, true
		done = append(done, "remove a trigger with a buffer")
	}
	for _, role := range c.roles {
		e, other := c.elements[role], c.elements[pick(c.random, c.roles...)]
		if busy[e] {
			continue
		}
		busy[e] = true
		switch c.random.IntN(6) {
		case 0, 1:
			e.form, done = c.random.IntN(len(e.forms)), append(done, "edit")
		case 2:
			c.rename(role)
			done = append(done, "rename")
		case 3:
			e.was, e.form = "was: "+e.name+", ", c.random.IntN(len(e.forms))
			c.rename(role)
			done = append(done, "rename with was, and edit")
		case 4:
			if !busy[other] && other.section == e.section {
				e.was, other.was = "was: "+e.name+", ", "was: "+other.name+", "
				e.name, other.name, busy[other] = other.name, e.name, true
				done = append(done, "swap names")
			}
		}
	}
	return done
}

// rename gives an element a new name, or else its first one back.
func (c *editedConfig) rename(role string) {
	e := c.elements[role]
	c.renames++
	name := fmt.Sprint(role, c.renames)
	if c.random.IntN(2) == 0 && !strings.Contains(c.String(), "was: "+role+",") &&
		!slices.ContainsFunc(c.roles, func(other string) bool { return c.elements[other].name == role }) {
		name = role
	}
	e.name = name
}

// TestCampaignOfEdits renames, removes and edits elements between each of -kills kills
// and the restart. Every message must be in each output exactly once, wherever that went.
func TestCampaignOfEdits(t *testing.T) {
	heavy(t)
	random := seeded(t)
	plant, cloud := testbed.StartMosquitto(t), testbed.StartMosquitto(t)
	s := &site{t: t, sluice: testbed.NewSluice(t, ""), cloud: subscribe(t, cloud.URL), umpire: startUmpire(t, plant.Addr)}
	s.outside, s.inside = startFeeder(t, 2, 400), startFeeder(t, 1, 400)
	s.outside.url.Store(&plant.URL)
	s.sluice.Env = []string{"PLANT=" + s.umpire.address, "CLOUD=" + cloud.Addr}
	config, done := newEditedConfig(random), map[string]int{}
	start := func() {
		s.sluice.Configure(config.String())
		s.sluice.Start()
	}
	start()
	for kill := 0; kill < *kills; kill++ {
		// Only a config that has been taken is edited again, or its `was` would be lost.
		s.waitReady()
		s.outside.limit.Store(math.MaxInt32)
		s.inside.limit.Store(math.MaxInt32)
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		s.kill()
		for _, edit := range config.edit() {
			done[edit]++
		}
		start()
		if random.IntN(3) == 0 {
			time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
			s.kill()
			kill++
			done["kill while the edit is applied"]++
			start()
		}
	}
	s.waitReady()
	s.outside.pause()
	s.inside.pause()
	s.sluice.Stop()
	for _, e := range config.elements {
		e.removed = false
	}
	start()
	s.waitReady()
	s.verifyEdited(config)
	t.Logf("%d messages; %v", s.outside.acknowledged.Load(), done)
}

func (s *site) verifyEdited(config *editedConfig) {
	t, sent := s.t, s.outside.acknowledged.Load()
	idle := func(replaying bool) bool {
		var left uint64
		status := s.status()
		for _, role := range []string{"exact", "windows", "passing", "embedded"} {
			trigger := status.Triggers[config.elements[role].name]
			if left += trigger.Backlog + trigger.Buffered; role != "embedded" && trigger.Received < uint64(sent) {
				left++
			}
			for _, d := range trigger.Services {
				left += d.Pending
			}
			if replaying && trigger.Dead > 0 {
				left++
			}
		}
		return left == 0
	}
	s.await("the work to be done", func() bool { return idle(false) })
	// These are calls whose service had gone, or that lack what an edited path is filled with.
	t.Log(s.sluice.Command("dead", "replay", "--all"))
	s.await("the replayed calls", func() bool { return idle(true) })
	s.await("the second broker to pass everything on", func() bool { return int64(len(s.cloud.all())) >= sent })
	if triggers := s.status().Triggers; len(triggers) != 4 {
		t.Errorf("the triggers are %+v", triggers)
	}
	s.sluice.Stop()

	lite := s.numbersIn("lite")
	for _, name := range []string{"a.db", "b.db"} {
		if strings.Contains(read(t, s.path(name)), "readings") {
			lite = append(lite, numbers(table(t, "sqlite", s.path(name), "SELECT n, '' FROM readings"))...)
		}
	}
	for where, got := range map[string][]int64{
		"the files": s.numbersIn("archive"), "the files of the trigger that came and went": s.numbersIn("spare"),
		"the buffers' files": s.numbersIn("lists"), "SQLite, or the file in its place,": lite,
		"the second broker": numbers(s.cloud.all()),
	} {
		slices.Sort(got)
		s.once(where, got, sent, func(int64) bool { return true })
	}
	embedded := firsts(s.numbersIn("inside"))
	slices.Sort(embedded)
	if n := s.inside.acknowledged.Load(); int64(len(embedded)) < n || !slices.Equal(embedded, upTo(int64(len(embedded)))) {
		t.Errorf("the embedded broker acknowledged %d messages; its trigger passed on %d", n, len(embedded))
	}
}

// numbersIn gives every number in the files of a folder.
func (s *site) numbersIn(folder string) (all []int64) {
	paths, err := filepath.Glob(s.path(folder + "/*"))
	must(s.t, err)
	for _, path := range paths {
		for _, digits := range regexp.MustCompile(`\d+`).FindAllString(read(s.t, path), -1) {
			n, err := strconv.ParseInt(digits, 10, 64)
			must(s.t, err)
			all = append(all, n)
		}
	}
	return all
}
