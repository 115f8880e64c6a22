//go:build linux

package campaign_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"sluice/internal/engine"
)

// fault is something that goes wrong for a while. It begins with Sluice ready.
type fault struct {
	name  string
	begin func(*campaign) (end func())
}

func faults() []fault {
	return []fault{
		{"SIGSTOP", (*campaign).freeze},
		{"reload", (*campaign).reload},
		{"bad reload", (*campaign).badReload},
		{"disabled or suspended trigger", (*campaign).holdTrigger},
		{"backup", (*campaign).backup},
		{"broker restart", (*campaign).restartBroker},
		{"broker restart without sessions", (*campaign).loseSessions},
		{"PostgreSQL crash", (*campaign).crashPostgres},
		{"MariaDB crash", (*campaign).crashMariaDB},
		{"HTTP outage", (*campaign).endpointDown},
		{"cut link", (*campaign).cutLink},
		{"slow link", (*campaign).slowLink},
		{"half-open link", (*campaign).silenceLink},
		{"torn write", (*campaign).refuseWrites},
		{"full disk", (*campaign).fillDisk},
		{"failing fsync", (*campaign).failSyncs},
	}
}

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

// ifAlive gives an end that has nothing to do if Sluice was killed meanwhile.
func (c *campaign) ifAlive(end func()) func() {
	pid := c.sluice.PID()
	return func() {
		if c.sluice.PID() == pid {
			end()
		}
	}
}

func (c *campaign) freeze() func() {
	c.sluice.Signal(syscall.SIGSTOP)
	c.outlastKeepalive()
	return c.ifAlive(func() { c.sluice.Signal(syscall.SIGCONT) })
}

// outlastKeepalive now and then waits until both ends give a silent link up.
func (c *campaign) outlastKeepalive() {
	if c.long && c.random.IntN(3) == 0 {
		time.Sleep(5 * time.Second)
	}
}

func (c *campaign) reload() func() {
	c.configure(func() int { return c.random.IntN(2) })
	c.sluice.Signal(syscall.SIGHUP)
	return func() {}
}

func (c *campaign) badReload() func() {
	c.sluice.Configure("trigers: {}")
	if _, complaint, code := c.sluice.Try("reload"); code != 1 || !strings.Contains(complaint, "trigers") {
		c.t.Fatalf("a bad reload gave exit %d and %q", code, complaint)
	}
	c.configure(func() int { return 0 })
	return func() { c.sluice.URL(); c.sluice.Command("reload") }
}

func (c *campaign) holdTrigger() func() {
	name, verbs := pick(c.random, onPlant()...), pick(c.random, []string{"disable", "enable"}, []string{"suspend", "resume"})
	c.sluice.Command("trigger", verbs[0], name)
	return func() { c.sluice.URL(); c.sluice.Command("trigger", verbs[1], name) }
}

func (c *campaign) backup() func() {
	c.sluice.Command("backup", "copy.db")
	return func() { must(c.t, os.Remove(c.path("copy.db"))) }
}

func (c *campaign) restartBroker() func() {
	resume := c.outside.pause()
	c.plant.Stop()
	return func() {
		c.plant.Start()
		resume()
	}
}

// loseSessions has the broker crash with messages under way. Those that Sluice
// has not acknowledged may be lost; it must say so, and double none.
func (c *campaign) loseSessions() func() {
	safe, before, pid := c.catchUp(), c.status().Triggers, c.sluice.PID()
	c.sluice.Signal(syscall.SIGSTOP)
	c.sleep(100 * time.Millisecond)
	resume := c.outside.pause()
	c.plant.RestartEmpty()
	c.sluice.Signal(syscall.SIGCONT)
	gap := span{safe, c.outside.acknowledged.Load()}
	each := func(moved func(before, now engine.TriggerStatus) bool) func() bool {
		return func() bool {
			now := c.status().Triggers
			return !slices.ContainsFunc(onPlant(), func(name string) bool { return !moved(before[name], now[name]) })
		}
	}
	return func() {
		if c.sluice.PID() == pid {
			c.await("each trigger to count the lost session", each(func(before, now engine.TriggerStatus) bool {
				return now.SessionsLost > before.SessionsLost
			}))
		}
		c.waitReady()
		before = c.status().Triggers
		resume()
		// One CONNACK alone tells of the loss, and a kill may have taken it. Before
		// MQTT 5, Sluice then subscribes again only after a lull.
		if c.sluice.PID() != pid && *version != "5" {
			c.await("messages to arrive again", each(func(before, now engine.TriggerStatus) bool { return now.Received > before.Received }))
			gap.last = c.outside.acknowledged.Load()
		}
		c.gaps = append(c.gaps, gap)
	}
}

func (c *campaign) crashPostgres() func() {
	c.postgres.Kill()
	return c.postgres.Start
}

func (c *campaign) crashMariaDB() func() {
	c.mariadb.Kill()
	return c.mariadb.Start
}

func (c *campaign) endpointDown() func() {
	c.hook.down.Store(true)
	return func() { c.hook.down.Store(false) }
}

// spoil applies a toxic to every link, each in a direction of its own.
func (c *campaign) spoil(kind, attributes string) func() {
	var mends []func()
	for _, l := range c.links {
		mends = append(mends, l.spoil(pick(c.random, "upstream", "downstream"), kind, attributes))
	}
	return func() {
		for _, mend := range mends {
			mend()
		}
	}
}

// cutLink ends each connection after some bytes, as a rule within a packet.
func (c *campaign) cutLink() func() {
	return c.spoil("limit_data", fmt.Sprintf(`"bytes": %d`, 1+c.random.IntN(600)))
}

func (c *campaign) slowLink() func() {
	if c.random.IntN(2) == 0 {
		return c.spoil("latency", `"latency": 60, "jitter": 50`)
	}
	return c.spoil("slicer", `"average_size": 40, "size_variation": 30, "delay": 200`)
}

// silenceLink drops all that goes one way, and tells neither end.
func (c *campaign) silenceLink() func() {
	defer c.outlastKeepalive()
	return c.spoil("timeout", `"timeout": 0`)
}
