package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/trigger/stage"
)

// compileRemoved gives each trigger that has left the config the stages with which it
// finishes its backlog and closes its buffers. One that was disabled or suspended
// calls nothing until it is told to.
func (a *assembly) compileRemoved(old *assembly) {
	stages := map[string]string{}
	for name, t := range a.triggers {
		r, was := &t.record, old.triggers[name]
		switch {
		case !r.Removed || r.Mode != Enabled && (r.Mode != "" || r.Off):
		case old.config == a.config && was != nil && was.removed != nil && was.record.Stages == r.Stages:
			t.removed = was.removed
		case r.Stages == "":
			t.removed = a.unfinishable(name, errors.New("an earlier version of Sluice did not keep its stages"))
		default:
			stages[name] = r.Stages
		}
	}
	for name, removed := range a.config.Removed(stages, a.identities.name) {
		t := a.triggers[name]
		t.removed = &removed
		if removed.Err != nil {
			t.removed = a.unfinishable(name, removed.Err)
		}
		if t.clustered && removed.RunOn != "" && !strings.EqualFold(removed.RunOn, a.config.Node) {
			// Its services may write to that node's files.
			t.removed, t.elsewhere = nil, removed.RunOn
		}
	}
}

// unfinishable stands in for stages that cannot run, so that the waiting calls are
// still delivered, and the rest of the trigger's work becomes dead letters.
func (a *assembly) unfinishable(name string, cause error) *config.Removed {
	return &config.Removed{
		Config: a.config, Trigger: config.NoStages(),
		Err: fmt.Errorf("trigger %s has left the config, and cannot finish (%w); put it back and replay, "+
			"or replay with --to-trigger NAME", name, cause),
	}
}

// hasOwnSession reports whether a broker keeps a trigger's messages apart while it is away.
func (a *assembly) hasOwnSession(t *triggerElement) bool {
	through := a.endpoints[t.record.Connection]
	return through != nil && through.connection != nil && !through.config.SingleSession
}

// stragglers is how long a removed trigger waits for further messages. Only a single session
// goes on receiving, since its broker still sends what it took before it unsubscribed.
func (a *assembly) stragglers(t *triggerElement) time.Duration {
	if through := a.endpoints[t.record.Connection]; through != nil && through.connection != nil && through.config.SingleSession {
		return time.Duration(stage.Lull)
	}
	return 0
}

// canDeliver reports whether the stream runs its own stages, and any of its services is in the config.
func (s *stream) canDeliver() bool {
	for _, service := range s.services {
		if service != nil && s.plan.Failure == nil {
			return true
		}
	}
	return false
}
