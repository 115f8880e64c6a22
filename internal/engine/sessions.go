package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sluice/internal/config"
	"sluice/internal/placement"
	"sluice/internal/storage/journal"
)

// leftLimit is how many earlier sessions a trigger remembers.
const leftLimit = 8

// session names one that a trigger has to itself at an outside broker. The zero
// value is none.
type session struct {
	Connection string `json:"connection"`
	// ClientID is empty if it is made from the connection's default.
	ClientID string `json:"client_id,omitempty"`
	// Clean means that it ends with its link.
	Clean bool `json:"clean,omitempty"`
}

// persistent gives the session if it outlasts its connection, and else none.
func (s session) persistent() placement.Session {
	if s.Clean {
		return placement.Session{}
	}
	return placement.Session{Connection: s.Connection, ClientID: s.ClientID}
}

// moveSession records the session that the config gives the trigger, and remembers
// the one before, in which the broker goes on queueing messages.
func (t *triggerElement) moveSession(cfg *config.Config) {
	r := &t.record
	var now session
	if c, outside := cfg.Connections.Get(r.Connection); outside && !c.SingleSession {
		now = (session{r.Connection, r.ClientID, c.CleanSession})
		if r.ClientID == "" && c.ClientID != "" {
			now.ClientID = c.ClientID + "_" + t.id
		}
	}
	if r.Session == now {
		return
	}
	left := slices.DeleteFunc(append([]session{r.Session}, r.Left...), func(s session) bool {
		return s.Connection == "" || s.Clean || s.Connection == now.Connection && s.ClientID == now.ClientID
	})
	r.Session, r.Left = now, nil
	if len(left) > 0 {
		r.Left = left[:min(len(left), leftLimit)]
	}
}

// clientID gives that of a trigger's session. It is empty if that was a default,
// and its connection has left the config.
func (a *assembly) clientID(t *triggerElement, s session) string {
	if through := a.endpoints[s.Connection]; s.ClientID == "" && through != nil {
		return through.defaultID + "_" + t.id
	}
	return s.ClientID
}

// inUse reports whether a trigger of the config has what was t's session. A
// connection that has left the config is taken to have been renamed.
func (a *assembly) inUse(t *triggerElement, s session) bool {
	id := a.clientID(t, s)
	for _, other := range a.triggers {
		if has := other.record.Session; id != "" && other.config != nil && has.Connection != "" && a.clientID(other, has) == id &&
			(a.endpoints[s.Connection] == nil || a.config.SameBroker(s.Connection, has.Connection)) {
			return true
		}
	}
	return false
}

// abandoned lists the earlier sessions of a trigger that none has now.
func (a *assembly) abandoned(t *triggerElement) []session {
	return slices.DeleteFunc(slices.Clone(t.record.Left), func(s session) bool { return a.inUse(t, s) })
}

// sessionsLeft counts the sessions that forgetting the trigger would end.
func (a *assembly) sessionsLeft(t *triggerElement) int {
	left, own := a.abandoned(t), t.record.Session
	if t.mode == Orphaned && own.Connection != "" && !own.Clean && !a.inUse(t, own) {
		left = append(left, own)
	}
	return len(slices.DeleteFunc(left, func(s session) bool { return a.endpoints[s.Connection] == nil }))
}

// abandonedNotice tells of those, or is empty.
func (a *assembly) abandonedNotice(t *triggerElement) string {
	left := a.abandoned(t)
	if len(left) == 0 {
		return ""
	}
	remedy := "or end it with sluice trigger forget " + t.name
	if a.endpoints[left[0].Connection] == nil {
		remedy = "or let it expire, and clear this notice with sluice trigger forget " + t.name
	}
	return fmt.Sprintf("its earlier session %s on connection %s may hold messages; change back to get them, %s",
		cmp.Or(a.clientID(t, left[0]), "with the default client id"), left[0].Connection, remedy)
}

// endAbandoned ends those that can still be reached.
func (a *assembly) endAbandoned(ctx context.Context, t *triggerElement) error {
	for _, s := range a.abandoned(t) {
		through := a.endpoints[s.Connection]
		for _, p := range t.parts {
			if through == nil || through.connection == nil || !p.Feeds {
				continue
			}
			id := a.clientID(t, s)
			if p.Home != "" {
				id += "_" + p.Home
			}
			if err := through.Forget(ctx, journal.Subscription{ClientID: id}); err != nil {
				return fmt.Errorf("trigger %s: its earlier session %s could not be ended: %w", t.name, id, err)
			}
		}
	}
	return nil
}
