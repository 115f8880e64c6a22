package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/internal/config"
	"sluice/internal/expression"
	"sluice/internal/health"
	"sluice/internal/storage/journal"
	"sluice/internal/trigger"
	"sluice/internal/trigger/runner"
)

// TriggerStatus describes a trigger.
type TriggerStatus struct {
	health.Health
	Mode       Mode     `json:"mode" enum:"enabled,disabled,suspended,orphaned"`
	Nodes      []string `json:"nodes" doc:"The nodes that run it."`
	Input      string   `json:"input" doc:"Its kind of input: mqtt, event, webhook or schedule."`
	Connection string   `json:"connection" doc:"Empty unless its input is mqtt."`
	Address    string   `json:"address,omitempty" doc:"Where this node listens for its webhook."`
	Topics     []string `json:"topics" doc:"Its filters, its events, or the topic of its messages."`
	Subscribed bool     `json:"subscribed" doc:"Whether messages can arrive now."`
	GrantedQoS byte     `json:"granted_qos" doc:"It holds only while the trigger is subscribed."`
	runner.Counts
	SessionsLost uint64                     `json:"sessions_lost" doc:"How often the broker had forgotten its session, so that messages may be missing."`
	SessionsLeft int                        `json:"sessions_left,omitempty" doc:"The sessions that it no longer uses, in which a broker may still queue messages."`
	Disk         int64                      `json:"disk_bytes" doc:"What its backlog and dead letters take."`
	Notice       string                     `json:"notice,omitempty" doc:"Something to know, though it works."`
	Missing      []expression.MissingField  `json:"missing,omitempty" doc:"Fields that its expressions read and that messages keep lacking."`
	Services     map[string]runner.Delivery `json:"services"`
	Stages       []trigger.StageStatus      `json:"stages,omitempty" doc:"Its stages in order, while it runs."`
	// off is set if the trigger is disabled, or runs on another lone node.
	off bool
}

// Fault leaves out a trigger that is not meant to run.
func (s TriggerStatus) Fault() health.Health {
	if s.off {
		return health.Of("")
	}
	return s.Health
}

// streamStatus is what the node that runs a stream says of it.
type streamStatus struct {
	// Trigger is an id, and so are the keys of Runner.Services. Work is its lease,
	// if it has one. Node is empty while none runs it.
	Trigger, Stream, Node, Work string
	Source                      journal.Source
	Runner                      runner.Status
	// Paused is set while its backlog is meant to wait.
	Paused bool
	// Stall says so if its backlog is not moving.
	Stall health.Health
}

func (e *Engine) ownStreams() []streamStatus {
	a := e.current.Load()
	all := make([]streamStatus, 0, len(a.streams))
	now := time.Now()
	for name, s := range a.streams {
		t := a.triggers[s.trigger.name]
		status := streamStatus{
			Trigger: s.trigger.id, Stream: name, Node: a.config.Node, Work: s.Lease,
			Source: s.runner.Journal().Source(), Runner: s.runner.Status(),
			Paused: t == nil || t.record.Mode == Suspended || t.mode == Disabled,
		}
		if err := s.follower.Failure(); err != nil {
			status.Runner.Failure = "a partition cannot read the journal: " + err.Error()
		}
		e.stalls.mark(&status, now)
		all = append(all, status)
	}
	return all
}

// streamStatuses gives those of each trigger's id by their names, from every node.
func (e *Engine) streamStatuses() map[string]map[string]streamStatus {
	all := e.nodes.withOthers(e.ownStreams())
	byTrigger := map[string]map[string]streamStatus{}
	for _, s := range all {
		if byTrigger[s.Trigger] == nil {
			byTrigger[s.Trigger] = map[string]streamStatus{}
		}
		byTrigger[s.Trigger][s.Stream] = s
	}
	return byTrigger
}

// shouldListen reports whether a trigger should be subscribed, here or in the cluster.
func (t *triggerElement) shouldListen() bool {
	return (t.mode == Enabled || t.mode == Suspended) && (t.elsewhere == "" || t.clustered)
}

// unsubscribed says why messages do not reach a trigger, or is empty.
func (e *Engine) unsubscribed(t *triggerElement, streams map[string]streamStatus) string {
	if t.clustered {
		if err := e.cluster.failing(); err != nil {
			return err.Error()
		}
	}
	for _, p := range t.parts {
		s := streams[p.Name]
		switch runs := s.Node != ""; {
		case p.Drains:
		case !runs && t.elsewhere != "":
			return fmt.Sprintf("it runs only on node %s, which does not answer", t.elsewhere)
		case !runs:
			return "no node is running it just now; one takes over within seconds"
		case !p.Feeds:
		case s.Source.Error != "":
			return s.Source.Error
		case !s.Source.Listening && t.record.Connection == "":
			return "its input is starting"
		case !s.Source.Listening:
			return "it is waiting for connection " + t.record.Connection
		}
	}
	return ""
}

