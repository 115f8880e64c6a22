package engine

import (
	"context"
	"sync"

	"sluice/internal/config"
	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
	"sluice/internal/storage/sqlite"
	"sluice/internal/wire"
)

// This file journals the events that tell what became of calls: `replied` and
// `dead`. Each is committed in one transaction with a record of its cause, so a
// crash neither loses nor doubles it.

// batchesFor gives each trigger that listens to any of the events a batch of those.
func (a *assembly) batchesFor(all []message.Message) map[*journal.Journal]*message.Batch {
	batches := map[*journal.Journal]*message.Batch{}
	for _, s := range a.streams {
		if r := &s.trigger.record; r.Events && !r.Removed && s.HasSession() {
			batch := new(message.Batch)
			for i := range all {
				if event.Hears(r.Filters, all[i].Topic) {
					batch.Add(&all[i])
				}
			}
			if batch.Len() > 0 {
				batches[s.runner.Journal()] = batch
			}
		}
	}
	return batches
}

// announce implements delivery.Announcer.
func (e *Engine) announce(ctx context.Context, all []message.Message, l log.Log, entry log.Entry) error {
	batches := e.current.Load().batchesFor(all)
	for j := range batches {
		// At a stop the events go in over the limit, or their calls would be repeated.
		_ = j.WaitForSpace(ctx)
	}
	records := journal.SealTogether(batches)
	err := e.store.Commit(ctx, func(tx *sqlite.Tx) error {
		for _, r := range records {
			if err := tx.Append(r.Log, r.Entry); err != nil {
				return err
			}
		}
		return tx.Append(l, entry)
	})
	for _, r := range records {
		r.Done(err == nil)
	}
	return err
}

// deadEvents follows the dead letters, to fire an event for each. The last record of its
// log holds next.
type deadEvents struct {
	mu  sync.Mutex
	log log.Log
	// next is the lowest id that is yet to be announced, or 0 while nobody listens.
	next uint64
}

// followDeadLetters starts or ends following, as cfg needs. Only letters made after the start fire events.
func (e *Engine) followDeadLetters(ctx context.Context, cfg *config.Config) error {
	d := &e.plant.deadEvents
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.log == nil {
		l, err := e.store.Log(ctx, "events/dead")
		if err != nil {
			return err
		}
		last, err := log.Last(ctx, l)
		if err != nil {
			return err
		}
		r := wire.NewReader(last.Data)
		d.log, d.next = l, r.Uint()
	}
	listens := cfg.HearsDeadLetters()
	if listens == (d.next > 0) {
		return nil
	}
	var next uint64
	if listens {
		last, err := e.store.LastLetter(ctx)
		if err != nil {
			return err
		}
		next = last + 1
	}
	err := d.log.Append(ctx, log.Entry{Data: wire.AppendUint(nil, next)})
	if err == nil {
		d.next = next
	}
	return err
}

// announceDeadLetters fires the events of the dead letters made since the last time. It
// leaves them for later while a listener's backlog is full.
func (e *Engine) announceDeadLetters(ctx context.Context) error {
	a, d := e.current.Load(), &e.plant.deadEvents
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.next > 0 && a.config.HearsDeadLetters() {
		letters, err := e.store.Letters(ctx, log.Query{After: d.next - 1, Limit: 1000})
		if err != nil || len(letters) == 0 {
			return err
		}
		var all []message.Message
		for _, l := range letters {
			if !event.AnnouncesDeadLetter(l.Topic) {
				continue
			}
			trigger := event.Element{Kind: event.Triggers, Name: a.identities.name(config.Triggers, l.Trigger)}
			letter := event.DeadLetter{ID: l.ID, Service: a.identities.name(config.Services, l.Service), Error: l.Error}
			all = append(all, trigger.Event(event.Dead).Message(&letter))
		}
		for j := range a.batchesFor(all) {
			if j.Full() != nil {
				return nil //nolint:nilerr // The trigger's status says that it is full.
			}
		}
		next := letters[len(letters)-1].ID + 1
		if err := e.announce(ctx, all, d.log, log.Entry{Data: wire.AppendUint(nil, next)}); err != nil {
			return err
		}
		d.next = next
		d.log.Trim(d.log.Extent().Next)
	}
	return nil
}
