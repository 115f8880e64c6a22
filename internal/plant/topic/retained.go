package topic

import (
	"maps"
	"net"
	"strconv"

	"sluice/internal/message"
)

// Retained says which retained messages of topics a connection's broker holds. It outlasts
// a stop, so that those of topics that have since left the config can be deleted: under
// a state of `online` they would pass for fresh.
type Retained struct {
	Broker string          `json:"broker"`
	Paths  map[string]bool `json:"paths"`
}

// Restore takes what Retained gave before a stop. It comes before any Connect.
func (t *Table) Restore(saved map[string]Retained) {
	for _, l := range t.lanes {
		l.retained = saved[l.name]
	}
}

// Retained gives a copy of the record, by connection.
func (t *Table) Retained() map[string]Retained {
	all := map[string]Retained{}
	for _, l := range t.lanes {
		if len(l.retained.Paths) > 0 {
			all[l.name] = Retained{l.retained.Broker, maps.Clone(l.retained.Paths)}
		}
	}
	return all
}

// RetainedVersion rises whenever Retained changes.
func (t *Table) RetainedVersion() uint64 { return t.retainedVersion }

// findObsolete runs when the connection comes up.
func (l *lane) findObsolete() {
	peer := l.peer.Load()
	if broker := net.JoinHostPort(peer.Address, strconv.Itoa(peer.Port)); broker != l.retained.Broker {
		l.retained = Retained{Broker: broker, Paths: map[string]bool{}}
	}
	used := map[string]bool{}
	for _, t := range l.table.order {
		used[t.config.Topic] = used[t.config.Topic] || t.config.Retain
	}
	for _, notice := range []*message.Publication{l.will, l.birth} {
		if notice != nil {
			used[notice.Topic] = true
		}
	}
	for path := range l.retained.Paths {
		if !used[path] {
			l.obsolete[path] = true
		}
	}
}

// recordRetained takes a retained publication that the broker has accepted.
func (l *lane) recordRetained(p *message.Publication) {
	held := len(p.Payload) > 0
	if l.retained.Paths[p.Topic] == held {
		return
	}
	if held {
		l.retained.Paths[p.Topic] = true
	} else {
		delete(l.retained.Paths, p.Topic)
	}
	l.table.retainedVersion++
}
