package plant

import (
	"bytes"
	"slices"
	"sync/atomic"

	"sluice/internal/health"
	"sluice/internal/input"
	"sluice/internal/message"
	"sluice/internal/storage/journal"
)

// feed takes one trigger's events.
type feed struct {
	plant   *Plant
	trigger string
	journal *journal.Journal
	events  *input.Feed

	// A feed's events are lent to one commit at a time. ofDevices, which the plant's lock guards,
	// reserves that for the embedded broker, and heard is set while saveHeard has them.
	ofDevices bool
	heard     atomic.Bool
	// full is the last result of checkRoom, which is not called under the plant's lock.
	full atomic.Bool
}

// checkRoom reports whether the journal takes events.
func (f *feed) checkRoom() bool {
	room := f.journal.Full() == nil
	f.full.Store(!room)
	return room
}

// showFailure puts the error of a commit, or that it is over, in the trigger's status.
func (f *feed) showFailure(err error) {
	f.journal.SetSource(journal.Source{Listening: true, GrantedQoS: 1, Error: health.OfError(err).Error})
}

// Add is called from a step, so the lock is held.
func (f *feed) Add(m *message.Message) {
	if m.Caused == 0 {
		// The event may wait for a full journal, and must not look fresh afterwards.
		m.Caused = f.plant.core.timers.Now().Wall
	}
	r := f.plant.run
	polled := r != nil && f.plant.readings.device == "" && f.plant.core.points.AddCauses(r.heard.values)
	if f.journal.Points() == nil {
		f.add(m, polled)
		return
	}
	// The trigger reads points, and must see all that this step changes and nothing later.
	kept := *m
	kept.Payload = bytes.Clone(m.Payload)
	f.plant.core.whenSettled = append(f.plant.core.whenSettled, func() {
		if points := f.journal.Points(); points != nil {
			f.events.SetPoints(points.Capture())
		}
		f.add(&kept, polled)
	})
}

// add queues an event. polled means that the value of a polled point is to be saved with it.
func (f *feed) add(m *message.Message, polled bool) {
	if f.plant.readings.lend(f, m) {
		return
	}
	r := f.plant.pending
	var commit waiter
	if polled {
		commit = f.addHeard(m, f.plant.run, r != nil)
	} else {
		commit = f.events.Add(m, r != nil)
	}
	if r == nil {
		return
	}
	if r.commits == nil {
		r.commits = map[*feed]waiter{}
	}
	// A feed commits in order, so its last commit stands for them all.
	r.commits[f] = commit
}

// addHeard lends the event to saveHeard, unless it would have to wait there or the store cannot defer.
func (f *feed) addHeard(m *message.Message, r *run, awaited bool) waiter {
	if r.saving != nil || f.ofDevices || f.full.Load() || !f.journal.Pace().Defers {
		commit := f.events.Add(m, awaited)
		r.heard.commits[f] = commit
		return commit
	}
	f.events.Lend(m)
	f.heard.Store(true)
	r.heard.lent[f] = struct{}{}
	return r.heard
}

func (r *run) feed(f *feed) {
	r.work.Go(func() { f.events.Run(r.feeding) })
}

// Subscribe takes the whole set of triggers that have `on`; their Filters are the
// names of events. No broker would keep the events of a paused trigger, so its
// journal still gets them. On return, journals that left are no longer written.
func (p *Plant) Subscribe(subs []journal.Subscription) {
	var left []*feed
	p.step(func() {
		feeds := make(map[string]*feed, len(subs))
		p.core.listeners = nil
		reach := reach{}
		for _, sub := range subs {
			f := p.feeds[sub.Trigger]
			if f == nil || f.journal != sub.Journal {
				f = &feed{plant: p, trigger: sub.Trigger, journal: sub.Journal, events: input.NewFeed(sub.Journal)}
				if p.run != nil {
					p.run.feed(f)
				}
			}
			feeds[sub.Trigger] = f
			reach.listen(f, sub.Filters)
			p.core.listeners = append(p.core.listeners, listener{slices.Clone(sub.Filters), f})
		}
		for trigger, f := range p.feeds {
			if feeds[trigger] != f && p.run != nil {
				left = append(left, f)
			}
		}
		p.feeds = feeds
		p.readings.setReach(reach)
		p.core.link()
	})
	for _, f := range left {
		f.events.Leave()
	}
}
