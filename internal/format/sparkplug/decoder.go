package sparkplug

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sluice/internal/format/codec"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/message"
	"sluice/internal/value"
)

// decoder follows the sessions of edge nodes. A replayed dead letter is out of order,
// so it reads the state and never changes it.
type decoder struct {
	*Format
	nodes
	readers value.Scratch[reader]
}

// Decode implements codec.Decoder.
func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	topic, err := payload.ParseTopic(in.Topic)
	if err != nil {
		return value.Null(), err
	}
	if len(in.Payload) == 0 && topic.Kind != payload.DDEATH {
		return value.Null(), codec.Ignored("an empty message only clears a retained one")
	}
	if topic.Kind == payload.STATE {
		return d.hostState(topic.Host, in.Payload)
	}
	n := d.byID[nodeID{topic.Group, topic.Node}]
	isCommand := topic.Kind == payload.NCMD || topic.Kind == payload.DCMD
	if n == nil && !in.Replay && !isCommand {
		if d.size > maxBytes {
			return value.Null(), errFull
		}
		n = d.add(nodeID{topic.Group, topic.Node})
	}
	v, err := d.decode(in, &topic, n)
	if !in.Replay && !isCommand && topic.Kind != payload.NDEATH && !isImplied(in) {
		d.touch(n)
		d.requestRebirth(in, n)
	}
	return v, err
}

func (d *decoder) decode(in *codec.Input, topic *payload.Topic, n *node) (value.Value, error) {
	p, err := payload.ParseCompressed(in.Payload, d.limit)
	r := d.readers.For(p.Size())
	if err == nil {
		err = r.begin(&p, in.Arrival)
	}
	isBirth := topic.Kind == payload.NBIRTH || topic.Kind == payload.DBIRTH
	if s := n.source(topic.Device); isBirth && !in.Replay && s != nil {
		// The old aliases end here, even if this birth cannot be read.
		s.end(in.Arrival)
		d.touchSource(n, topic.Device)
	}
	if err != nil {
		return value.Null(), err
	}
	switch topic.Kind {
	case payload.NBIRTH, payload.DBIRTH:
		err = d.birth(r, in, topic, n, &p)
	case payload.NDEATH, payload.DDEATH:
		err = d.death(r, in, topic, n, &p)
	case payload.NDATA, payload.DDATA:
		if !in.Replay {
			n.follow(&p)
		}
		err = d.data(r, in, topic, n, &p)
		if _, unknown := errors.AsType[*unresolved](err); !in.Replay && (unknown || !n.source(topic.Device).alive()) {
			n.needsRebirth = true
		}
	default:
		err = d.data(r, in, topic, n, &p)
	}
	if err != nil {
		return value.Null(), err
	}
	return r.message(topic, &p)
}

func (d *decoder) birth(r *reader, in *codec.Input, topic *payload.Topic, n *node, p *payload.Payload) error {
	if !in.Replay && topic.Kind == payload.NBIRTH {
		d.restart(n, p, in.Arrival)
	} else if !in.Replay {
		n.follow(p)
	}
	// A value that cannot be read makes the birth a dead letter, but its names still hold.
	err := r.metrics(p.Metrics(), nil)
	if _, unknown := errors.AsType[*unresolved](err); unknown {
		err = fmt.Errorf("%w, which a birth must state; check the sender", err)
	}
	if in.Replay {
		return err
	}
	b, damaged := readBirth(p.Metrics(), 0, new(int))
	if damaged != nil {
		return damaged
	}
	return errors.Join(d.register(n, topic.Device, b.withStored(), in.Arrival), err)
}

// data reads the metrics of a data message or a command by the sender's birth.
func (d *decoder) data(r *reader, in *codec.Input, topic *payload.Topic, n *node, p *payload.Payload) error {
	s := n.source(topic.Device)
	var b *birth
	reason := "no birth of it has arrived"
	switch {
	case s == nil || s.birth == nil:
	case in.Replay && in.Arrival < s.reassigned:
		reason = "a later birth has changed the meaning of its aliases"
	case s.ended != 0 && (!in.Replay || in.Arrival >= s.ended):
		// The next birth may have been missed, and may have given out the aliases anew.
		reason = "its last birth is no longer in force"
	default:
		b, reason = s.birth, "its birth does not say"
	}
	err := r.metrics(p.Metrics(), b)
	if _, unknown := errors.AsType[*unresolved](err); !unknown {
		return err
	}
	remedy := "Sluice asks the edge node for a rebirth; replay this dead letter after that"
	switch {
	case in.Replay && s != nil && in.Arrival < s.reassigned:
		remedy = "this dead letter cannot be replayed"
	case !d.Rebirth || in.Replay || topic.Kind == payload.NCMD || topic.Kind == payload.DCMD:
		remedy = "replay this dead letter after the edge node's next birth"
	}
	return fmt.Errorf("%s: %w, and %s; %s", sender(topic), err, reason, remedy)
}

