package broker

import (
	"context"
	"slices"
	"sync"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

// triggers has the local triggers.
type triggers struct {
	broker    *Broker
	byJournal map[*journal.Journal]*trigger
	// known has the filters that each trigger has been subscribed to before.
	known map[string][]string
	// subscribing lets one Subscribe run at a time.
	subscribing sync.Mutex
}

// trigger is a local trigger, which the broker feeds by writing to its journal.
type trigger struct {
	journal.Subscription
	subscriptions []*subscription
	// batch is its share of the open round.
	batch message.Batch
	// insets are the payloads that the batch lacks.
	insets []log.Inset
	// marks place the batch's messages among the round's effects, if the trigger reads points.
	marks []effectMark
	// newFilters has the filters that have not yet been offered retained messages.
	newFilters []string
	targetIndex

	// refusal is what the journal said in pass asked.
	asked   uint64
	refusal error
}

func (t *trigger) full(pass uint64) error {
	if t.asked != pass {
		t.asked, t.refusal = pass, t.Journal.Full()
	}
	return t.refusal
}

func (b *Broker) journal(t *trigger, m *message.Message, qos byte, retained bool) {
	b.rounds.open.include(t)
	own, before := *m, t.batch.Size()
	own.QoS, own.Retained, own.Duplicate = qos, retained, false
	t.batch.Add(&own)
	b.rounds.open.size += t.batch.Size() - before
}

// include comes before a message is added to the batch of t.
func (r *round) include(t *trigger) {
	if t.batch.Len() == 0 {
		r.triggers = append(r.triggers, t)
	}
	if len(r.effects) > 0 {
		t.markEffects(len(r.effects))
	}
}

// Subscribe sets the local triggers. When it returns, the journals that are no
// longer among them are not written again.
func (b *Broker) Subscribe(subs []journal.Subscription) {
	b.triggers.subscribing.Lock()
	defer b.triggers.subscribing.Unlock()
	b.mu.Lock()
	gone := b.triggers.byJournal
	b.triggers.byJournal = make(map[*journal.Journal]*trigger, len(subs))
	for _, sub := range subs {
		t := gone[sub.Journal]
		delete(gone, sub.Journal)
		if t == nil {
			t = &trigger{}
		}
		b.triggers.byJournal[sub.Journal] = t
		b.triggers.setFilters(t, sub)
	}
	for _, t := range gone {
		b.triggers.setFilters(t, journal.Subscription{Journal: t.Journal})
		t.Journal.SetSource(journal.Source{})
	}
	var last *round
	if b.running() {
		b.triggers.start()
	}
	if len(gone) > 0 && b.begun {
		last = b.rounds.commitNow()
	}
	b.mu.Unlock()
	if last != nil {
		<-last.done
	}
}

func (ts *triggers) setFilters(t *trigger, to journal.Subscription) {
	b := ts.broker
	for _, sub := range t.subscriptions {
		b.router.filters.remove(sub)
	}
	var newFilters []string
	t.subscriptions = nil
	for _, filter := range to.Filters {
		sub := &subscription{trigger: t, Subscription: mqtt.Subscription{Filter: filter, QoS: to.QoS}}
		t.subscriptions = append(t.subscriptions, sub)
		b.router.filters.add(sub)
		if !slices.Contains(t.Filters, filter) || slices.Contains(t.newFilters, filter) {
			newFilters = append(newFilters, filter)
		}
	}
	t.Subscription, t.newFilters = to, newFilters
}

// start marks the triggers as listening, and gives their new filters the
// retained messages. That a filter has had them commits together with them.
func (ts *triggers) start() {
	b := ts.broker
	for _, t := range ts.byJournal {
		known := ts.known[t.Trigger]
		served := map[string]bool{}
		for _, filter := range t.newFilters {
			if isShared(filter) || t.Retained == "ignore" || t.Retained != "always" && slices.Contains(known, filter) {
				continue
			}
			for topic, m := range b.retained.scan(filter, "") {
				if m != nil && !served[topic] {
					served[topic] = true
					b.journal(t, &m.Message, min(t.QoS, m.QoS), true)
					b.rounds.commitNow()
				}
			}
		}
		t.newFilters = nil
		if len(t.Filters) > 0 && !slices.Equal(known, t.Filters) {
			ts.known[t.Trigger], b.rounds.commitNow().known[t.Trigger] = t.Filters, t.Filters
		}
		t.Journal.SetSource(journal.Source{Listening: true, GrantedQoS: t.QoS})
	}
}

// Forget makes a trigger's subscription new again, should it ever return.
func (b *Broker) Forget(ctx context.Context, sub journal.Subscription) error {
	if err := b.lockRunning(ctx); err != nil {
		return err
	}
	r := b.rounds.commitNow()
	delete(b.triggers.known, sub.Trigger)
	r.known[sub.Trigger] = nil
	b.mu.Unlock()
	return r.wait(ctx)
}
