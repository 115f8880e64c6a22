package broker

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strconv"
	"time"

	"sluice/internal/mqtt"
)

// Session describes a client's session. A board is listed only until it uses a key.
type Session struct {
	ID        int64     `json:"id"`
	Client    string    `json:"client" doc:"Its client id, cut to 64 bytes."`
	User      string    `json:"user"`
	Connected bool      `json:"connected"`
	Left      time.Time `json:"left,omitzero"`
	Filters   []string  `json:"filters" nullable:"false"`
	Queued    int64     `json:"queued_bytes" doc:"The size of the messages that wait for it on disk."`
	Full      bool      `json:"full" doc:"Whether its queue is at the limit."`
	Dropped   uint64    `json:"dropped" doc:"The messages that it has lost at that limit, since its queue was last empty."`
	Address   string    `json:"address,omitempty" doc:"Where it is connected from."`
	Keyless   bool      `json:"keyless,omitempty" doc:"It gave a user's name with no password, and has used no device's key."`
}

func (b *Broker) describe(s *session) Session {
	d := Session{
		ID: s.key, Client: s.label, User: s.user, Connected: s.owner != nil, Left: s.left.UTC(),
		Filters: []string{}, Queued: s.waiting(), Full: b.queueFull(s) || b.lossProblem(s) != "", Dropped: s.dropped,
	}
	if c, ok := s.owner.(*client); ok {
		d.Address, d.Keyless = c.host, c.keyTimer != nil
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

func (b *Broker) withoutKeys(s *Session) {
	for i, filter := range s.Filters {
		s.Filters[i] = b.devices.Hide(filter)
	}
}

// listed gives the sessions that have a client id, and those of boards with no key yet.
func (ss *sessions) listed() iter.Seq[*session] {
	return func(yield func(*session) bool) {
		for _, s := range ss.byID {
			if !yield(s) {
				return
			}
		}
		for c := range ss.broker.clients {
			if c.keyTimer != nil && !yield(c.session) {
				return
			}
		}
	}
}

// Sessions lists up to limit sessions whose ids follow after, oldest first.
func (b *Broker) Sessions(after int64, limit int) []Session {
	var found []*session
	b.mu.Lock()
	for s := range b.sessions.listed() {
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
	for s := range b.sessions.listed() {
		found = s.key == id
		if !found {
			continue
		}
		was = b.describe(s)
		if c, ok := s.owner.(*client); ok {
			c.close(refusal(mqtt.AdministrativeAction, "the admin has ended its session"))
		}
		if !s.ended {
			b.sessions.end(s)
		}
		b.log.Warn("a session was ended by the admin", "client", s.label, "queued_bytes", was.Queued)
		break
	}
	err = b.finish(ctx, &pass{durable: true})
	b.withoutKeys(&was)
	return was, found, err
}
