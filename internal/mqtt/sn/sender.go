package sn

import (
	"bytes"
	"context"
	"errors"
	"math"
	"net/netip"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// connectTime is how long a sender has from CONNECT to its last word on the will.
const connectTime = 30 * time.Second

var errAbandoned = errors.New("the sender broke the protocol, or another has its address")

// state is a sender's, as in section 6.14.
type state int

const (
	unknown state = iota
	givingWill
	dialing
	active
	asleep
	awake
	gone
)

// sender is one MQTT-SN client. One goroutine has all of it, but for address.
type sender struct {
	gateway *Gateway
	id      string
	pass    Pass
	inbox   chan packet
	// abandon ends it as if it were lost.
	abandon func()
	// address is guarded by the gateway's lock.
	address netip.AddrPort

	state state
	// hello is its last CONNECT.
	hello packet
	will  message.Publication
	// patience is how long it may be silent, or 0 for ever.
	patience time.Duration
	silence  *time.Timer

	link   Link
	frames <-chan mqtt.Frame
	topics topics
	// requests are its packets that the broker has yet to answer, by packet id.
	requests map[uint16]packet
	outgoing
}

func (s *sender) run(ctx context.Context) {
	defer s.pass.Release()
	defer s.abandon()
	s.silence, s.retry = time.NewTimer(connectTime), time.NewTimer(math.MaxInt64)
	for s.state != gone {
		frames := s.frames
		if len(s.pending) >= maxPending {
			frames = nil
		}
		select {
		case p := <-s.inbox:
			s.fromClient(p)
			s.heard()
		case frame, ok := <-frames:
			if !ok || s.fromBroker(frame) != nil {
				s.end(packet{kind: disconnect})
			}
		case <-s.retry.C:
			s.sendAgain()
		case <-s.silence.C:
			s.lose()
		case <-ctx.Done():
			if !errors.Is(context.Cause(ctx), errAbandoned) {
				s.drain()
			}
			s.lose()
		}
		s.deliver()
	}
}

// drain passes on the answers that a stopping broker still owes.
func (s *sender) drain() {
	for s.frames != nil {
		frame, ok := <-s.frames
		s.pending = nil
		if !ok || s.fromBroker(frame) != nil {
			s.end(packet{kind: disconnect})
		}
	}
}

func (s *sender) heard() {
	if s.patience == 0 {
		s.silence.Stop()
	} else {
		s.silence.Reset(s.patience)
	}
}

func (s *sender) send(p packet) {
	s.gateway.mu.Lock()
	to := s.address
	s.gateway.mu.Unlock()
	s.gateway.send(p, to)
}

// write ignores failure, which shows as the end of the frames.
func (s *sender) write(mqttPacket []byte) { _, _ = s.link.Write(mqttPacket) }

// lose drops the link, so that the broker publishes the will.
func (s *sender) lose() {
	s.gateway.forget(s)
	s.hangUp()
	s.state = gone
}

// end is lose with a last word, after which the sender may at once connect again.
func (s *sender) end(last packet) {
	s.lose()
	s.send(last)
}

func (s *sender) hangUp() {
	if s.link != nil {
		_ = s.link.Close()
		for range s.frames { //nolint:revive // The reading goroutine must be able to end.
		}
	}
	s.link, s.frames = nil, nil
}

// sayGoodbye closes the link with no will.
func (s *sender) sayGoodbye() {
	if s.link != nil {
		s.write((&mqtt.Disconnect{}).Append(nil, mqtt.V5))
		s.hangUp()
	}
}

// tolerance is the half again that section 7.2 allows for short timers.
func tolerance(seconds uint16) time.Duration { return time.Duration(seconds) * time.Second * 3 / 2 }

func (s *sender) fromClient(p packet) {
	switch {
	case p.kind == connect && s.state != dialing:
		s.hello, s.patience = p, connectTime
		if p.flags&willFlag == 0 {
			s.connect()
		} else {
			s.state = givingWill
			s.send(packet{kind: willTopicReq})
		}
	case p.kind == disconnect && p.seconds > 0 && s.state >= active:
		s.patience = tolerance(p.seconds)
		s.sleep()
		s.send(packet{kind: disconnect})
	case p.kind == disconnect:
		s.sayGoodbye()
		s.end(packet{kind: disconnect})
	case s.state == givingWill && p.kind == willTopic:
		s.setWillTopic(p)
		if len(p.data) == 0 {
			s.connect()
		} else {
			s.send(packet{kind: willMsgReq})
		}
	case s.state == givingWill && p.kind == willMsg:
		s.will.Payload = p.data
		s.connect()
	case s.state >= active:
		s.request(p)
	}
}

func (s *sender) setWillTopic(p packet) {
	s.will.Topic, s.will.QoS, s.will.Retain = string(p.data), min(p.flags.qos(), 2), p.flags&retainFlag != 0
}

// currentWill gives the will, or nil, and whether it is valid.
func (s *sender) currentWill() (*message.Publication, bool) {
	if s.will.Topic == "" {
		return nil, true
	}
	return new(s.will), mqtt.ValidTopic(s.will.Topic) == nil
}

// connect acts on a CONNECT whose will, if any, has been given. One that is not
// clean goes on with the link that it has, as after a sleep (section 6.3).
func (s *sender) connect() {
	clean := s.hello.flags&cleanFlag != 0
	if clean {
		s.sayGoodbye()
		if s.hello.flags&willFlag == 0 {
			s.will = message.Publication{}
		}
	}
	will, valid := s.currentWill()
	switch {
	case !valid || s.link != nil && !s.link.SetWill(will):
		s.end(packet{kind: connack, code: notSupported})
	case s.link != nil:
		s.topics.forgetTold()
		s.activate()
	default:
		s.dial(clean, will)
	}
}

func (s *sender) dial(clean bool, will *message.Publication) {
	link, frames := s.pass.Dial(), make(chan mqtt.Frame)
	s.state, s.link, s.frames = dialing, link, frames
	s.topics, s.requests, s.outgoing = newTopics(), map[uint16]packet{}, outgoing{retry: s.retry}
	s.gateway.tasks.Go(func() {
		defer close(frames)
		reader := mqtt.Reader{Source: link, Version: mqtt.V5, Buffers: &s.gateway.buffers}
		for frame, err := reader.Next(); err == nil; frame, err = reader.Next() {
			frame.Body = bytes.Clone(frame.Body)
			frames <- frame
		}
	})
	// MQTT-SN has one message in flight at a time (section 6.6).
	props := mqtt.Properties(nil).AddUint(mqtt.ReceiveMaximum, 1).AddUint(mqtt.MaximumPacketSize, maxDatagram-maxHeader)
	if !clean {
		props = props.AddUint(mqtt.SessionExpiry, math.MaxUint32)
	}
	s.write((&mqtt.Connect{Version: mqtt.V5, ClientID: s.id, Clean: clean, Props: props, Will: will}).Append(nil))
}

// keepWill makes the will part of a session that is not clean. A CONNECT with no
// Will flag takes up the will that the session has (section 6.3).
func (s *sender) keepWill() {
	if s.hello.flags&cleanFlag != 0 {
		return
	}
	if last := s.link.LastWill(); last != nil && s.hello.flags&willFlag == 0 {
		s.will = *last
	}
	will, _ := s.currentWill()
	if !s.link.SetWill(will) {
		s.will = message.Publication{}
	}
}

func (s *sender) activate() {
	s.state, s.patience = active, tolerance(s.hello.seconds)
	s.heard()
	s.send(packet{kind: connack})
	s.resume()
}

func (s *sender) fromBroker(frame mqtt.Frame) error {
	switch frame.Type {
	case mqtt.CONNACK:
		var ack mqtt.Connack
		if err := ack.Decode(frame, mqtt.V5); err != nil || ack.Reason.Failed() {
			s.end(packet{kind: connack, code: returnCode(ack.Reason)})
		} else {
			s.keepWill()
			s.activate()
		}
		return nil
	case mqtt.PUBLISH, mqtt.PUBREL, mqtt.PINGRESP:
		return s.queue(frame)
	case mqtt.DISCONNECT:
		return nil
	default:
		return s.answer(frame)
	}
}

func returnCode(reason mqtt.Reason) byte {
	switch {
	case !reason.Failed():
		return accepted
	case reason == mqtt.QuotaExceeded || reason == mqtt.ServerUnavailable:
		return congestion
	}
	return notSupported
}
