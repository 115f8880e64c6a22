package mqtt

import (
	"bytes"
	"fmt"

	"sluice/internal/message"
)

const (
	reservedFlag   = 0x01
	cleanFlag      = 0x02
	willFlag       = 0x04
	willQoSFlags   = 0x18
	willRetainFlag = 0x20
	passwordFlag   = 0x40
	usernameFlag   = 0x80
)

// Connect is a CONNECT packet.
type Connect struct {
	Version  Version
	ClientID string
	// Clean is Clean Session, or in MQTT 5 Clean Start.
	Clean bool
	// KeepAlive is in seconds.
	KeepAlive uint16
	Props     Properties
	// Will is nil if there is none. Its Props may hold a WillDelay.
	Will *message.Publication
	// Either may be present and empty.
	HasUsername, HasPassword bool
	Username, Password       string
}

func protocolName(v Version) string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

// Decode sets c from a frame. Even after an error, a c.Version that is not 0 is
// the one in which to refuse.
func (c *Connect) Decode(f Frame) error {
	in := fields{rest: bytes.Clone(f.Body)}
	*c = Connect{}
	name, v := string(in.binary()), Version(in.byte())
	if in.err != nil || name != protocolName(V31) && name != protocolName(V5) {
		return malformed("CONNECT does not name the MQTT protocol")
	}
	if v < V31 || v > V5 || name != protocolName(v) {
		c.Version = V311
		return &Error{Reason: UnsupportedVersion, Text: fmt.Sprintf("there is no protocol %s of level %d", name, v)}
	}
	flags := in.byte()
	c.Version, c.Clean, c.KeepAlive = v, flags&cleanFlag != 0, in.uint16()
	c.Props = in.properties(v, CONNECT)
	c.ClientID = string(in.text())
	if flags&willFlag != 0 {
		c.Will = &message.Publication{QoS: flags & willQoSFlags >> 3, Retain: flags&willRetainFlag != 0}
		c.Will.Props = in.properties(v, Will)
		c.Will.Topic, c.Will.Payload = string(in.binary()), in.binary()
		if err := receivedTopic(c.Will.Topic); err != nil {
			in.fail(err)
		}
	}
	// In 3.1 the packet's length wins over these two flags.
	c.HasUsername = flags&usernameFlag != 0 && (v != V31 || len(in.rest) > 0)
	if c.HasUsername {
		c.Username = string(in.text())
	}
	c.HasPassword = flags&passwordFlag != 0 && (v != V31 || len(in.rest) > 0)
	if c.HasPassword {
		c.Password = string(in.binary())
	}
	switch {
	case flags&reservedFlag != 0: // MQTT-3.1.2-3
		return malformed("CONNECT with its reserved flag set")
	case flags&willQoSFlags == willQoSFlags: // MQTT-3.1.2-12
		return malformed("a will with QoS 3")
	case v != V31 && c.Will == nil && flags&(willQoSFlags|willRetainFlag) != 0: // MQTT-3.1.2-11, MQTT-3.1.2-13
		return malformed("CONNECT with a will's flags and no will")
	case v < V5 && c.HasPassword && !c.HasUsername: // 3.1.1: MQTT-3.1.2-22
		return malformed("CONNECT with a password and no user name")
	case c.Props.Has(AuthData) && !c.Props.Has(AuthMethod):
		return Breach("authentication data with no method")
	}
	return in.end()
}

// Append adds the packet to dst.
func (c *Connect) Append(dst []byte) []byte {
	flags := bit(c.Clean, cleanFlag) | bit(c.HasUsername, usernameFlag) | bit(c.HasPassword, passwordFlag)
	if c.Will != nil {
		flags |= willFlag | c.Will.QoS<<3 | bit(c.Will.Retain, willRetainFlag)
	}
	body := append(appendString(nil, protocolName(c.Version)), byte(c.Version), flags)
	body = appendProperties(appendUint16(body, c.KeepAlive), c.Props, c.Version)
	body = appendString(body, c.ClientID)
	if c.Will != nil {
		body = appendProperties(body, c.Will.Props, c.Version)
		body = appendString(appendString(body, c.Will.Topic), c.Will.Payload)
	}
	if c.HasUsername {
		body = appendString(body, c.Username)
	}
	if c.HasPassword {
		body = appendString(body, c.Password)
	}
	return appendPacket(dst, CONNECT, body)
}

// Connack is a CONNACK packet.
type Connack struct {
	// SessionPresent does not exist in 3.1.
	SessionPresent bool
	// Reason is an MQTT 5 code in every version; older ones are translated.
	Reason Reason
	Props  Properties
}

// oldReasons gives the meaning of the return codes before MQTT 5.
func oldReasons() []Reason {
	return []Reason{Success, UnsupportedVersion, BadClientID, ServerUnavailable, BadCredentials, NotAuthorized}
}

// Decode sets c from a frame. It also reads the refusal with which an older
// broker answers an MQTT 5 CONNECT.
func (c *Connack) Decode(f Frame, v Version) error {
	in := fields{rest: bytes.Clone(f.Body)}
	flags, code := in.byte(), in.byte()
	*c = Connack{SessionPresent: v != V31 && flags&1 != 0, Reason: Reason(code)}
	if old := oldReasons(); int(code) < len(old) {
		c.Reason = old[code]
	} else if !c.Reason.Failed() {
		c.Reason = UnspecifiedError
	}
	if len(in.rest) > 0 || !c.Reason.Failed() {
		c.Props = in.properties(v, CONNACK)
	}
	if v != V31 && flags > 1 { // MQTT-3.2.2-1
		return malformed("CONNACK with reserved flags set")
	}
	return in.end()
}

// Append adds the packet to dst.
func (c *Connack) Append(dst []byte, v Version) []byte {
	code := byte(c.Reason)
	if v < V5 {
		code = 3
		if c.Reason == Banned {
			code = 5
		}
		for old, reason := range oldReasons() {
			if reason == c.Reason {
				code = byte(old)
			}
		}
	}
	return appendPacket(dst, CONNACK, appendProperties([]byte{bit(c.SessionPresent && v != V31, 1), code}, c.Props, v))
}

// Disconnect is a DISCONNECT packet. Before MQTT 5 it is empty, and only a
// client sends it.
type Disconnect struct {
	Reason Reason
	Props  Properties
}

// Decode sets d from a frame.
func (d *Disconnect) Decode(f Frame, v Version) error {
	in := fields{rest: bytes.Clone(f.Body)}
	*d = Disconnect{}
	if v == V5 && len(in.rest) > 0 {
		d.Reason = Reason(in.byte())
		if len(in.rest) > 0 {
			d.Props = in.properties(v, DISCONNECT)
		}
	}
	return in.end()
}

// Append adds the packet to dst.
func (d *Disconnect) Append(dst []byte, v Version) []byte {
	if v < V5 || d.Reason == Success && len(d.Props) == 0 {
		return appendPacket(dst, DISCONNECT, nil)
	}
	return appendPacket(dst, DISCONNECT, appendProperties([]byte{byte(d.Reason)}, d.Props, v))
}
