package mqtt

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"sluice/internal/message"
)

const (
	retainFlag = 0x01
	qosFlags   = 0x06
	dupFlag    = 0x08
)

// Publish is a PUBLISH packet. Its topic is empty only beside a TopicAlias.
type Publish struct {
	message.Message
	// ID is 0 at QoS 0.
	ID uint16
}

// Decode sets p from a frame, into which it then points. It counts its way
// through the body, which is much faster than taking fields.
func (p *Publish) Decode(f Frame, v Version) error {
	body, qos := f.Body, f.Flags&qosFlags>>1
	if qos > 2 { // MQTT-3.3.1-4
		return malformed("PUBLISH with QoS 3")
	}
	topicEnd := 2
	if len(body) >= 2 {
		topicEnd += int(binary.BigEndian.Uint16(body))
	}
	at := topicEnd + 2*int(min(qos, 1))
	if at > len(body) {
		return malformed(cutShort)
	}
	p.Topic = unsafe.String(unsafe.SliceData(body[2:]), topicEnd-2)
	p.QoS, p.Retained, p.Duplicate, p.Size, p.ID = qos, f.Flags&retainFlag != 0, f.Flags&dupFlag != 0, int(f.Size), 0
	if qos > 0 {
		p.ID = binary.BigEndian.Uint16(body[topicEnd:])
	}
	switch {
	case v < V5:
		p.Props, p.Payload = nil, body[at:]
	case at < len(body) && body[at] == 0:
		p.Props, p.Payload = nil, body[at+1:]
	default:
		in := fields{rest: body[at:]}
		p.Props = in.properties(v, PUBLISH)
		if in.err != nil {
			return in.err
		}
		p.Payload = in.rest
	}
	switch {
	case qos > 0 && p.ID == 0: // MQTT-2.2.1-3
		return Breach(zeroID)
	case qos == 0 && p.Duplicate && v != V31: // MQTT-3.3.1-2
		return malformed("PUBLISH with DUP at QoS 0")
	case plainTopic(p.Topic) || p.Topic == "" && Properties(p.Props).Has(TopicAlias):
		return nil
	}
	return receivedTopic(p.Topic)
}

// WithoutBadProperties copies an MQTT 5 PUBLISH, less the properties that it may
// not have. A frame in which they cannot be found is returned as it is.
func WithoutBadProperties(f Frame) Frame {
	in := fields{rest: f.Body}
	in.binary()
	if f.Flags&qosFlags != 0 {
		in.uint16()
	}
	names := slices.Clip(f.Body[:len(f.Body)-len(in.rest)])
	props := Properties(in.take(in.varint()))
	if in.err != nil {
		return f
	}
	var kept Properties
	var seen uint64
	for id, value := range props.all {
		longer := append(append(kept, byte(id)), value...)
		if longer[len(kept):].Check(PUBLISH) == nil && (seen&(1<<id) == 0 || id == UserProperty || id == SubscriptionID) {
			kept, seen = longer, seen|1<<id
		}
	}
	f.Body = append(appendProperties(names, kept, V5), in.rest...)
	return f
}

func (p *Publish) length(v Version) int {
	n := 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > 0 {
		n += 2
	}
	if v == V5 {
		n += varintSize(len(p.Props)) + len(p.Props)
	}
	return n
}

// PacketSize is the number of bytes that Append adds, which is what a Maximum
// Packet Size limits.
func (p *Publish) PacketSize(v Version) int {
	n := p.length(v)
	return 1 + varintSize(n) + n
}

// Append adds the packet to dst.
func (p *Publish) Append(dst []byte, v Version) []byte {
	return append(p.AppendHeader(dst, v), p.Payload...)
}

// AppendHeader adds all of the packet but its payload.
func (p *Publish) AppendHeader(dst []byte, v Version) []byte {
	dst = append(dst, byte(PUBLISH)<<4|bit(p.Duplicate, dupFlag)|p.QoS<<1|bit(p.Retained, retainFlag))
	dst = appendString(appendVarint(dst, p.length(v)), p.Topic)
	if p.QoS > 0 {
		dst = appendUint16(dst, p.ID)
	}
	return appendProperties(dst, p.Props, v)
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	// Props points into the frame.
	Props  Properties
	ID     uint16
	Type   Type
	Reason Reason
}

// Decode sets a from a frame.
func (a *Ack) Decode(f Frame, v Version) error {
	if len(f.Body) == 2 && f.Body[0]|f.Body[1] != 0 {
		*a = Ack{Type: f.Type, ID: binary.BigEndian.Uint16(f.Body)}
		return nil
	}
	in := fields{rest: f.Body}
	a.Type, a.ID, a.Reason, a.Props = f.Type, in.id(), Success, nil
	if v == V5 && len(in.rest) > 0 {
		a.Reason = Reason(in.byte())
		if len(in.rest) > 0 {
			a.Props = in.properties(v, f.Type)
		}
	}
	return in.end()
}

// Append adds the packet to dst.
func (a *Ack) Append(dst []byte, v Version) []byte {
	if v < V5 || a.Reason == Success && len(a.Props) == 0 {
		return AppendAck(dst, a.Type, a.ID)
	}
	body := append(appendUint16(make([]byte, 0, 3), a.ID), byte(a.Reason))
	if len(a.Props) > 0 {
		body = appendProperties(body, a.Props, v)
	}
	return appendPacket(dst, a.Type, body)
}

// AppendAck adds a successful Ack to dst. It is the same in every version.
func AppendAck(dst []byte, t Type, id uint16) []byte {
	return append(dst, byte(t)<<4|t.flags(), 2, byte(id>>8), byte(id))
}
