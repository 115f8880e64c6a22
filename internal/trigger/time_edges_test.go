package trigger_test

import (
	"testing"
	"time"
)

func TestAWindowWaitsForTheLastResultOfTheWindowsBeforeIt(t *testing.T) {
	t.Parallel()
	for _, grace := range []string{"0s", "5s"} {
		g := newRig(t, inOrder("time: value.ts",
			"buffer: {every: 10s, grace: "+grace+", of: value.v, forward: sum}",
			"buffer: {every: 30s, forward: sum}",
			`map: 'reason + " " + string(value)'`), none{})
		g.pass(500 * time.Millisecond)
		for second := range 60 {
			g.send("t", at(second, 1))
			g.pass(time.Second)
		}
		g.pass(time.Minute)
		g.want("clock 30", "clock 30")
		g.wantDead()
	}
}

func TestAClockThatStandsStillDoesNotBlindItsAlarm(t *testing.T) {
	t.Parallel()
	g := newRig(t, inOrder("time: value.ts", "watch: {raise: value.v > 5, for: 30s}"), none{})
	keepSending := func(seconds, v int) {
		for range seconds {
			g.send("t", at(0, v))
			g.pass(time.Second)
			g.restart()
		}
	}
	keepSending(40, 0)
	g.want("false")
	keepSending(20, 9)
	keepSending(5, 0)
	keepSending(29, 9)
	g.want()
	keepSending(2, 9)
	g.want("true")
}

func TestAClockThatIsSetBackDoesNotBlindItsAlarm(t *testing.T) {
	t.Parallel()
	const watch = "watch: {raise: value.v > 5, for: 30s}"
	for _, stages := range [][]string{{"time: value.ts", watch}, {"time: value.ts", "reorder: {within: 3s}", watch}} {
		g, second := newRig(t, inOrder(stages...), none{}), 0
		keepSending := func(seconds, offset, v int) {
			for range seconds {
				g.send("t", at(second+offset, v))
				second++
				g.pass(time.Second)
				g.restart()
			}
		}
		keepSending(40, 0, 0)
		g.want("false")

		// Stored messages are not the present state, however long it takes to forward them.
		for stored := range 100 {
			g.send("t", at(stored*5-7200, 9))
			second++
			g.pass(time.Second)
		}
		g.want()

		keepSending(30, -3600, 9)
		g.want()
		refused := len(g.errors)
		keepSending(30, -3600, 9)
		g.want("true")
		keepSending(40, -3600, 0)
		g.want("false")
		if len(g.errors) > refused {
			t.Errorf("messages are still refused: %q", g.errors[refused:])
		}
	}
}
