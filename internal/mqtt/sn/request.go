package sn

import (
	"cmp"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// maxRequests is how many of a sender's packets may await the broker's answer.
const maxRequests = 32

// request acts on a packet of a connected sender.
func (s *sender) request(p packet) {
	switch p.kind {
	case register:
		id, code := s.topics.register(string(p.data))
		s.send(packet{kind: regack, topic: id, id: p.id, code: code})
	case publish:
		s.publish(p)
	case pubrel:
		if id, ok := s.await(p); ok {
			s.write(mqtt.AppendAck(nil, mqtt.PUBREL, id))
		}
	case subscribe:
		s.subscribe(p)
	case unsubscribe:
		if filter, ok := p.filter(); !ok {
			s.send(packet{kind: unsuback, id: p.id})
		} else if id, ok := s.await(p); ok {
			s.write((&mqtt.Unsubscribe{ID: id, Filters: []string{filter}}).Append(nil, mqtt.V5))
		}
	case pingreq:
		if s.state == active {
			s.send(packet{kind: pingresp})
		} else {
			s.state = awake
			s.resume()
		}
	case willTopicUpd, willMsgUpd:
		s.updateWill(p)
	default:
		s.acknowledged(p)
	}
}

// await records that p is going to the broker, and gives its MQTT packet id. A
// packet that is sent again while the first is under way goes no further.
func (s *sender) await(p packet) (uint16, bool) {
	id := cmp.Or(p.id, mqtt.MaxID)
	if _, underWay := s.requests[id]; underWay || len(s.requests) >= maxRequests {
		return 0, false
	}
	p.data = nil
	s.requests[id] = p
	return id, true
}

func (s *sender) publish(p packet) {
	topic, known := s.topics.name(p.flags, p.topic)
	if !known {
		s.send(packet{kind: puback, topic: p.topic, id: p.id, code: invalidTopic})
		return
	}
	out := mqtt.Publish{Message: message.Message{Topic: topic, Payload: p.data, Retained: p.flags&retainFlag != 0}}
	if qos := p.flags.qos(); qos == 1 || qos == 2 {
		var ok bool
		out.ID, ok = s.await(p)
		if !ok {
			return
		}
		out.QoS = qos
	}
	s.write(out.Append(nil, mqtt.V5))
}

// filter is that of a SUBSCRIBE or UNSUBSCRIBE. There are no predefined topics.
func (p *packet) filter() (string, bool) {
	form := p.flags & topicBits
	return string(p.data), (form == namedTopic || form == shortTopic && len(p.data) == 2) && mqtt.ValidFilter(string(p.data)) == nil
}

func (s *sender) subscribe(p packet) {
	filter, ok := p.filter()
	code := byte(accepted)
	switch _, topic := mqtt.SplitShare(filter); {
	case !ok:
		code = invalidTopic
	case p.flags&topicBits == shortTopic:
		code = s.topics.useShort(filter)
	case !mqtt.HasWildcard(topic):
		p.topic, code = s.topics.register(topic)
	}
	if code != accepted {
		s.send(packet{kind: suback, id: p.id, code: code})
	} else if id, ok := s.await(p); ok {
		subs := []mqtt.Subscription{{Filter: filter, QoS: p.flags.qos() % unconnected}}
		s.write((&mqtt.Subscribe{ID: id, Subscriptions: subs}).Append(nil, mqtt.V5))
	}
}

func (s *sender) updateWill(p packet) {
	old, answer := s.will, packet{kind: willMsgResp}
	if p.kind == willTopicUpd {
		answer.kind = willTopicResp
		s.setWillTopic(p)
	} else {
		s.will.Payload = p.data
	}
	if will, valid := s.currentWill(); !valid || !s.link.SetWill(will) {
		s.will, answer.code = old, notSupported
	}
	s.send(answer)
}

// answer passes on the broker's answer to a request.
func (s *sender) answer(frame mqtt.Frame) error {
	var ack mqtt.Ack
	if frame.Type == mqtt.SUBACK || frame.Type == mqtt.UNSUBACK {
		var sub mqtt.Suback
		if err := sub.Decode(frame, mqtt.V5); err != nil {
			return err
		}
		ack = mqtt.Ack{ID: sub.ID, Reason: sub.Reasons[0]}
	} else if err := ack.Decode(frame, mqtt.V5); err != nil {
		return err
	}
	asked := s.requests[ack.ID]
	delete(s.requests, ack.ID)
	p := packet{kind: puback, id: asked.id, topic: asked.topic, code: returnCode(ack.Reason)}
	switch {
	case frame.Type == mqtt.SUBACK:
		p.kind = suback
		if p.code == accepted {
			p.flags = qosFlags(byte(ack.Reason))
		}
	case frame.Type == mqtt.UNSUBACK:
		p.kind = unsuback
	case frame.Type == mqtt.PUBCOMP:
		p.kind = pubcomp
	case frame.Type == mqtt.PUBREC && p.code == accepted:
		p.kind = pubrec
	}
	s.send(p)
	return nil
}