func sender(t *payload.Topic) string {
	if t.Device != "" {
		return fmt.Sprintf("device %s/%s/%s", t.Group, t.Node, t.Device)
	}
	return fmt.Sprintf("edge node %s/%s", t.Group, t.Node)
}

// death gives the metrics of the sender's birth as stale.
func (d *decoder) death(r *reader, in *codec.Input, topic *payload.Topic, n *node, p *payload.Payload) error {
	s := n.source(topic.Device)
	if topic.Kind == payload.NDEATH {
		// A will's own timestamp is that of the CONNECT
		// (operational-behavior-edge-node-termination-host-action-ndeath-node-offline).
		r.time = arrivalTime(in.Arrival)
	}
	switch {
	case in.Replay && s != nil && in.Arrival < s.relisted:
		return fmt.Errorf("%s has had a birth with other metrics since this death; this dead letter cannot be replayed", sender(topic))
	case in.Replay:
	case topic.Kind == payload.NDEATH:
		err := d.nodeDeath(in, topic, n, p)
		if err != nil {
			return err
		}
	default:
		if !isImplied(in) {
			n.follow(p)
		}
		if s != nil {
			s.end(in.Arrival)
			d.touchSource(n, topic.Device)
		}
	}
	if s != nil {
		s.birth.appendStale(r)
	}
	return nil
}

// nodeDeath ends a node's session, and implies a DDEATH for each of its devices
// (operational-behavior-edge-node-termination-host-action-ndeath-devices-offline).
func (d *decoder) nodeDeath(in *codec.Input, topic *payload.Topic, n *node, p *payload.Payload) error {
	number, numbered := bdSeq(p)
	switch {
	case numbered && n.hasBdSeq && number != n.bdSeq && n.own.alive():
		return codec.Ignored(fmt.Sprintf("the death has bdSeq %d, and the present session has %d", number, n.bdSeq))
	case numbered && n.hasBdSeq && number == n.bdSeq && n.own.ended != 0:
		return codec.Ignored("this death has been reported already")
	}
	n.bdSeq, n.hasBdSeq, n.needsRebirth = number, numbered, false
	n.own.end(in.Arrival)
	d.touchSource(n, "")
	for _, name := range slices.Sorted(maps.Keys(n.devices)) {
		if n.devices[name].alive() {
			death := payload.Topic{Kind: payload.DDEATH, Group: topic.Group, Node: topic.Node, Device: name}
			in.Implied = append(in.Implied, message.Message{Topic: death.String()})
		}
	}
	return nil
}

// isImplied tells a DDEATH that nodeDeath made. One from a node has a seq, so it is never empty.
func isImplied(in *codec.Input) bool { return len(in.Payload) == 0 }

func (d *decoder) requestRebirth(in *codec.Input, n *node) {
	if !n.needsRebirth || !d.Rebirth || !n.requests.allow(in.Arrival) {
		return
	}
	// A command has QoS 0 and is not retained (payloads-ncmd-qos, payloads-ncmd-retain).
	in.Publish = append(in.Publish, message.Publication{
		Topic:   payload.Topic{Kind: payload.NCMD, Group: n.group, Node: n.node}.String(),
		Payload: payload.RebirthRequest(uint64(in.Arrival / int64(time.Millisecond))),
	})
}

func (d *decoder) hostState(host string, data []byte) (value.Value, error) {
	state, err := payload.ParseHostState(data)
	if err != nil {
		return value.Null(), err
	}
	r := d.readers.For(0)
	r.Reset()
	r.time, err = payload.Time(state.Timestamp)
	r.head(&payload.Topic{Kind: payload.STATE})
	r.Field("host", value.String(host))
	r.Field("online", value.Bool(state.Online))
	return r.Object(0), err
}