func (e *Engine) triggerStatus(a *assembly, t *triggerElement, streams map[string]streamStatus) TriggerStatus {
	s := TriggerStatus{
		Mode: t.mode, Nodes: []string{}, Input: t.record.Input, Connection: t.record.Connection,
		Topics: append([]string{}, t.record.Filters...), Services: map[string]runner.Delivery{},
	}
	failure, inputNotice, stall := "", "", health.Of("")
	for _, p := range t.parts {
		if stream, runs := streams[p.Name]; runs {
			s.add(&stream, a.identities)
			failure = cmp.Or(failure, stream.Runner.Failure)
			if stream.Stall.Blocking {
				stall = stream.Stall
			}
			if p.Feeds {
				s.Subscribed = s.Subscribed || stream.Source.Listening && t.shouldListen()
				s.GrantedQoS, inputNotice = stream.Source.GrantedQoS, cmp.Or(inputNotice, stream.Source.Notice)
			}
		}
	}
	for _, backend := range e.nodes.backends() {
		s.Dead += uint64(backend.Tally(t.id).Count)
	}
	maps.DeleteFunc(s.Services, func(_ string, d runner.Delivery) bool { return t.config == nil && d.Calls == 0 })
	for _, name := range slices.Sorted(maps.Keys(s.Services)) {
		if d := s.Services[name]; d.Pending == 0 && t.config != nil && !slices.Contains(t.config.Services(), name) {
			delete(s.Services, name)
		} else if d.Pending > 0 && d.Error != "" && s.Notice == "" {
			s.Notice = fmt.Sprintf("calls wait for service %s: %s", name, d.Error)
		}
		// A service in the config shows its own problem.
		if d := s.Services[name]; d.Blocking && a.services[name] == nil {
			stall = stall.Or(health.Of(fmt.Sprintf("calls wait for service %s: %s", name, d.Error)).Blocks())
		}
	}
	s.Notice = cmp.Or(s.Notice, a.abandonedNotice(t), inputNotice)
	if a.webhooks != nil && t.config != nil && t.config.Input().Traits().Posted {
		s.Address = a.webhooks.Addr()
	}
	s.SessionsLeft = a.sessionsLeft(t)

	s.off = t.mode == Disabled || t.mode != Orphaned && !t.shouldListen()
	s.Health = health.Of(t.whyNotRunning(a.config.Node))
	if !s.off {
		why := failure
		if t.shouldListen() {
			why = cmp.Or(failure, e.unsubscribed(t, streams))
		}
		s.Health = health.Of(why).Blocks().Or(stall).Or(s.Health)
	}
	return s
}

// whyNotRunning says how the trigger's mode or its node keeps it from running, or is empty.
func (t *triggerElement) whyNotRunning(node string) string {
	switch {
	case t.mode == Orphaned && t.record.Removed && t.removed == nil && t.elsewhere == "":
		return "it has left the config while it was not running, and its session and data are kept; put it back, " +
			"let it finish with sluice trigger resume " + t.name + ", or end them with sluice trigger forget " + t.name
	case t.mode == Orphaned:
		return "it has left the config, and finishes the work that it had; put it back, give its new name was: " + t.name +
			", or end its session and data with sluice trigger forget " + t.name
	case t.mode == Disabled && t.record.Mode == "":
		return "it has enabled: false in the config"
	case t.mode == Disabled:
		return "it is disabled; start it with sluice trigger enable " + t.name
	case !t.shouldListen():
		return fmt.Sprintf("it runs only on node %s, and this is %s", t.elsewhere, node)
	case t.mode == Suspended:
		return "it is suspended, and keeps its messages; go on with sluice trigger resume " + t.name
	}
	return ""
}

func (s *TriggerStatus) add(stream *streamStatus, names *identities) {
	r := &stream.Runner
	if stream.Node != "" && !slices.Contains(s.Nodes, stream.Node) {
		s.Nodes = append(s.Nodes, stream.Node)
	}
	s.addStages(r.Stages)
	s.Received += r.Received
	s.Backlog += r.Backlog
	s.Filtered += r.Filtered
	s.Buffered += r.Buffered
	s.Discarded += r.Discarded
	s.Forgotten += r.Forgotten
	s.Calls += r.Calls
	s.Disk += r.Disk
	s.SessionsLost += stream.Source.SessionsLost
	s.Notice = cmp.Or(s.Notice, r.Notice)
	if s.Missing == nil {
		s.Missing = r.Missing
	}
	for id, more := range r.Services {
		name := names.name(config.Services, id)
		d, known := s.Services[name]
		if !known {
			d.Health = health.Of("")
		}
		d.Health, d.Age = d.Or(more.Health), max(d.Age, more.Age)
		d.Calls += more.Calls
		d.Delivered += more.Delivered
		d.Pending += more.Pending
		d.Dead += more.Dead
		d.Discarded += more.Discarded
		d.Waited += more.Waited
		d.Timed += more.Timed
		s.Services[name] = d
	}
}

// addStages adds the counts of one stream's stages. It goes by their names, since during a
// reload two nodes may have different lists.
func (s *TriggerStatus) addStages(stages []trigger.StageStatus) {
	for _, more := range stages {
		i := slices.IndexFunc(s.Stages, func(known trigger.StageStatus) bool { return known.Name == more.Name })
		if i < 0 {
			s.Stages = append(s.Stages, more)
			continue
		}
		s.Stages[i].Entered += more.Entered
		s.Stages[i].Keys += more.Keys
		s.Stages[i].Buffered += more.Buffered
	}
}
