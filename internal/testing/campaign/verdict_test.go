//go:build linux

package campaign_test

import (
	"math"
	"slices"

	_ "github.com/jackc/pgx/v5/stdlib"

	"sluice/internal/engine"
)

// verify ends the traffic, lets Sluice finish, and checks the guarantee.
func (s *site) verify() {
	t := s.t
	t.Helper()
	s.waitReady()
	// These close the last buffer that matters, and lie beyond every gap.
	s.outside.pause()
	s.outside.feed(t, s.outside.acknowledged.Load()+50)
	s.inside.pause()
	sent, sentInside := s.outside.acknowledged.Load(), s.inside.acknowledged.Load()
	status := s.drain(sent)

	exact := lines[row](t, s.path("exact.jsonl"))
	s.once("the file", numbers(exact), sent, func(int64) bool { return true })
	s.await("the second broker to pass everything on", func() bool { return len(s.cloud.all()) >= len(exact) })
	s.same("SQLite", exact, table(t, "sqlite", s.path("readings.db"), "SELECT n, id FROM readings ORDER BY rowid"))
	s.same("PostgreSQL", exact, table(t, "pgx", s.postgres.URL, "SELECT n, id FROM readings ORDER BY arrival"))
	s.same("MariaDB", exact, s.inMariaDB())
	s.same("the second broker", exact, s.cloud.all())
	s.same("the HTTP endpoint, less repeats with the same id,", exact, firsts(s.hook.all()))
	ids := map[string]bool{}
	for _, r := range exact {
		ids[r.ID] = true
	}
	if len(ids) != len(exact) {
		t.Errorf("%d calls have %d ids", len(exact), len(ids))
	}

	atLeast, embedded := numbers(lines[row](t, s.path("at_least.jsonl"))), numbers(lines[row](t, s.path("embedded.jsonl")))
	s.once("the QoS 1 file, less repeats,", firsts(atLeast), sent, func(int64) bool { return true })
	if got := firsts(embedded); int64(len(got)) < sentInside || !slices.Equal(got, upTo(int64(len(got)))) {
		t.Errorf("the embedded broker acknowledged %d messages; its trigger passed on %d, or not in order", sentInside, len(got))
	}
	for name, calls := range map[string]int{"exact": len(exact), "at_least": len(atLeast), "embedded": len(embedded)} {
		if c := status.Triggers[name].Counts; c.Received != uint64(calls) || c.Calls != c.Received || c.Filtered+c.Dead+c.Discarded > 0 {
			t.Errorf("%s made %d calls, and counts %+v", name, calls, c)
		}
	}
	s.verifyWindows(status.Triggers["windows"], sent)
	for name, trigger := range status.Triggers {
		for service, d := range trigger.Services {
			if d.Delivered != trigger.Calls || d.Calls != trigger.Calls || d.Dead+d.Discarded > 0 {
				t.Errorf("%s made %d calls, and counts %+v for %s", name, trigger.Calls, d, service)
			}
		}
		if name != "embedded" && trigger.SessionsLost > uint64(len(s.gaps)) {
			t.Errorf("the broker lost its sessions %d times, and %s counts %d", len(s.gaps), name, trigger.SessionsLost)
		}
	}
	t.Logf("%d messages through Mosquitto, of which it lost %d with its sessions and repeated %d at QoS 1; %d through the embedded broker",
		sent, sent-int64(len(exact)), len(atLeast)-len(firsts(atLeast)), sentInside)
	s.sluice.Stop()
}

// drain waits until Sluice has had the last message and has nothing left to do.
func (s *site) drain(sent int64) (status engine.Status) {
	s.t.Helper()
	s.await("the last message", func() bool { return s.filed() == sent })
	s.await("the last buffers", func() bool {
		open := s.status().Triggers["windows"].Buffered
		last := slices.Max(append(lastLine[[]int64](s.path("windows.jsonl")), 0))
		return s.count(span{last, sent}, collected).certain <= open
	})
	for left := uint64(math.MaxUint64); left > 0; {
		goal := left - min(left, 1000)
		s.await("more calls to be delivered", func() bool {
			status, left = s.status(), 0
			for _, trigger := range status.Triggers {
				left += trigger.Backlog
			}
			for _, service := range status.Services {
				left += service.Pending
			}
			return left <= goal
		})
	}
	return status
}

func broken(n int64) bool    { return n%brokenEvery == 0 }
func filtered(n int64) bool  { return n%filteredEvery == 0 && !broken(n) }
func collected(n int64) bool { return !filtered(n) && !broken(n) }

func (s *site) verifyWindows(status engine.TriggerStatus, sent int64) {
	s.t.Helper()
	windows := lines[[]int64](s.t, s.path("windows.jsonl"))
	got := slices.Concat(windows...)
	last := slices.Max(got)
	s.once("the buffers' file", got, last, collected)
	// The very last messages may be filtered or broken, and still under way.
	sure := sent
	for !collected(sure) {
		sure--
	}
	within := func(count uint64, kind func(int64) bool) bool {
		return count >= s.count(span{0, sure}, kind).certain && count <= s.count(span{0, sent}, kind).possible
	}
	c := status.Counts
	if c.Received != c.Filtered+c.Dead+c.Buffered+uint64(len(got)) || c.Calls != uint64(len(windows)) || c.Discarded > 0 ||
		c.Buffered != s.count(span{last, sent}, collected).certain || !within(c.Dead, broken) || !within(c.Filtered, filtered) {
		s.t.Errorf("of %d messages, windows passed on %d in %d calls, and counts %+v", sent, len(got), len(windows), c)
	}
}

func (s *site) inGap(n int64) bool {
	return slices.ContainsFunc(s.gaps, func(g span) bool { return n > g.after && n <= g.last })
}

// count says how many messages of a kind must have reached Sluice, and may have.
func (s *site) count(among span, kind func(int64) bool) (c struct{ certain, possible uint64 }) {
	for n := among.after + 1; n <= among.last; n++ {
		if kind(n) {
			if c.possible++; !s.inGap(n) {
				c.certain++
			}
		}
	}
	return c
}

// once checks that got is the wanted messages up to last, each once and in order.
func (s *site) once(where string, got []int64, last int64, wanted func(int64) bool) {
	s.t.Helper()
	i := 0
	for n := int64(1); n <= last; n++ {
		if wanted(n) && i < len(got) && got[i] == n {
			i++
		} else if wanted(n) && !s.inGap(n) {
			s.t.Errorf("%s has %v and then %v, where %d belongs", where, got[max(0, i-3):i], got[i:min(len(got), i+40)], n)
			return
		}
	}
	if i < len(got) {
		s.t.Errorf("%s has %d too many, from %d on", where, len(got)-i, got[i])
	}
}

func (s *site) same(where string, want, got []row) {
	s.t.Helper()
	i := 0
	for i < min(len(want), len(got)) && want[i] == got[i] {
		i++
	}
	if i < max(len(want), len(got)) {
		s.t.Errorf("%s has %d rows and the file %d; after %d equal ones come %v and %v",
			where, len(got), len(want), i, got[i:min(len(got), i+5)], want[i:min(len(want), i+5)])
	}
}

func numbers(rows []row) []int64 {
	all := make([]int64, len(rows))
	for i, r := range rows {
		all[i] = r.N
	}
	return all
}

// firsts leaves out repeats.
func firsts[T comparable](all []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool {
		repeat := seen[v]
		seen[v] = true
		return repeat
	})
}

func upTo(last int64) (all []int64) {
	for n := range last {
		all = append(all, n+1)
	}
	return all
}
