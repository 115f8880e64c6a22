// Package schedule owns the input of a trigger that runs at set times. Each time
// is a message, committed together with the record that it has been made, so a
// crash or a takeover neither skips nor repeats it.
package schedule

import (
	"context"
	"fmt"
	"time"

	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/schedule"
	"sluice/internal/setting"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/wire"
)

const (
	// topic is that of every message, and the kind's name.
	topic = "schedule"
	// sessionFormat tells this input's journal.Session from that of another kind.
	sessionFormat = 's'
	// mostMissed bounds the counting of the times that were missed.
	mostMissed = 100_000
)

// Config is a trigger's `schedule`.
type Config struct {
	setting.Place
	Every time.Duration `yaml:"every" doc:"A period, at least 10ms, counted from midnight UTC."`
	Cron  string        `yaml:"cron" doc:"Times on the calendar: minute, hour, day, month and weekday, with seconds in front if there are six fields; or @hourly, @daily, @weekly, @monthly, @yearly."`
	Zone  string        `yaml:"zone" doc:"The time zone of cron, such as Europe/Berlin. The default is UTC."`

	times schedule.Config
}

// Check implements input.Kind.
func (c *Config) Check(k *setting.Checker, _ setting.Place, _ bool) {
	if c.Has("every") == c.Has("cron") {
		k.Errorf(c.Pos(), `a schedule needs one of every and cron, as in {every: 5m} or {cron: "@hourly"}`)
	}
	c.times = schedule.Config{Every: c.Every, Cron: c.Cron, Zone: c.Zone}
	c.times.Check(k, c.Place)
}

// Traits implements input.Kind.
func (*Config) Traits() input.Traits { return input.Traits{Format: "json"} }

// Route implements input.Kind.
func (*Config) Route() input.Route {
	return input.Route{Input: topic, Filters: []string{topic}, QoS: 1}
}

// Takes implements input.Kind.
func (*Config) Takes(connection string, m *message.Message) bool {
	return connection == "" && m.Topic == topic
}

// Sample implements input.Kind.
func (*Config) Sample(now time.Time) message.Message { return messageFor(now, 0) }

func messageFor(due time.Time, missed int) message.Message {
	payload := fmt.Appendf(nil, `{"time":%q,"missed":%d}`, due.UTC().Format(time.RFC3339Nano), missed)
	return message.Message{Topic: topic, Payload: payload, QoS: 1}
}

// Next implements input.Timer.
func (c *Config) Next(t time.Time) time.Time {
	if c.Every > 0 {
		return t.Truncate(c.Every).Add(c.Every)
	}
	return c.times.NextOnCalendar(t)
}

// latest gives the last time in (after, now], and how many came before it. If
// there are more than mostMissed, it passes over those in between without counting.
func (c *Config) latest(after, now time.Time) (due time.Time, missed int) {
	due = c.Next(after)
	for next := c.Next(due); !next.IsZero() && !next.After(now); next = c.Next(due) {
		if missed == mostMissed {
			// At least half of what is left can be passed over if a time still follows.
			if half := c.Next(due.Add(now.Sub(due) / 2)); !half.IsZero() && !half.After(now) {
				next = half
			}
		}
		due, missed = next, min(missed+1, mostMissed)
	}
	return due, missed
}

// Run implements input.Timer. Of the times that passed while Sluice was stopped or
// the backlog was full, it makes one message, for the latest.
func (c *Config) Run(ctx context.Context, j *journal.Journal) {
	j.SetSource(journal.Source{Listening: true, GrantedQoS: 1})
	defer j.SetSource(journal.Source{})
	last := c.recall(j.Session())
	for ctx.Err() == nil {
		var batch message.Batch
		switch now, next := time.Now(), c.Next(last); {
		case last.IsZero() || last.Sub(now) >= schedule.ClockStep: // It is new, or the system clock was set back.
			last = now.Round(0)
		case next.IsZero():
			sleep.For(ctx, schedule.ClockCheckEvery)
			continue
		case next.After(now):
			sleep.For(ctx, min(next.Sub(now), schedule.ClockCheckEvery))
			continue
		case j.WaitForSpace(ctx) != nil:
			return
		default:
			due, missed := c.latest(last, time.Now())
			m := messageFor(due, missed)
			j.Backdate(time.Since(due)) // A command is as old as the time that caused it.
			m.Resumed, last = true, due
			batch.Add(&m)
		}
		batch.Session = wire.AppendInt(wire.AppendString([]byte{sessionFormat}, c.Fingerprint()), last.UnixNano())
		// A commit that is abandoned may still succeed, and the next Run would not know of it.
		writing, done := input.Outlast(ctx)
		err := j.Write(writing, &batch)
		done()
		if err != nil {
			return
		}
	}
}

// recall gives the last time that was handled, or zero if the schedule is new or edited.
func (c *Config) recall(session []byte) time.Time {
	r := wire.NewReader(session)
	if r.Byte() != sessionFormat || r.String() != c.Fingerprint() {
		return time.Time{}
	}
	return time.Unix(0, r.Int())
}
