package trigger_test

import (
	"slices"
	"strings"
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

func TestAClockThatIsAheadGivesTheSameAlarmsLiveAndInABurst(t *testing.T) {
	t.Parallel()
	const watch, show = "watch: {raise: value.v > 5, for: 30s}", "map: '[value, since.Unix() % 86400 - 43200]'"
	// A reading comes each 5 s. Only the second of the three stretches above 5 is long enough.
	reading := func(second int) int {
		if second >= 90 && second < 110 || second >= 200 && second < 260 || second >= 400 && second < 420 {
			return 9
		}
		return 0
	}
	// play sends what was made between stop and start in one burst, and gives the changes.
	play := func(ahead, stop, start int) []string {
		g := newRig(t, inOrder("time: value.ts", watch, show), none{})
		for second := 0; second < 600; second += 5 {
			if second == stop {
				g.passOffline(time.Duration(start-stop) * time.Second)
			}
			g.send("t", at(second+ahead, reading(second)))
			g.restart()
			if second < stop || second >= start {
				g.pass(5 * time.Second)
			}
		}
		g.wantDead()
		return g.values(0)
	}
	for _, ahead := range []int{0, 45, 280, 3600, 400 * 86400} {
		want := []string{"[false,0]", "[true,200]", "[false,260]"}
		for _, stop := range []int{-1, 50, 100, 220} {
			if got := play(ahead, stop, min(500, stop*100)); !slices.Equal(got, want) {
				t.Errorf("%d s ahead, stopped at %d s: got %v, want %v", ahead, stop, got, want)
			}
		}
		// A key that is first heard in the burst does not show how far ahead it is, so since may differ.
		if got := play(ahead, 0, 500); len(got) != len(want) || !strings.HasPrefix(got[1], "[true") {
			t.Errorf("%d s ahead, first heard in a burst: got %v, want changes like %v", ahead, got, want)
		}
	}
}

func TestAClockThatIsAheadAndCoarseOrCorrectedDoesNotShortenAHold(t *testing.T) {
	t.Parallel()
	for name, clock := range map[string]func(second int) int{
		"counts minutes": func(second int) int { return 3600 + second/60*60 },
		"stands still":   func(int) int { return 3600 },
		"jitters":        func(second int) int { return 3600 + second + second%3*4 },
		"is corrected":   func(second int) int { return second + 3600*(1-min(second/140, 1)) },
	} {
		g := newRig(t, inOrder("time: value.ts", "watch: {raise: value.v > 5, for: 30s}"), none{})
		for second := range 170 {
			g.send("t", at(clock(second), 9*min(second/130, 1)))
			g.pass(time.Second)
			if want := 1 + min(second/160, 1); second > 30 && second%10 == 5 && len(g.calls) != want {
				t.Fatalf("a clock that %s has given %v after %d s", name, g.values(0), second)
			}
		}
		g.wantDead()
	}
}
