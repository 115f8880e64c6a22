package sn

import (
	"time"

	"sluice/internal/mqtt"
)

const (
	// maxPending is how many messages are taken from the broker ahead of sending.
	maxPending = 16
	// maxRetries is how often a packet is sent again before its client is lost.
	maxRetries = 5
	// idlePoll is how often the broker is asked if an awake client has had all.
	idlePoll = 10 * time.Millisecond
)

// outgoing is the state of the messages on their way to a sender.
type outgoing struct {
	pending []delivery
	// unanswered was sent for the first of pending. Its kind is 0 if nothing was.
	unanswered packet
	retries    int
	retry      *time.Timer
	registerID uint16
	// probing means that a PINGREQ is with the broker, behind its last message.
	probing bool
}

// delivery is a message, or the PUBREL of one.
type delivery struct {
	mqtt.Publish
	release bool
}

// queue takes what the broker sent unasked.
func (s *sender) queue(frame mqtt.Frame) error {
	var d delivery
	var err error
	switch frame.Type {
	case mqtt.PINGRESP:
		s.probing = false
		if s.state == awake && len(s.pending) == 0 {
			s.sleep()
			s.send(packet{kind: pingresp})
		}
		return nil
	case mqtt.PUBREL:
		var ack mqtt.Ack
		err = ack.Decode(frame, mqtt.V5)
		d.ID, d.release = ack.ID, true
	default:
		err = d.Decode(frame, mqtt.V5)
	}
	s.pending = append(s.pending, d)
	return err
}

func (s *sender) listening() bool { return s.state == active || s.state == awake }

func (s *sender) sleep() {
	s.state = asleep
	s.link.Pause(true)
}

// resume starts again with what was unanswered when the sender stopped listening.
func (s *sender) resume() {
	s.link.Pause(false)
	s.unanswered, s.retries = packet{}, 0
}

// deliver sends pending messages until one needs an answer. An awake sender is
// told when it has had them all (section 6.14).
func (s *sender) deliver() {
	for s.listening() && s.unanswered.kind == 0 && len(s.pending) > 0 {
		p := s.packetFor(&s.pending[0])
		s.send(p)
		if p.kind == publish && p.flags.qos() == 0 {
			s.finish()
			continue
		}
		s.unanswered = p
		s.retry.Reset(s.gateway.retryAfter)
	}
	switch {
	case s.state != awake || len(s.pending) > 0 || s.probing:
	case s.link.Idle():
		s.probing = true
		s.write(mqtt.AppendPing(nil, mqtt.PINGREQ))
	default:
		s.retry.Reset(idlePoll)
	}
}

// packetFor gives the next step for d, which may be to register its topic.
func (s *sender) packetFor(d *delivery) packet {
	if d.release {
		return packet{kind: pubrel, id: d.ID}
	}
	form, id, told := s.topics.id(d.Topic)
	if !told {
		s.registerID = s.registerID%mqtt.MaxID + 1
		return packet{kind: register, topic: id, id: s.registerID, data: []byte(d.Topic)}
	}
	p := packet{kind: publish, flags: form | qosFlags(d.QoS), topic: id, id: d.ID, data: d.Payload}
	if d.Retained {
		p.flags |= retainFlag
	}
	if d.Duplicate {
		p.flags |= dupFlag
	}
	d.Duplicate = true
	return p
}

func (s *sender) finish() {
	s.pending[0] = delivery{}
	s.pending, s.unanswered, s.retries = s.pending[1:], packet{}, 0
}

func (s *sender) sendAgain() {
	if s.unanswered.kind == 0 || !s.listening() {
		return
	}
	s.retries++
	if s.retries > maxRetries {
		s.lose()
		return
	}
	if s.unanswered.kind == publish {
		s.unanswered.flags |= dupFlag
	}
	s.send(s.unanswered)
	s.retry.Reset(s.gateway.retryAfter)
}

// acknowledged acts on the sender's answer to one of our packets.
func (s *sender) acknowledged(p packet) {
	asked := s.unanswered
	if p.kind == puback && p.code == invalidTopic {
		s.topics.setTold(p.topic, false)
	}
	if asked.kind == 0 || p.id != asked.id || p.code == congestion {
		return
	}
	d := &s.pending[0]
	ack := mqtt.Ack{Type: mqtt.FirstAnswer(d.QoS), ID: d.ID}
	switch refusal := p.code != accepted && (p.kind == regack && asked.kind == register || p.kind == puback && asked.kind == publish); {
	case refusal && p.kind == puback && p.code == invalidTopic && s.retries < maxRetries:
		s.unanswered = packet{}
		s.retries++
		return
	case refusal:
		ack.Reason = mqtt.UnspecifiedError
	case p.kind == regack && asked.kind == register:
		s.topics.setTold(asked.topic, true)
		s.unanswered = packet{}
		return
	case p.kind == pubcomp && asked.kind == pubrel:
		ack.Type = mqtt.PUBCOMP
	case asked.kind == publish && (p.kind == puback && d.QoS == 1 || p.kind == pubrec && d.QoS == 2):
	default:
		return
	}
	if ack.ID != 0 {
		s.write(ack.Append(nil, mqtt.V5))
	}
	s.finish()
}
