package broker

import (
	"context"

	"sluice/internal/storage/log"
)

// A large payload for triggers is stored once, before the message is routed, and their
// journals refer to it. Copies of it in the round would hold up every other publisher.
const (
	// leastStored is the least payload for that, and its copies must fill a round.
	leastStored = 64 << 10
	// mostInRound is how much of such payloads fills a round. A trigger reads them all at once.
	mostInRound = 8 << 20
)

// storePayload sets p.stored if that is worth it. It may release the lock. If the
// store fails, the payload goes into the round, which waits for the disk.
func (c *client) storePayload(p *publication) {
	b := c.broker
	if p.refusal != nil || len(c.held) > 0 || c.closing || b.router.countTriggers(p)*len(p.Payload) < roundSize {
		return
	}
	var blob log.Blob
	var err error
	c.unlocked(func() {
		if err = b.full(); err == nil {
			blob, err = b.store.WriteBlob(context.Background(), p.Payload)
		}
	})
	if err != nil {
		return
	}
	// The caller routes p before it releases the lock again, so p joins this round or none.
	r := b.rounds.commitNow()
	r.blobs, p.stored = append(r.blobs, blob), blob
	r.inBlobs += blob.Size
}

// countTriggers says how many subscriptions of triggers match p.
func (rt *router) countTriggers(p *publication) (n int) {
	rt.filters.tree.Match(p.Topic, func(groups []*group) {
		for _, g := range groups {
			for _, sub := range g.members {
				if sub.trigger != nil {
					n++
				}
			}
		}
	})
	return n
}

// journalStored gives p to the triggers among targets, and returns the others.
func (b *Broker) journalStored(pass *pass, p *publication, targets []target) []target {
	others := targets[:0]
	for _, to := range targets {
		t := to.trigger
		if t == nil {
			others = append(others, to)
			continue
		}
		pass.durable = true
		b.rounds.open.include(t)
		own := p.Message
		own.QoS, own.Retained, own.Duplicate = to.qos, false, false
		t.insets = append(t.insets, log.Inset{Blob: p.stored, At: t.batch.AddWithoutPayload(&own)})
	}
	return others
}
