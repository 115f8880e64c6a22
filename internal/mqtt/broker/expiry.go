package broker

import (
	"time"

	"sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// lifetime is how long m may wait for a subscriber, or 0 if there is no limit.
func lifetime(m *message.Message) time.Duration {
	life, ok := mqtt.Properties(m.Props).Uint(mqtt.MessageExpiry)
	if !ok {
		return 0
	}
	// A life of 0 still reaches those who are ready for it.
	return max(seconds(life), time.Second/2)
}

// lifeLeft is the time until m expires, which it was to do at the Unix millisecond expires.
func lifeLeft(history *clock.History, m *message.Message, expires int64) time.Duration {
	life := lifetime(m)
	arrived := history.Correct(time.UnixMilli(expires).Add(-life).UnixNano())
	return time.Until(time.Unix(0, arrived).Add(life))
}

func expired(history *clock.History, m *message.Message, expires int64) bool {
	return expires != 0 && lifeLeft(history, m, expires) <= 0
}
