package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/setting"
)

type element struct {
	setting.Place
	Schedule Config `yaml:",inline"`
}

func parse(src string) (*Config, error) {
	k := setting.NewChecker("")
	k.Declare("point", "boiler")
	var e element
	setting.Decode(setting.Parse("t.yaml", []byte(src), k), &e, k)
	e.Schedule.Check(k, e.Place)
	return &e.Schedule, k.Err()
}

// clock is a queue with one schedule, and the wall times at which that rang.
type clock struct {
	*Queue
	rang []string
}

func start(t *testing.T, src, at string) *clock {
	t.Helper()
	config, err := parse(src)
	if err != nil {
		t.Fatal(err)
	}
	wall, err := time.Parse(time.RFC3339, at)
	if err != nil {
		t.Fatal(err)
	}
	c := &clock{Queue: NewQueue(Time{Wall: wall.UnixNano()})}
	c.Start(config, func() { c.rang = append(c.rang, time.Unix(0, c.Now().Wall).UTC().Format("02 15:04:05")) })
	return c
}

// pass lets d go by, waking late by lag each time.
func (c *clock) pass(d, lag time.Duration) {
	for end := c.Now().Add(d); ; {
		wait, set := c.Next()
		if !set || c.Now().Steady+wait > end.Steady {
			c.Advance(end)
			return
		}
		c.Advance(c.Now().Add(wait + lag))
	}
}

func (c *clock) setWall(by time.Duration) {
	c.Advance(Time{Wall: c.Now().Wall + int64(by), Steady: c.Now().Steady})
}

func (c *clock) want(t *testing.T, times ...string) {
	t.Helper()
	if !slices.Equal(c.rang, times) {
		t.Errorf("rang at %q, want %q", c.rang, times)
	}
	c.rang = nil
}

func TestLateWakingMakesNoDrift(t *testing.T) {
	c := start(t, "every: 10s", "2027-01-01T00:00:00Z")
	c.pass(35*time.Second, 3*time.Second)
	c.want(t, "01 00:00:13", "01 00:00:23", "01 00:00:33")
}

func TestMissedTicksMakeNoBurst(t *testing.T) {
	for _, src := range []string{"every: 10s", `cron: "*/10 * * * * *"`} {
		c := start(t, src, "2027-01-01T00:00:00Z")
		c.Advance(c.Now().Add(time.Hour + 5*time.Second))
		c.pass(6*time.Second, 0)
		c.want(t, "01 01:00:05", "01 01:00:10")
	}
}

func TestSummerTime(t *testing.T) {
	const spring, autumn = "2027-03-27T12:00:00Z", "2027-10-30T12:00:00Z"
	daily := `{cron: "30 2 * * *", zone: Europe/Berlin}`
	c := start(t, daily, spring)
	c.pass(48*time.Hour, 0)
	c.want(t, "28 01:30:00", "29 00:30:00")
	c = start(t, daily, autumn)
	c.pass(48*time.Hour, 0)
	c.want(t, "31 00:30:00", "01 01:30:00")

	for _, from := range []string{spring, autumn} {
		for cron, want := range map[string]int{"* * * * *": 24 * 60, "30 * * * *": 24} {
			c := start(t, `{cron: "`+cron+`", zone: Europe/Berlin}`, from)
			if c.pass(24*time.Hour, 0); len(slices.Compact(c.rang)) != want {
				t.Errorf("%s from %s rang %d times in a day, want %d", cron, from, len(c.rang), want)
			}
		}
	}
}

func TestSystemClockIsSet(t *testing.T) {
	c := start(t, "every: 1m", "2027-01-01T12:00:00Z")
	c.pass(30*time.Second, 0)
	c.setWall(-5 * time.Hour)
	c.pass(time.Minute, 0)
	c.want(t, "01 07:01:00")

	c = start(t, `cron: "0 * * * *"`, "2027-01-01T12:10:00Z")
	c.setWall(5 * time.Hour)
	c.pass(time.Hour, 0)
	c.want(t, "01 18:00:00")
	c.setWall(-9 * time.Hour)
	c.pass(50*time.Minute, 0)
	c.want(t, "01 10:00:00")
	c.setWall(-2 * time.Second)
	c.pass(time.Minute, 0)
	c.want(t)
	if wait, _ := c.Sleep(); wait > ClockCheckEvery {
		t.Errorf("would sleep %v without a look at the clock", wait)
	}
}

func TestDayOrWeekday(t *testing.T) {
	c := start(t, `cron: "0 0 6 * mon"`, "2027-01-01T12:00:00Z")
	c.pass(11*24*time.Hour, 0)
	c.want(t, "04 00:00:00", "06 00:00:00", "11 00:00:00")
}

func TestRefusals(t *testing.T) {
	for src, want := range map[string]string{
		"every: 0s":                           "or longer",
		"zone: UTC":                           "only applies to cron",
		`{cron: "@daily", zone: Mars/Base}`:   "unknown time zone",
		`cron: "61 * * * *"`:                  "minute, hour",
		`cron: "0 0 30 2 *"`:                  "never occurs",
		`cron: "@every 5s"`:                   "use every",
		`cron: "TZ=UTC * * * * *"`:            "put that in zone",
		"on: [points.boyler.changed]":         `did you mean "boiler"`,
		"on: [points.boiler.chagned]":         `did you mean "changed"`,
		"on: boiler.changed":                  "KIND.NAME.EVENT",
		"on: [point.boiler.changed]":          "must start with",
		"on: [connections.plant.connected]":   "no connection named",
		"on: [devices.fan.m1.value.vanished]": "has no event",
	} {
		if _, err := parse(src); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", src, err, want)
		}
	}
	if _, err := parse("on: [devices.fan.online, devices.fan.m12.changed, points.boiler.quality.changed]"); err != nil {
		t.Error(err)
	}
}
