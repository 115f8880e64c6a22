//go:build linux

package campaign_test

import "testing"

// These are the longest tests of the package. As subtests they would start last, and end alone.
func TestTenKillsDuringTwentyThousandMessagesOnMQTT5(t *testing.T) { killTenTimes(t, "5") }

func TestTenKillsDuringTwentyThousandMessagesOnMQTT311(t *testing.T) { killTenTimes(t, "3.1.1") }

// killTenTimes checks that nothing is lost at QoS 1, and that at QoS 2 each message is once
// in a file, in SQLite, in PostgreSQL, in MariaDB and on a second broker.
func killTenTimes(t *testing.T, version string) {
	t.Helper()
	heavy(t)
	const kills, share = 10, 2000
	random := seeded(t)
	s := newSite(t, siteOptions{version: version, perSecond: 20_000})
	for round := range int64(kills) {
		before := s.status().Triggers
		s.outside.limit.Store((round + 1) * share)
		s.inside.limit.Store((round + 1) * share)
		// Nothing stands between Sluice and Mosquitto here, so the kill waits
		// until the sessions are resumed: see umpire.
		s.await("new messages", func() bool {
			now := s.status().Triggers
			return now["exact"].Received > before["exact"].Received && now["windows"].Received > before["windows"].Received
		})
		moment := round*share + random.Int64N(share*3/4)
		s.await("the moment", func() bool { return s.outside.acknowledged.Load() >= moment })
		s.kill()
		s.outside.limit.Store(min(s.outside.acknowledged.Load()+share/4, (round+1)*share))
		s.sluice.Start()
		s.waitReady()
	}
	s.outside.feed(t, kills*share)
	s.inside.feed(t, kills*share)
	s.verify()
}
