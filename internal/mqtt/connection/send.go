package connection

import (
	"context"
	"fmt"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

const (
	// sendLimit is the size at which the sender writes what it has.
	sendLimit = 256 << 10
	// silentLimit2 is how many QoS 2 publications may be in flight before MQTT 5,
	// where a broker cannot name its limit. It is that of Mosquitto, which
	// acknowledges and drops what is above.
	silentLimit2 = 20
	// keptLimit is the bytes of QoS 2 publications that may be held for a resend.
	keptLimit = 4 << 20
)

// limits is what a link's broker takes.
type limits struct {
	inFlight, inFlight2 int
	packet              int
	qos                 byte
	retain              bool
}

func limitsOf(l *link, maxInFlight int) limits {
	props := l.connack.Props
	most := limits{
		inFlight:  min(maxInFlight, int(props.UintOr(mqtt.ReceiveMaximum, mqtt.MaxID))),
		inFlight2: mqtt.MaxID,
		packet:    int(min(props.UintOr(mqtt.MaximumPacketSize, mqtt.MaxLength), mqtt.MaxLength)),
		qos:       l.maxQoS(),
		retain:    l.offers(mqtt.RetainAvailable),
	}
	if l.version < mqtt.V5 {
		most.inFlight2 = silentLimit2
	}
	return most
}

// sendAll is the one goroutine that sends publications, so they leave in order.
// Each round takes all that the limits allow, commits the QoS 2 state that it
// depends on, and writes once.
func (o *outbound) sendAll(ctx context.Context, l *link) {
	var packets []byte
	var outcomes []outcome
	for {
		select {
		case <-o.wake:
		case <-l.alive.Done():
			return
		}
		o.s.mu.Lock()
		packets = o.fill(reuse(packets))
		outcomes, o.afterSend = o.afterSend, outcomes[:0]
		o.s.mu.Unlock()

		if err := o.commit(ctx); err != nil {
			l.end(err)
			return
		}
		if !l.write(packets) {
			return
		}
		if len(outcomes) > 0 {
			o.s.mu.Lock()
			for _, done := range outcomes {
				done.order.finish(done.index, done.err)
			}
			o.s.mu.Unlock()
			clear(outcomes)
		}
		if len(packets) >= sendLimit {
			sleep.Wake(o.wake)
		}
	}
}

// fill adds what may be sent now.
func (o *outbound) fill(packets []byte) []byte {
	for _, id := range o.releases {
		packets = mqtt.AppendAck(packets, mqtt.PUBREL, id)
	}
	o.releases = o.releases[:0]
	if o.window.Full() {
		o.releaseParked()
		o.forgetUnreported(o.unsent)
	}
	allowed := true
	for _, r := range o.orders {
		for r.next < r.limit && o.rejoin(r) {
		}
	}
	for allowed && len(o.resends) > 0 && len(packets) < sendLimit {
		packets, allowed = o.resend(packets, o.resends[0])
		if allowed {
			o.resends = o.resends[1:]
		}
	}
	for _, r := range o.orders {
		for allowed && r.next < r.limit && len(packets) < sendLimit {
			packets, allowed = o.sendNext(packets, r)
		}
	}
	o.published = o.published || len(packets) > 0
	return o.probe(o.releaseUnknownIDs(packets))
}

// rejoin settles an order's next publication if it has been here before, or has
// the order wait for its flight. It reports whether it had.
func (o *outbound) rejoin(r *order) bool {
	i := r.next
	p := &r.pubs[i]
	if !once(p) || !o.cursors[p.Call.Stream].Covers(p.Call) {
		return len(o.unreported) > 0 && o.resumeUnreported(r)
	}
	r.next, r.open = i+1, r.open+1
	if id, flying := o.calls[p.Call]; flying {
		f := &o.window.Get(id).Value
		f.order, f.index = r, i
		if f.kept.parked {
			f.kept.parked, o.resends = false, append(o.resends, id)
		}
	} else if reason, refused := o.refusals[p.Call]; refused {
		r.finish(i, message.Rejection(&explained{text: reason}))
	} else {
		r.finish(i, nil)
	}
	return true
}

// sendNext sends an order's next publication, and reports whether the limits allowed it.
func (o *outbound) sendNext(packets []byte, r *order) ([]byte, bool) {
	if o.rejoin(r) {
		return packets, true
	}
	i := r.next
	p := &r.pubs[i]
	packet := packetOf(p)
	if packet.QoS > o.limits.qos { // MQTT-3.2.2-11
		packet.QoS = o.limits.qos
		if p.QoS == 2 {
			o.notice = noticeOnlyQoS1
		}
		o.s.warnOnce("the broker does not offer the QoS that is asked for, so messages go out at its highest", "qos", packet.QoS)
	}
	if len(p.Props) > 0 && o.link.version < mqtt.V5 {
		o.s.warnOnce("the connection does not speak MQTT 5, so messages go out without their properties and expiry")
	}
	err := o.validate(&packet)
	if err == nil && (!o.maySend(p, packet.QoS) || packet.QoS > 0 && o.window.Full() || packet.QoS == 2 && o.keptBytes >= keptLimit) {
		return packets, false
	}
	r.next, r.open = i+1, r.open+1
	earlier, again := o.unreported[p.Call]
	if again {
		delete(o.unreported, p.Call)
		if err != nil || packet.QoS != 1 {
			o.window.Remove(earlier)
		}
	}
	switch {
	case err != nil:
		r.finish(i, err)
		return packets, true
	case again && packet.QoS == 1: // MQTT-4.4.0-1, MQTT-3.3.1-1
		f := &o.window.Get(earlier).Value
		*f = flight{order: r, index: i}
		packet.ID, packet.Duplicate = earlier, true
		o.count(f, true)
		o.isolate(earlier, p)
	case packet.QoS == 0:
		o.afterSend, o.proven = append(o.afterSend, outcome{order: r, index: i}), false
	default:
		f := flight{order: r, index: i}
		if packet.QoS == 2 {
			f.kept = keep(p)
		}
		o.count(&f, true)
		packet.ID = o.window.Add(mqtt.FirstAnswer(packet.QoS), f)
		if f.kept != nil {
			o.enter(packet.ID, f.kept)
		}
		o.isolate(packet.ID, p)
	}
	return packet.Append(packets, o.link.version), true
}

// resend sends a kept flight on a new link, and reports whether the limits allowed it.
func (o *outbound) resend(packets []byte, id uint16) ([]byte, bool) {
	f := o.window.Get(id)
	if f == nil || f.Value.kept == nil || f.Value.sent || f.Value.kept.parked {
		return packets, true
	}
	p := &f.Value.kept.Publication
	packet := packetOf(p)
	packet.ID, packet.Duplicate = id, f.Value.kept.again
	if err := o.validate(&packet); err != nil {
		o.endFlight(id, f, err)
		return packets, true
	}
	if !o.maySend(p, 2) {
		return packets, false
	}
	o.count(&f.Value, true)
	o.isolate(id, p)
	return packet.Append(packets, o.link.version), true
}

func packetOf(p *message.Publication) mqtt.Publish {
	return mqtt.Publish{Message: message.Message{Topic: p.Topic, Payload: p.Payload, Props: p.Props, QoS: p.QoS, Retained: p.Retain}}
}

func (o *outbound) maySend(p *message.Publication, qos byte) bool {
	return (qos < 2 || !o.unknownIDs.mustWait()) && o.mayGo(p) &&
		(qos == 0 || o.inFlight < o.limits.inFlight && o.inFlight2 < o.limits.inFlight2)
}

// validate rejects what would make the broker hang up.
func (o *outbound) validate(p *mqtt.Publish) error {
	err := mqtt.ValidTopic(p.Topic)
	switch size := p.PacketSize(o.link.version); {
	case err != nil:
	case size > o.limits.packet: // MQTT-3.2.2-15
		err = fmt.Errorf("its packet of %d bytes is above the broker's limit of %d; raise that, or send less", size, o.limits.packet)
	case p.Retained && !o.limits.retain: // MQTT-3.2.2-14
		err = fmt.Errorf("%v by the broker; set retain: false", mqtt.RetainNotSupported.Text())
	case p.QoS > o.limits.qos:
		err = fmt.Errorf("it was begun at QoS %d, which the broker no longer offers; replay it", p.QoS)
	default:
		return nil
	}
	return message.Rejection(fmt.Errorf("cannot publish to %.200q: %w", p.Topic, err))
}
