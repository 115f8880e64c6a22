package connection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

// connectTimeout covers the name, the transport and the CONNACK of one try.
const connectTimeout = 10 * time.Second

// dialer makes the links of one session.
type dialer struct {
	config       *Config
	clientID     string
	clean        bool
	will         *message.Publication
	payloadLimit int
	// prepare is called just before each CONNECT, and its undo if the broker refuses that.
	prepare func(context.Context) (undo func() error, err error)
	// willPayload, if it is set, gives the will a new payload before each CONNECT.
	willPayload func(context.Context) ([]byte, error)
	// last is the index of the address that worked last, which has the session.
	last int
	// spoke5 is the address that last took MQTT 5, and so needs no fallback.
	spoke5 string
}

// dial tries each address once.
func (d *dialer) dial(ctx context.Context) (*link, error) {
	var failures []error
	for i := range d.config.addresses {
		at := (d.last + i) % len(d.config.addresses)
		l, err := d.dialAddress(ctx, d.config.addresses[at])
		if err == nil {
			d.last = at
			return l, nil
		}
		failures = append(failures, err)
	}
	return nil, joinFailures(failures)
}

func joinFailures(failures []error) (all error) {
	for _, err := range failures {
		if all != nil {
			err = fmt.Errorf("%w. Also: %w", all, err)
		}
		all = err
	}
	return all
}

// dialAddress asks for less each time that the broker cannot give what is asked.
func (d *dialer) dialAddress(ctx context.Context, a address) (*link, error) {
	hello, err := d.hello(a)
	if err != nil {
		return nil, err
	}
	for versions := d.config.versions(); ; {
		hello.Version = versions[0]
		l, err := d.greet(ctx, a, &hello)
		if err == nil {
			if l.version == mqtt.V5 {
				d.spoke5 = a.String()
			}
			return l, nil
		}
		var reason mqtt.Reason
		if r, ok := errors.AsType[*refusal](err); ok {
			reason = r.reason
		}
		_, unanswered := errors.AsType[*noConnack](err)
		switch {
		case reason == mqtt.QoSNotSupported && hello.Will != nil && hello.Will.QoS > 0:
			hello.Will.QoS--
		case len(versions) > 1 && (reason == mqtt.UnsupportedVersion || unanswered && d.spoke5 != a.String()):
			versions = versions[1:]
		default:
			return nil, &explained{fmt.Sprintf("cannot connect to %v: %s", a, explainConnect(err, a, &hello)), err}
		}
	}
}

// hello makes the CONNECT, but for its version. It announces no Maximum Packet
// Size, since a broker drops what is above that without a word.
func (d *dialer) hello(a address) (mqtt.Connect, error) {
	c := d.config
	hello := mqtt.Connect{
		ClientID:  d.clientID,
		Clean:     d.clean,
		KeepAlive: uint16(c.KeepAlive / time.Second),
		Props:     mqtt.Properties(nil).AddUint(mqtt.ReceiveMaximum, uint32(c.ReceiveMaximum)),
		Username:  c.Username,
	}
	if !d.clean {
		hello.Props = hello.Props.AddUint(mqtt.SessionExpiry, uint32(c.SessionExpiry/time.Second))
	}
	if d.will != nil {
		hello.Will = new(*d.will)
	}
	if a.user != nil {
		hello.Username = a.user.Username()
	}
	var err error
	if hello.Password, err = c.Password.Read(); err != nil {
		return hello, err
	}
	if password, has := a.user.Password(); has {
		hello.Password = password
	}
	if len(hello.Password) > mqtt.MaxString || hello.Will != nil && len(hello.Will.Payload) > mqtt.MaxString {
		return hello, fmt.Errorf("the password or the will is longer than the %d bytes that MQTT allows; shorten it", mqtt.MaxString)
	}
	hello.HasPassword = hello.Password != ""
	hello.HasUsername = hello.Username != "" || hello.HasPassword && c.Version != "5"
	return hello, nil
}

func (d *dialer) greet(ctx context.Context, a address, hello *mqtt.Connect) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s, err := d.config.open(ctx, a)
	if err != nil {
		return nil, err
	}
	l := newLink(s, a, hello.Version, d.payloadLimit)
	keep := context.AfterFunc(ctx, func() { l.end(ctx.Err()) })
	var undo func() error
	if d.prepare != nil {
		undo, err = d.prepare(ctx)
	}
	if d.willPayload != nil && err == nil {
		d.will.Payload, err = d.willPayload(ctx)
		hello.Will.Payload = d.will.Payload
	}
	if !keep() {
		err = &noConnack{ctx.Err()}
	}
	if err == nil {
		err = l.introduce(ctx, hello)
	}
	if is[*refusal](err) && undo != nil {
		err = cmp.Or(undo(), err)
	}
	if err != nil {
		l.end(err)
		return nil, err
	}
	return l, nil
}

// introduce is handshake, which may outlast ctx by goodbyeGrace. Hanging up on
// Mosquitto while it resumes a session makes it send released QoS 2 messages again.
func (l *link) introduce(ctx context.Context, hello *mqtt.Connect) error {
	late, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() {
		sleep.For(late, goodbyeGrace)
		giveUp()
	})()
	keep := context.AfterFunc(late, func() { l.end(ctx.Err()) })
	err := l.handshake(hello)
	if !keep() {
		return &noConnack{ctx.Err()}
	}
	return err
}

func (l *link) handshake(hello *mqtt.Connect) error {
	l.write(hello.Append(nil))
	f, err := l.frames.Next()
	if err == nil && f.Type != mqtt.CONNACK { // MQTT-3.2.0-1
		err = mqtt.Breach("%v in place of CONNACK", f.Type)
	}
	if err == nil {
		err = l.connack.Decode(f, l.version)
	}
	if err != nil {
		return &noConnack{err}
	}
	if l.connack.Reason.Failed() {
		return newRefusal(l.connack.Reason, l.connack.Props)
	}
	seconds := l.connack.Props.UintOr(mqtt.ServerKeepAlive, 0) // MQTT-3.2.2-21
	if seconds == 0 {
		seconds = uint32(hello.KeepAlive)
	}
	l.flagless = l.version == mqtt.V31 && !hello.Clean
	l.keepAlive = time.Duration(seconds) * time.Second
	return nil
}
