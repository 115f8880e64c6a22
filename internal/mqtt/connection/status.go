package connection

import (
	"cmp"
	"errors"

	"sluice/internal/health"
)

// Status is what `sluice status` shows of a connection.
type Status struct {
	// State is true while every session that is needed is connected. The first try
	// of a new one, as when a trigger is enabled, is no failure beside those that are.
	health.Health
	// Notice says so if no session is needed, since State then proves nothing, or if
	// the broker cannot take publications exactly once.
	Notice string `json:"notice,omitempty"`
	// URL is the broker in use, or else the first, without credentials.
	URL  string `json:"url"`
	Host string `json:"broker_address"`
	Port int    `json:"port_number"`
	// Version is the one that is spoken, or empty while nothing is connected.
	Version  string `json:"version"`
	ClientID string `json:"client_id"`
	// Sessions is how many are needed, and Connected how many of them are up.
	Sessions  int `json:"sessions"`
	Connected int `json:"connected"`
	Counts
}

// Counts are since the connection started.
type Counts struct {
	// Unmatched counts the messages that no trigger's filter asks for.
	Unmatched uint64 `json:"unmatched"`
	// RetainedSkipped counts those that `retained` keeps from a trigger.
	RetainedSkipped uint64 `json:"retained_skipped"`
	// PassedOver counts those that were neither stored nor acknowledged, and that
	// the broker will not send again: at QoS 0, or in a clean session.
	PassedOver uint64 `json:"passed_over"`
	// SessionsLost counts the times that the broker had forgotten a session with
	// QoS 2 publications under way. Each trigger has a count of its own.
	SessionsLost uint64 `json:"sessions_lost"`
}

func (c *Counts) add(other Counts) {
	c.Unmatched += other.Unmatched
	c.RetainedSkipped += other.RetainedSkipped
	c.PassedOver += other.PassedOver
	c.SessionsLost += other.SessionsLost
}

// Status never waits for the network or the disk.
func (c *Connection) Status() Status {
	sessions := c.sessions()
	c.mu.Lock()
	status := Status{ClientID: c.options.ClientID, Sessions: len(sessions), Counts: c.past}
	c.mu.Unlock()
	if !c.enabled() {
		status.Error = errDisabled.Error()
	} else if len(sessions) == 0 {
		status.Notice = c.idleNotice()
	}
	a := c.config.addresses[0]
	for _, s := range sessions {
		s.mu.Lock()
		status.add(s.counts)
		status.Notice = cmp.Or(status.Notice, s.out.notice)
		problem := s.problem
		if s.in != nil {
			status.Connected++
			if status.Connected == 1 {
				a, status.Version = s.in.link.address, s.in.link.version.String()
			}
			problem = s.out.failure
		}
		s.mu.Unlock()
		if problem != nil && status.Error == "" && !errors.Is(problem, errStarting) {
			status.Error = problem.Error()
		}
	}
	if status.Error == "" && len(sessions) > 0 && status.Connected == 0 {
		status.Error = errStarting.Error()
	}
	status.State, status.URL, status.Host, status.Port = status.Error == "", a.String(), a.host, a.port
	return status
}
