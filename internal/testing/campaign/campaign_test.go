//go:build linux

package campaign_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// campaign is a site that things happen to. The seed fixes which and in what
// order, but not where the system's scheduler lets them land.
type campaign struct {
	*site
	random *rand.Rand
	// long allows the faults that take seconds.
	long bool
	// startUp is how long Sluice last took to become ready.
	startUp time.Duration
	kills   int
	done    map[string]int
}

func newCampaign(t *testing.T, long bool) *campaign {
	t.Helper()
	c := &campaign{random: seeded(t), long: long, startUp: 100 * time.Millisecond, done: map[string]int{}}
	c.site = newSite(t, siteOptions{version: *version, perSecond: 150, links: true})
	c.outside.limit.Store(math.MaxInt32)
	c.inside.limit.Store(math.MaxInt32)
	return c
}

// TestCampaign kills Sluice -kills times, with every other fault once for each
// killsARound of them.
func TestCampaign(t *testing.T) {
	heavy(t)
	const killsARound = 40
	c := newCampaign(t, *kills > killsARound)
	for c.kills < *kills {
		goal, all := min(c.kills+killsARound, *kills), faults()
		for i, next := range c.random.Perm(len(all)) {
			c.suffer(all[next], c.random.IntN(3) == 0)
			for range (goal - c.kills) / (len(all) - i) {
				c.crash()
			}
		}
		c.note("SIGTERM")
		c.waitReady()
		c.inside.url.Store(nil)
		c.sluice.Stop()
		c.sluice.Start()
		// A Sluice that only ever recovered would leave little to check.
		c.catchUp()
	}
	c.verify()
	c.report()
}

func (c *campaign) report() {
	c.t.Logf("%d kills; Mosquitto sent %d messages again after releasing them; %v", c.kills, c.umpire.fouls.Load(), c.done)
}

// suffer runs one fault from its beginning to its end, perhaps with a kill between.
func (c *campaign) suffer(f fault, kill bool) {
	c.waitReady()
	c.note(f.name)
	end := f.begin(c)
	if c.sleep(300 * time.Millisecond); kill {
		c.restart("kill during another fault")
		c.sleep(c.startUp)
	}
	end()
}

// crash kills Sluice in one of the phases of its life.
func (c *campaign) crash() {
	if c.random.IntN(2) == 0 {
		c.sleep(c.startUp * 3 / 2)
		c.restart("kill at any moment of start-up and recovery")
		return
	}
	began, fresh := time.Now(), c.sluice.Log() == ""
	if c.waitReady(); fresh {
		c.startUp = min(time.Since(began), time.Second)
	}
	c.sleep(pick(c.random, 20*time.Millisecond, 300*time.Millisecond))
	c.restart("kill when ready")
}

func (c *campaign) restart(name string) {
	c.note(name)
	c.kill()
	c.kills++
	c.sluice.Start()
}

// sleep picks a moment; it waits for nothing.
func (c *campaign) sleep(atMost time.Duration) {
	time.Sleep(time.Duration(c.random.Float64() * float64(atMost)))
}

func (c *campaign) note(name string) {
	c.done[name]++
	fmt.Fprintf(c.t.Output(), "%s kills %d, message %d: %s\n", time.Now().Format("15:04:05.000"), c.kills, c.outside.acknowledged.Load(), name)
}
