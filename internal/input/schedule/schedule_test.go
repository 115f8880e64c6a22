package schedule_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/input/schedule"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachTimeIsJournaledOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store, err := sqlite.Open(t.Context(), t.TempDir())
		check(t, err)
		defer store.Close()
		l, err := store.Log(t.Context(), "journal")
		check(t, err)
		run := func(yaml string, d time.Duration) {
			k, c := setting.NewChecker(""), new(schedule.Config)
			setting.Decode(setting.Parse("", []byte(yaml), k), c, k)
			c.Check(k, setting.Place{}, true)
			check(t, k.Err())
			j, err := journal.Open(t.Context(), l, nil)
			check(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			var running sync.WaitGroup
			running.Go(func() { c.Run(ctx, j) })
			running.Wait()
		}
		const hourly = `cron: "@hourly"`
		run(hourly, time.Minute)
		time.Sleep(time.Hour)
		run(hourly, time.Hour)
		run(hourly, time.Minute)
		time.Sleep(3 * time.Hour)
		run(hourly, time.Minute)
		time.Sleep(time.Hour)
		run("every: 10ms", time.Millisecond)
		time.Sleep(365 * 24 * time.Hour)
		run("every: 10ms", time.Millisecond)

		var got []string
		records, err := l.Read(t.Context(), 1, 1<<20)
		check(t, err)
		for _, record := range records {
			sealed, err := message.Open(record.Data)
			check(t, err)
			for m := (message.Message{}); sealed.Next(&m); {
				got = append(got, string(m.Payload)+" "+m.Queued.Round(time.Minute).String())
			}
		}
		want := []string{
			`{"time":"2000-01-01T01:00:00Z","missed":0} 1m0s`,
			`{"time":"2000-01-01T02:00:00Z","missed":0} 0s`,
			`{"time":"2000-01-01T05:00:00Z","missed":2} 2m0s`,
			`{"time":"2000-12-31T06:03:00Z","missed":100000} 0s`,
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q\nwant %q", got, want)
		}
	})
}
