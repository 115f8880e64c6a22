package sparkplug

import (
	"errors"
	"strings"
	"time"

	"sluice/internal/format/sparkplug/payload"
)

// maxBytes bounds what one trigger remembers of edge nodes.
const maxBytes = 128 << 20

// The estimated memory of a node and of a device, beside their names and births.
const nodeSize, deviceSize = 300, 150

var errFull = errors.New("the births that this trigger remembers would pass the limit of 128 MiB; " +
	"spread the groups over several triggers")

type nodeID struct{ group, node string }

// nodes is the decoder's state.
type nodes struct {
	byID map[nodeID]*node
	// changed lists the nodes that have changed since the state was last stored.
	changed []*node
	size    int
}

// node is what is known of one edge node.
type node struct {
	nodeID
	own     source
	devices map[string]*source
	// bdSeq is that of the last NBIRTH, and seq that of the last message.
	bdSeq, seq       uint64
	hasBdSeq, hasSeq bool
	// needsRebirth is set from a gap or an unknown metric until the next NBIRTH.
	needsRebirth bool
	requests     requests

	// changed means that the node is in nodes.changed. With rewrite all of it must be
	// stored, and otherwise only its numbers and changedDevices.
	changed, rewrite bool
	changedDevices   map[string]bool
}

// source is a sender of metrics: an edge node itself, or one of its devices. Its times
// are arrivals, in Unix nanoseconds.
type source struct {
	// birth is the last one, or nil. It is kept after a death, for replays.
	birth *birth
	// ended is when that birth stopped being in force, and 0 while it is.
	ended int64
	// reassigned is the last time that an alias or a name came to mean something else,
	// and relisted the last time that the list of metrics changed at all.
	reassigned, relisted int64
	// absent is set for a device that has had no birth since the last NBIRTH.
	absent bool
}

// alive reports whether the source's last birth is in force. s may be nil.
func (s *source) alive() bool { return s != nil && s.birth != nil && s.ended == 0 }

func (s *source) end(arrival int64) {
	if s.ended == 0 {
		s.ended = max(arrival, 1)
	}
}

// source finds the sender of a topic, or is nil. n may be nil.
func (n *node) source(device string) *source {
	switch {
	case n == nil:
		return nil
	case device == "":
		return &n.own
	}
	return n.devices[device]
}

// add starts to remember a node.
func (all *nodes) add(id nodeID) *node {
	n := &node{nodeID: nodeID{strings.Clone(id.group), strings.Clone(id.node)}, devices: map[string]*source{}}
	all.byID[n.nodeID] = n
	all.size += nodeSize + len(id.group) + len(id.node)
	return n
}

// touch marks a node's numbers for storing.
func (all *nodes) touch(n *node) {
	if !n.changed {
		n.changed = true
		all.changed = append(all.changed, n)
	}
}

// touchSource marks one source of a node for storing.
func (all *nodes) touchSource(n *node, device string) {
	all.touch(n)
	if device == "" {
		n.rewrite = true
		return
	}
	if n.changedDevices == nil {
		n.changedDevices = map[string]bool{}
	}
	n.changedDevices[strings.Clone(device)] = true
}

// put sets what is known of a source.
func (all *nodes) put(n *node, device string, s source) {
	old := n.source(device)
	if old == nil {
		old = new(source)
		n.devices[strings.Clone(device)] = old
		all.size += deviceSize + len(device)
	}
	all.size += s.birth.bytes() - old.birth.bytes()
	*old = s
}

func (all *nodes) forgetDevice(n *node, device string) {
	all.size -= deviceSize + len(device) + n.devices[device].birth.bytes()
	delete(n.devices, device)
}

// register puts a birth in force.
func (all *nodes) register(n *node, device string, b *birth, arrival int64) error {
	var was source
	if s := n.source(device); s != nil {
		was = *s
	}
	if all.size+b.size-was.birth.bytes() > maxBytes {
		return errFull
	}
	// What arrived between the end of one birth and the next was sent under the next.
	was.end(arrival)
	next := source{birth: b, reassigned: was.reassigned, relisted: was.relisted}
	if was.birth.conflicts(b) {
		next.reassigned = was.ended
	}
	if was.birth != nil && !was.birth.sameNames(b) {
		next.relisted = arrival
	}
	all.put(n, device, next)
	all.touchSource(n, device)
	return nil
}

// restart takes an NBIRTH. Each device must be born again after it, and one that was not
// after the NBIRTH before it is forgotten.
func (all *nodes) restart(n *node, p *payload.Payload, arrival int64) {
	n.bdSeq, n.hasBdSeq = bdSeq(p)
	n.seq, n.hasSeq, n.needsRebirth, n.requests.unanswered = p.Seq, p.HasSeq, false, false
	for name, device := range n.devices {
		if device.absent {
			all.forgetDevice(n, name)
		}
		device.absent = true
		device.end(arrival)
	}
	all.touchSource(n, "")
}

// bdSeq finds the number that ties a death to its birth.
func bdSeq(p *payload.Payload) (uint64, bool) {
	m, ok := p.Find(payload.BdSeq)
	return m.Bits, ok && (m.Slot == payload.IntSlot || m.Slot == payload.LongSlot)
}

// follow takes the sequence number of a message after the NBIRTH
// (payloads-sequence-num-incrementing).
func (n *node) follow(p *payload.Payload) {
	if !n.own.alive() || p.HasSeq && n.hasSeq && uint8(p.Seq) != uint8(n.seq+1) {
		n.needsRebirth = true
	}
	if p.HasSeq {
		n.seq, n.hasSeq = p.Seq, true
	}
}

// The limits on rebirth requests to one node. A node that is faulty, or of which the
// trigger gets only some messages, would otherwise be asked at every message.
const (
	// answerTime is how long a node has to answer before it is asked again.
	answerTime = int64(5 * time.Second)
	// After a burst of requests, one more is allowed in each requestInterval.
	requestBurst    = 5
	requestInterval = int64(30 * time.Second)
)

// requests limits a node's rebirth requests by their messages' arrival. It is not stored.
type requests struct {
	// last is the time of the last request, and repaid when a whole burst is allowed again.
	last, repaid int64
	unanswered   bool
}

// allow reports whether a request may go, and counts it if so.
func (r *requests) allow(now int64) bool {
	if now < r.last { // The clock was set back.
		*r = requests{}
	}
	if r.unanswered && now < r.last+answerTime || r.repaid-now > (requestBurst-1)*requestInterval {
		return false
	}
	*r = requests{last: now, repaid: max(r.repaid, now) + requestInterval, unanswered: true}
	return true
}
