package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"sluice/internal/expression"
	"sluice/internal/storage/journal"
	"sluice/internal/trigger/runner"
)

// TriggerStatus describes a trigger.
type TriggerStatus struct {
	Health
	Mode       Mode     `json:"mode" enum:"enabled,disabled,suspended,orphaned"`
	Nodes      []string `json:"nodes" doc:"The nodes that run it."`
	Connection string   `json:"connection" doc:"Empty for a trigger that runs on events."`
	Topics     []string `json:"topics" doc:"Its filters, or its events."`
	GrantedQoS byte     `json:"granted_qos"`
	runner.Counts
	SessionsLost uint64                     `json:"sessions_lost" doc:"How often the broker had forgotten its session, so that messages may be missing."`
	Disk         int64                      `json:"disk_bytes" doc:"What its backlog and dead letters take."`
	Notice       string                     `json:"notice,omitempty" doc:"Something to know, though it works."`
	Missing      []expression.MissingField  `json:"missing,omitempty" doc:"Fields that its expressions read and that messages keep lacking."`
	Services     map[string]runner.Delivery `json:"services"`
}

// streamStatus is what the node that runs a stream says of it.
type streamStatus struct {
	// Work is its lease, if it has one. Node is empty while none runs it.
	Trigger, Stream, Node, Work string
	Source                      journal.Source
	Runner                      runner.Status
}

func (e *Engine) ownStreams() []streamStatus {
	a := e.current.Load()
	all := make([]streamStatus, 0, len(a.streams))
	for name, s := range a.streams {
		all = append(all, streamStatus{s.trigger.name, name, a.config.Node, s.work, s.runner.Journal().Source(), s.runner.Status()})
	}
	return all
}

// streamStatuses gives those of each trigger by their names, from every node.
func (e *Engine) streamStatuses() map[string]map[string]streamStatus {
	all := e.ownStreams()
	if e.cluster != nil {
		all = e.cluster.withOthers(all)
	}
	byTrigger := map[string]map[string]streamStatus{}
	for _, s := range all {
		if byTrigger[s.Trigger] == nil {
			byTrigger[s.Trigger] = map[string]streamStatus{}
		}
		byTrigger[s.Trigger][s.Stream] = s
	}
	return byTrigger
}

// awaited reports whether a trigger should be subscribed, here or in the cluster.
func (t *triggerElement) awaited() bool {
	return (t.mode == Enabled || t.mode == Suspended) && (t.elsewhere == "" || t.clustered)
}

// unsubscribed says why messages do not reach a trigger, or is empty.
func (e *Engine) unsubscribed(t *triggerElement, streams map[string]streamStatus) string {
	if t.clustered {
		if err := e.cluster.trouble(); err != nil {
			return err.Error()
		}
	}
	for _, p := range t.parts {
		s := streams[p.name]
		switch runs := s.Node != ""; {
		case p.last:
		case !runs && t.elsewhere != "":
			return fmt.Sprintf("it runs only on node %s, which does not answer", t.elsewhere)
		case !runs:
			return "no node is running it just now; one takes over within seconds"
		case !p.feeds:
		case s.Source.Error != "":
			return s.Source.Error
		case !s.Source.Listening:
			return "it is waiting for connection " + t.record.Connection
		}
	}
	return ""
}

func (e *Engine) triggerStatus(a *assembly, t *triggerElement, streams map[string]streamStatus) TriggerStatus {
	s := TriggerStatus{
		Mode: t.mode, Nodes: []string{}, Connection: t.record.Connection, Topics: append([]string{}, t.record.Filters...),
		Services: map[string]runner.Delivery{},
	}
	failure := ""
	for _, p := range t.parts {
		if stream, runs := streams[p.name]; runs {
			s.add(&stream)
			if failure = cmp.Or(failure, stream.Runner.Failure); p.feeds {
				s.GrantedQoS = stream.Source.GrantedQoS
			}
		}
	}
	for _, backend := range e.backends() {
		s.Dead += uint64(backend.Tally(t.name).Count)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Services)) {
		if d := s.Services[name]; d.Pending == 0 && t.config != nil && !slices.Contains(t.config.Service, name) {
			delete(s.Services, name)
		} else if d.Pending > 0 && d.Error != "" && s.Notice == "" {
			s.Notice = fmt.Sprintf("calls wait for service %s: %s", name, d.Error)
		}
	}
	s.Notice = cmp.Or(s.Notice, a.abandonedNotice(t))

	switch {
	case t.mode == Orphaned:
		s.Error = "it has left the config, and its session and data are kept; put it back, or end them with sluice trigger forget " + t.name
	case t.mode == Disabled && t.record.Mode == "":
		s.Error = "it has enabled: false in the config"
	case t.mode == Disabled:
		s.Error = "it is disabled; start it with sluice trigger enable " + t.name
	case !t.awaited():
		s.Error = fmt.Sprintf("it runs only on node %s, and this is %s", t.elsewhere, a.config.Node)
	default:
		if s.Error = cmp.Or(failure, e.unsubscribed(t, streams)); s.Error == "" && t.mode == Suspended {
			s.Error = "it is suspended, and keeps its messages; go on with sluice trigger resume " + t.name
		}
	}
	s.State = s.Error == ""
	return s
}

func (s *TriggerStatus) add(stream *streamStatus) {
	r := &stream.Runner
	if stream.Node != "" && !slices.Contains(s.Nodes, stream.Node) {
		s.Nodes = append(s.Nodes, stream.Node)
	}
	s.Received += r.Received
	s.Backlog += r.Backlog
	s.Filtered += r.Filtered
	s.Buffered += r.Buffered
	s.Discarded += r.Discarded
	s.Forgotten += r.Forgotten
	s.Calls += r.Calls
	s.Disk += r.Disk
	s.SessionsLost += stream.Source.SessionsLost
	if s.Notice = cmp.Or(s.Notice, r.Notice); s.Missing == nil {
		s.Missing = r.Missing
	}
	for name, more := range r.Services {
		d := s.Services[name]
		d.Error, d.Age = cmp.Or(d.Error, more.Error), max(d.Age, more.Age)
		d.State = d.Error == ""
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
