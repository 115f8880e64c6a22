package broker

import "sluice/internal/health"

// Status is the broker's entry in `status`.
type Status struct {
	// Health says why it is not serving, or why some publishers are made to wait.
	health.Health
	Listen []string `json:"listen"`

	Connections int `json:"connections"`
	Sessions    int `json:"sessions"`
	Retained    int `json:"retained"`
	// Queued is the bytes of messages that wait on disk, counted for each session.
	Queued int64 `json:"queued_bytes"`
	// Waiting is the number of publishers that a limit holds up.
	Waiting int `json:"waiting"`
	// Overflowing is the number of subscribers that are losing their oldest messages.
	Overflowing int `json:"overflowing"`
	// Keyless is the number of boards that have shown neither a password nor a key.
	Keyless int `json:"keyless"`
	Counts
}

// Counts are of messages since the broker started.
type Counts struct {
	Received uint64 `json:"received"`
	Sent     uint64 `json:"sent"`
	// Refused were not taken from their publisher, or not retained.
	Refused uint64 `json:"refused"`
	// Dropped are copies that met the limit of their subscriber's queue, or were
	// larger than that subscriber accepts.
	Dropped uint64 `json:"dropped"`
	Expired uint64 `json:"expired"`
}

// Status says how the broker is doing.
func (b *Broker) Status() Status {
	listen := b.Addresses()
	b.mu.Lock()
	defer b.mu.Unlock()
	status := Status{
		Health: health.Of(""), Listen: listen, Counts: b.counts,
		Connections: len(b.clients), Sessions: len(b.sessions.byID), Retained: b.retained.tree.Len(), Waiting: len(b.holding),
	}
	for s := range b.sessions.listed() {
		status.Queued += s.stored
		if problem := b.lossProblem(s); problem != "" {
			status.Overflowing++
			status.Health = health.Of(max(problem, status.Error))
		}
		if s.id == "" {
			status.Keyless++
		}
	}
	if problem, blocking := b.listeners.connections.problem(b.config().Limits.Connections); blocking {
		status.Health = health.Of(problem).Blocks()
	} else if problem != "" {
		status.Health = status.Or(health.Of(problem))
	}
	for c := range b.holding {
		status.Health = health.Of("publishers are waiting: " + c.heldBecause.Error()).Blocks()
		break
	}
	switch {
	case b.stopping:
		status.Health = health.Of(errStopped.Error()).Blocks()
	case !b.begun:
		status.Health = health.Of("the embedded broker has not started yet").Blocks()
	case b.committer.failure != nil:
		status.Health = health.Of(b.committer.failure.Error()).Blocks()
	}
	return status
}

// Used is the bytes that queues and retained messages take in the store. It takes
// no lock, so Options.Full and a journal's quota may call it.
func (b *Broker) Used() int64 { return b.committer.queued.Load() + b.retained.size.Load() }

// Addresses gives the listeners as URLs, in the order of the config, with the
// ports that they are bound to.
func (b *Broker) Addresses() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	addresses := make([]string, len(b.listeners.all))
	for i, l := range b.listeners.all {
		addresses[i] = l.bound.String()
	}
	return addresses
}
