package broker

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"sluice/internal/mqtt"
)

// Session describes a client's. Boards have none.
type Session struct {
	ID        int64     `json:"id"`
	Client    string    `json:"client" doc:"Its client id, cut to 64 bytes."`
	User      string    `json:"user"`
	Connected bool      `json:"connected"`
	Left      time.Time `json:"left,omitzero"`
	Filters   []string  `json:"filters" nullable:"false"`
	Queued    int64     `json:"queued_bytes" doc:"The size of the messages that wait for it on disk."`
	Full      bool      `json:"full" doc:"Whether its queue is at the limit, so that publishers wait."`
}

func (b *Broker) describe(s *session) Session {
	d := Session{
		ID: s.key, Client: s.label, User: s.user, Connected: s.owner != nil, Left: s.left.UTC(),
		Filters: []string{}, Queued: s.waiting(), Full: b.queueFull(s),
	}
	if id, err := strconv.Unquote(s.label); err == nil {
		d.Client = id
	}
	for filter := range s.subscriptions {
		d.Filters = append(d.Filters, filter)
	}
	slices.Sort(d.Filters)
	return d
}

// withoutKeys may not be called under the lock.
func (b *Broker) withoutKeys(s *Session) {
	if b.devices != nil {
		for i, filter := range s.Filters {
			s.Filters[i] = b.devices.Hide(filter)
		}
	}
}

// Sessions lists up to limit sessions whose ids follow after, oldest first.
func (b *Broker) Sessions(after int64, limit int) []Session {
	var found []*session
	b.mu.Lock()
	for _, s := range b.sessions {
		if s.key > after {
			found = append(found, s)
		}
	}
	b.mu.Unlock()
	slices.SortFunc(found, func(a, b *session) int { return cmp.Compare(a.key, b.key) })
	list := make([]Session, min(len(found), limit))
	for i := range list {
		b.mu.Lock()
		list[i] = b.describe(found[i])
		b.mu.Unlock()
		b.withoutKeys(&list[i])
	}
	return list
}

// EndSession closes a session's connection, if it has one, and discards it with
// its queue. It returns once that is committed.
func (b *Broker) EndSession(ctx context.Context, id int64) (was Session, found bool, err error) {
	if err := b.lockRunning(ctx); err != nil {
		return was, false, err
	}
	for _, s := range b.sessions {
		if found = s.key == id; !found {
			continue
		}
		was = b.describe(s)
		if c := b.holder(s.id); c != nil {
			c.close(refusal(mqtt.AdministrativeAction, "the admin has ended its session"))
		}
		if !s.ended {
			b.end(s)
		}
		b.log.Warn("a session was ended by the admin", "client", s.label, "queued_bytes", was.Queued)
		break
	}
	err = b.finish(ctx, &pass{durable: true})
	b.withoutKeys(&was)
	return was, found, err
}
