// Package sn owns MQTT-SN 1.2 over UDP: its packets, and a gateway that
// gives each sender an MQTT connection of its own to the embedded broker.
package sn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// kind is a packet's type (section 5.2.2).
type kind byte

const (
	searchGW      kind = 0x01
	gwInfo        kind = 0x02
	connect       kind = 0x04
	connack       kind = 0x05
	willTopicReq  kind = 0x06
	willTopic     kind = 0x07
	willMsgReq    kind = 0x08
	willMsg       kind = 0x09
	register      kind = 0x0A
	regack        kind = 0x0B
	publish       kind = 0x0C
	puback        kind = 0x0D
	pubcomp       kind = 0x0E
	pubrec        kind = 0x0F
	pubrel        kind = 0x10
	subscribe     kind = 0x12
	suback        kind = 0x13
	unsubscribe   kind = 0x14
	unsuback      kind = 0x15
	pingreq       kind = 0x16
	pingresp      kind = 0x17
	disconnect    kind = 0x18
	willTopicUpd  kind = 0x1A
	willTopicResp kind = 0x1B
	willMsgUpd    kind = 0x1C
	willMsgResp   kind = 0x1D
)

// Return codes (section 5.3.10).
const (
	accepted     = 0x00
	congestion   = 0x01
	invalidTopic = 0x02
	notSupported = 0x03
)

// flags is the byte of section 5.3.4.
type flags byte

const (
	dupFlag    flags = 0x80
	retainFlag flags = 0x10
	willFlag   flags = 0x08
	cleanFlag  flags = 0x04

	topicBits  flags = 0x03
	namedTopic flags = 0x00
	shortTopic flags = 0x02

	// unconnected is QoS -1, a publish from a sender that never connected.
	unconnected = 3
)

func qosFlags(qos byte) flags { return flags(qos << 5) }
func (f flags) qos() byte     { return byte(f>>5) & 3 }

const (
	// maxDatagram is the most that UDP carries over IPv4.
	maxDatagram = 65507
	// maxHeader is the most that any packet has besides its data.
	maxHeader = 10
)

// packet has the fields of every kind; layout says which of them one uses.
type packet struct {
	kind  kind
	flags flags
	// code is a return code, or CONNECT's protocol id, or a gateway's id or radius.
	code  byte
	topic uint16
	id    uint16
	// seconds is the keep-alive, or the length of a sleep.
	seconds uint16
	// data is a payload, a topic or a client id.
	data []byte
}

// layout spells out a kind's fields in order, by their initials. One that is
// optional may also have none at all.
func (k kind) layout() (fields string, optional, known bool) {
	switch k {
	case searchGW, connack, willTopicResp, willMsgResp:
		return "c", false, true
	case gwInfo:
		return "cd", false, true
	case connect:
		return "fcsd", false, true
	case willTopicReq, willMsgReq, pingresp:
		return "", false, true
	case willTopic, willTopicUpd:
		return "fd", true, true
	case willMsg, willMsgUpd, pingreq:
		return "d", false, true
	case register:
		return "tid", false, true
	case regack, puback:
		return "tic", false, true
	case publish:
		return "ftid", false, true
	case pubcomp, pubrec, pubrel, unsuback:
		return "i", false, true
	case subscribe, unsubscribe:
		return "fid", false, true
	case suback:
		return "ftic", false, true
	case disconnect:
		return "s", true, true
	}
	return "", false, false
}

var errLength = errors.New("the packet's length does not fit its type or its datagram")

// decode reads one datagram. The packet's data points into it.
func decode(datagram []byte) (packet, error) {
	var size, header int
	switch {
	case len(datagram) >= 4 && datagram[0] == 1:
		size, header = int(binary.BigEndian.Uint16(datagram[1:])), 4
	case len(datagram) >= 2:
		size, header = int(datagram[0]), 2
	}
	if header == 0 || size != len(datagram) {
		return packet{}, errLength
	}
	p, body := packet{kind: kind(datagram[header-1])}, datagram[header:]
	fields, optional, known := p.kind.layout()
	if !known {
		return packet{}, fmt.Errorf("packet type %#02x is not supported", byte(p.kind))
	}
	if optional && len(body) == 0 {
		return p, nil
	}
	for _, field := range fields {
		switch {
		case field == 'd':
			p.data, body = body, nil
		case field == 'f' && len(body) >= 1:
			p.flags, body = flags(body[0]), body[1:]
		case field == 'c' && len(body) >= 1:
			p.code, body = body[0], body[1:]
		case len(body) >= 2:
			*p.number(field), body = binary.BigEndian.Uint16(body), body[2:]
		default:
			return packet{}, errLength
		}
	}
	if len(body) > 0 {
		return packet{}, errLength
	}
	return p, nil
}

func (p *packet) number(field rune) *uint16 {
	switch field {
	case 't':
		return &p.topic
	case 'i':
		return &p.id
	}
	return &p.seconds
}

// encode makes the datagram. The packet's data must leave it within maxDatagram.
func (p packet) encode() []byte {
	fields, optional, _ := p.kind.layout()
	if optional && p.flags == 0 && p.seconds == 0 && len(p.data) == 0 {
		fields = ""
	}
	out := append(make([]byte, 0, maxHeader+len(p.data)), 1, 0, 0, byte(p.kind))
	for _, field := range fields {
		switch field {
		case 'd':
			out = append(out, p.data...)
		case 'f':
			out = append(out, byte(p.flags))
		case 'c':
			out = append(out, p.code)
		default:
			out = binary.BigEndian.AppendUint16(out, *p.number(field))
		}
	}
	if short := len(out) - 2; short <= math.MaxUint8 {
		out[2] = byte(short)
		return out[2:]
	}
	binary.BigEndian.PutUint16(out[1:], uint16(len(out)))
	return out
}
