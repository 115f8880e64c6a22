package connection

import (
	"context"
	"slices"

	"sluice/internal/message"
	"sluice/internal/storage/journal"
	"sluice/internal/wire"
)

// receiver is all that a session needs from a journal.
type receiver interface {
	// Append returns nil once the batch would survive a power cut. Only then may
	// an acknowledgement leave, since the broker will not send that message again.
	Append(ctx context.Context, b *message.Batch) error
	Session() []byte
	SetSource(journal.Source)
	SessionBusy()
	Full() error
}

// member is a trigger's part in a session.
type member struct {
	sub journal.Subscription
	to  receiver

	// sessionRecord runs ahead of the journal by what is not yet committed, so it is
	// read from there again for each link.
	sessionRecord
	// The reader adds to filling while the committer writes sealed.
	filling, sealed message.Batch
	// touched means that sessionRecord or filling may hold something to commit.
	touched bool
	// fresh forces a link's first commit, even of nothing. If another node has the
	// journal by now, that is how this one learns of it, before it replies.
	fresh bool
	// complaint is the refusal of a filter that was last logged.
	complaint string
	// notice says how the broker has been seen to fall short of exactly-once.
	notice string
	// heard means that a message has come since the process began.
	heard bool
}

// sessionRecord is what a trigger's journal keeps about its session, in every record.
type sessionRecord struct {
	// clientID and broker name the session. They are empty before the first.
	clientID, broker string
	// clean means that it ended with its link, and so cannot have been lost.
	clean  bool
	lost   uint64
	taken  unreleased
	routes []route
	// former holds earlier routes, newest first, for what the broker had queued.
	former [][]route
	// stale holds the subscriptions that the broker has yet to drop.
	stale []string
}

const recordFormat = 1

func (m *sessionRecord) append(dst []byte) []byte {
	dst = append(dst, recordFormat, flags(false, m.clean))
	dst = wire.AppendString(wire.AppendString(dst, m.clientID), m.broker)
	dst = appendRoutes(m.taken.ids.Append(wire.AppendUint(dst, m.lost)), m.routes)
	dst = wire.AppendUint(dst, uint64(len(m.former)))
	for _, routes := range m.former {
		dst = appendRoutes(dst, routes)
	}
	dst = wire.AppendUint(dst, uint64(len(m.stale)))
	for _, filter := range m.stale {
		dst = wire.AppendString(dst, filter)
	}
	return m.taken.appendDetails(dst)
}

// recall reads what append wrote. Anything else was left by another kind of
// source, before the trigger was edited, and says nothing of this session.
func recall(stored []byte) (m sessionRecord) {
	r := wire.NewReader(stored)
	if r.Byte() != recordFormat {
		return sessionRecord{}
	}
	set := r.Byte()
	m.clean = set&2 != 0
	m.clientID, m.broker, m.lost = r.String(), r.String(), r.Uint()
	m.taken.ids.Read(&r)
	m.routes = readRoutes(&r)
	for range r.Count() {
		m.former = append(m.former, readRoutes(&r))
	}
	for range r.Count() {
		m.stale = append(m.stale, r.String())
	}
	if r.Len() > 0 {
		m.taken.readDetails(&r)
	} else if set&1 != 0 { // A store of format 1 has one flag for all ids.
		m.taken.doubtAll()
	}
	if r.Err() != nil {
		return sessionRecord{}
	}
	return m
}

func flags(set ...bool) (b byte) {
	for i, on := range set {
		if on {
			b |= 1 << i
		}
	}
	return b
}

func appendRoutes(dst []byte, routes []route) []byte {
	dst = wire.AppendUint(dst, uint64(len(routes)))
	for i := range routes {
		r := &routes[i]
		widened := r.via != r.filter
		dst = append(dst, flags(r.held, r.seen, r.repeat, widened), r.qos, r.granted)
		dst = wire.AppendString(wire.AppendUint(dst, uint64(r.id)), r.filter)
		if widened {
			dst = wire.AppendString(dst, r.via)
		}
	}
	return dst
}

func readRoutes(r *wire.Reader) []route {
	routes := make([]route, r.Count())
	for i := range routes {
		set, qos, granted, id := r.Byte(), r.Byte(), r.Byte(), uint32(r.Uint())
		filter := r.String()
		via := filter
		if set&8 != 0 {
			via = r.String()
		}
		routes[i] = newRoute(filter, request{via, qos, id})
		routes[i].granted = granted
		routes[i].held, routes[i].seen, routes[i].repeat = set&1 != 0, set&2 != 0, set&4 != 0
	}
	return routes
}

// subscriptions lists all that the broker may hold for the trigger.
func (m *sessionRecord) subscriptions() []string {
	all := slices.Clone(m.stale)
	for _, r := range m.routes {
		all = include(all, r.via)
	}
	return all
}

func include(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

func exclude(list []string, s string) []string {
	return slices.DeleteFunc(list, func(other string) bool { return other == s })
}
