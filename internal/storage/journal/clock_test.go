package journal

import (
	"context"
	"runtime"
	"testing"
	"time"

	system "sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
)

func TestTheTimeThatPassesAcrossARestart(t *testing.T) {
	t.Parallel()
	wall := time.Unix(1_800_000_000, 0)
	last := message.Sealed{
		Stamp: message.Stamp{Wall: wall.UnixNano(), Steady: 5}, Uptime: message.Uptime{Boot: 1, Since: time.Hour},
	}
	sameBoot, rebooted := message.Uptime{Boot: 1, Since: time.Hour + time.Minute}, message.Uptime{Boot: 3, Since: 9 * time.Hour}
	for name, row := range map[string]struct {
		clock  time.Duration
		uptime message.Uptime
		want   time.Duration
	}{
		"the clock was set forward":        {time.Hour, sameBoot, time.Minute},
		"the clock was set back":           {-time.Hour, sameBoot, time.Minute},
		"a reboot":                         {time.Hour, rebooted, time.Hour},
		"a reboot with the clock behind":   {-time.Hour, rebooted, 0},
		"a system that tells of no uptime": {time.Hour, message.Uptime{}, time.Hour},
	} {
		if got := time.Duration(newClock(&last, wall.Add(row.clock), row.uptime).steady - 5); got != row.want {
			t.Errorf("%s: %v have passed, want %v", name, got, row.want)
		}
	}
}

func TestACorrectedClockIsNotTakenForTimeThatHasPassed(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells its uptime")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := sqlite.Open(t.Context(), t.TempDir())
	must(err)
	defer store.Close()
	l, err := store.Log(t.Context(), "journal")
	must(err)
	behind := time.Now().Add(-time.Hour).UnixNano()
	b := message.Batch{Uptime: system.Uptime()}
	must(l.Append(t.Context(), log.Entry{Data: b.Seal(message.Stamp{Wall: behind, Steady: behind})}))

	j, err := Open(t.Context(), l, nil)
	must(err)
	if passed := time.Duration(j.now().Steady - behind); passed > 10*time.Minute {
		t.Errorf("%v have passed in the same boot", passed)
	}
	// The correction is recorded by the stop at the latest, so it survives a reboot too.
	ctx, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	must(j.RecordClockChanges(ctx))
	record, err := log.Last(t.Context(), l)
	must(err)
	last, err := message.Open(record.Data)
	must(err)
	if passed := time.Duration(newClock(&last, time.Now(), message.Uptime{}).steady - behind); passed > 10*time.Minute {
		t.Errorf("%v have passed after a reboot", passed)
	}
}
