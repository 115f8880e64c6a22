package broker

import (
	"context"
	"slices"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
)

// trigger is a local trigger, which the broker feeds by writing to its journal.
type trigger struct {
	journal.Subscription
	subscriptions []*subscription
	// batch is its share of the open round.
	batch message.Batch
	// unserved has the filters that have not yet been offered retained messages.
	unserved []string
	aim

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
	if t.batch.Len() == 0 {
		b.open.fed = append(b.open.fed, t)
	}
	own, before := *m, t.batch.Size()
	own.QoS, own.Retained, own.Duplicate = qos, retained, false
	t.batch.Add(&own)
	b.open.size += t.batch.Size() - before
}

// Subscribe sets the local triggers. When it returns, the journals that are no
// longer among them are not written again.
func (b *Broker) Subscribe(subs []journal.Subscription) {
	b.subscribing.Lock()
	defer b.subscribing.Unlock()
	b.mu.Lock()
	gone := b.triggers
	b.triggers = make(map[*journal.Journal]*trigger, len(subs))
	for _, sub := range subs {
		t := gone[sub.Journal]
		if delete(gone, sub.Journal); t == nil {
			t = &trigger{}
		}
		b.triggers[sub.Journal] = t
		b.setFilters(t, sub)
	}
	for _, t := range gone {
		b.setFilters(t, journal.Subscription{Journal: t.Journal})
		t.Journal.SetSource(journal.Source{})
	}
	var last *round
	if b.running() {
		b.startTriggers()
	}
	if len(gone) > 0 && b.begun {
		last = b.hurry()
	}
	b.mu.Unlock()
	if last != nil {
		<-last.done
	}
}

func (b *Broker) setFilters(t *trigger, to journal.Subscription) {
	for _, sub := range t.subscriptions {
		b.filters.remove(sub)
	}
	var unserved []string
	t.subscriptions = nil
	for _, filter := range to.Filters {
		sub := &subscription{trigger: t, Subscription: mqtt.Subscription{Filter: filter, QoS: to.QoS}}
		t.subscriptions = append(t.subscriptions, sub)
		b.filters.add(sub)
		if !slices.Contains(t.Filters, filter) || slices.Contains(t.unserved, filter) {
			unserved = append(unserved, filter)
		}
	}
	t.Subscription, t.unserved = to, unserved
}

// startTriggers marks the triggers as listening, and gives their new filters the
// retained messages. That a filter has had them commits together with them.
func (b *Broker) startTriggers() {
	for _, t := range b.triggers {
		known := b.known[t.Trigger]
		served := map[string]bool{}
		for _, filter := range t.unserved {
			if isShared(filter) || t.Retained == "ignore" || t.Retained != "always" && slices.Contains(known, filter) {
				continue
			}
			for topic, m := range b.retained.scan(filter, "") {
				if m != nil && !served[topic] {
					served[topic] = true
					b.journal(t, &m.Message, min(t.QoS, m.QoS), true)
					b.hurry()
				}
			}
		}
		if t.unserved = nil; len(t.Filters) > 0 && !slices.Equal(known, t.Filters) {
			b.known[t.Trigger], b.hurry().known[t.Trigger] = t.Filters, t.Filters
		}
		t.Journal.SetSource(journal.Source{Listening: true, GrantedQoS: t.QoS})
	}
}

// Forget makes a trigger's subscription new again, should it ever return.
func (b *Broker) Forget(ctx context.Context, sub journal.Subscription) error {
	if err := b.lockRunning(ctx); err != nil {
		return err
	}
	r := b.hurry()
	delete(b.known, sub.Trigger)
	r.known[sub.Trigger] = nil
	b.mu.Unlock()
	return r.wait(ctx)
}
