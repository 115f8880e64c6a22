package broker

import (
	"context"
	"slices"
	"strings"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
)

const (
	commandPrefix = "actuator/"
	readingPrefix = "publish/"
	// maxCommands is the most that may wait to be written to one board.
	maxCommands = 256
	// maxReading is the largest payload that is read from a board, which has shown
	// no secret until its topic is known.
	maxReading = 64 << 10
)

// Devices is the registry of users' devices. The broker calls it from many
// goroutines and never under a lock of its own, so any method may call Send or
// CutOff. The first five should answer from memory.
type Devices interface {
	// HasUser reports whether a board may sign in with this name.
	HasUser(name string) bool
	// ByKey finds the device that has this key now.
	ByKey(key string) (Device, bool)
	// ByName finds a device for a local publication that names it in its topic.
	ByName(name string) (Device, bool)
	// PasswordHash is the bcrypt hash of a user's password, or empty.
	PasswordHash(user string) string
	// Hide gives text with the device's name in place of each key.
	Hide(text string) string

	// Reading is asked about each message on a device's publish/ topic, and must
	// change nothing: the message may yet be a duplicate, or never be committed.
	// An error refuses the message. It must not change payload.
	Reading(d Device, payload []byte) (Effect, error)
	// Command is the same for a local publication on an actuator/ topic. The
	// broker sends nothing to the board until the registry calls Send.
	Command(d Device, payload []byte) (Effect, error)

	// Notice tells what one connection did, in order. Several connections may
	// use a device at once; each gives one Joined and, in the end, one Left.
	Notice(d Device, e Event)
}

// Device is a sensor or an actuator. Its name is unique among all users'.
type Device struct {
	Name, User string
	Actuator   bool
}

// Event is something that a board's connection did with a device.
type Event int

// The events of a connection.
const (
	// Joined is its first use of the device's key.
	Joined Event = iota
	// Subscribed means that Send now reaches it.
	Subscribed
	// Left means that it is closed. Its unfinished commands will not be finished.
	Left
)

// Events is what readings cause for the triggers that run on events.
type Events interface {
	// Full says why a device's readings must wait, or is nil. It is called under
	// the broker's lock, so it must be cheap.
	Full(device string) error
	// Seal gives the records of what Before has caused since the last call. They
	// are for journals in the broker's store.
	Seal() []journal.Sealed
}

// Effect is what the registry does about a message. Any part may be nil.
type Effect struct {
	// Before is called once, in the order of arrival, when the message is next to
	// be committed. The commit waits for it, so it must not call Publish or Inject.
	Before func()
	// Store runs in the transaction that journals the message, before that is
	// acknowledged. It may run more than once, and an error holds up every commit
	// of the broker until it passes, so it must fail only when the disk does.
	Store func(*sqlite.Tx) error
	// Done is called after that commit, in the order of arrival. The next commit
	// waits for it, so it must not call Publish or Inject.
	Done func()
}

// Command is one message for an actuator.
type Command struct {
	Payload []byte
	// Expires, unless it is zero, is when it may no longer be written.
	Expires time.Time
	// Sent is called once it is written to a board's connection, and Delivered
	// once the board has acknowledged it, which at QoS 0 it never does. They are
	// called for each board, may be nil, and may overtake each other. awaited says
	// that an acknowledgement is to come.
	Sent      func(awaited bool)
	Delivered func()
}

// board is the state of a connection that signed in by a device user's name.
type board struct {
	// uses has an entry for each key that it has named.
	uses     map[string]*use
	commands []queuedCommand
	// flying has the commands that await a PUBACK.
	flying map[uint16]*Command
}

// use is one connection's hold on one device.
type use struct {
	Device
	client *client
	// topic is where it gets commands, or empty if it has not subscribed.
	topic string
	qos   byte
}

type queuedCommand struct {
	*Command
	to *use
}

// splitDeviceTopic takes apart a topic or filter that starts as a device's does.
func splitDeviceTopic(topic string) (prefix, user, key string) {
	for _, prefix := range [...]string{readingPrefix, commandPrefix} {
		if rest, ok := strings.CutPrefix(topic, prefix); ok {
			user, key, _ = strings.Cut(rest, "/")
			return prefix, user, key
		}
	}
	return "", "", ""
}

// shown is a topic as logs and errors may show it: with nothing that can be a key.
func shown(topic string) string {
	if prefix, _, _ := splitDeviceTopic(topic); prefix != "" {
		return prefix + "…"
	}
	return quoted(topic)
}

// looksReserved is the cheap half of reserved, which may be asked under the lock.
func (b *Broker) looksReserved(topic string) bool {
	return b.devices != nil && (strings.HasPrefix(topic, readingPrefix) || strings.HasPrefix(topic, commandPrefix))
}

// reserved reports whether a topic belongs to devices. One with a live key does
// under any user name, so that a mistyped name does not give the key away.
func (b *Broker) reserved(topic string) bool {
	if !b.looksReserved(topic) {
		return false
	}
	_, user, rest := splitDeviceTopic(topic)
	key, _, _ := strings.Cut(rest, "/")
	_, live := b.devices.ByKey(key)
	return live || b.devices.HasUser(user)
}

func errReserved() *mqtt.Error {
	return refusal(mqtt.NotAuthorized, "the topic is a device's; a board signs in with its user's name and an empty password")
}

func (d Device) topic(prefix string) string { return prefix + d.User + "/" + d.Name }

// fromDevice turns p into what triggers and the registry get for d.
func (b *Broker) fromDevice(p *publication, d Device, prefix string) {
	p.Topic, p.Retained, p.hidden = d.topic(prefix), false, true
	// Firmware may repeat its key in the payload, or name it in a response topic.
	p.Payload = []byte(b.devices.Hide(string(p.Payload)))
	if props := string(p.Props); b.devices.Hide(props) != props {
		p.Props = nil
	}
	if p.Size > 0 {
		return
	}
	ask := b.devices.Reading
	if prefix == commandPrefix {
		// Triggers see a command when it is sent.
		ask, p.unseen = b.devices.Command, true
	} else {
		p.reporter = d.Name
	}
	effect, err := ask(d, p.Payload)
	if p.effect = &effect; err != nil {
		p.refusal = refusal(mqtt.BadPayloadFormat, "device %s: %v", d.Name, err)
	}
}

// divert gives the device's form of a local publication, or nil if its topic is
// not a device's.
func (b *Broker) divert(pub *message.Publication) *publication {
	if !b.reserved(pub.Topic) {
		return nil
	}
	prefix, user, name := splitDeviceTopic(pub.Topic)
	d, ok := b.devices.ByName(name)
	if !ok {
		d, ok = b.devices.ByKey(name)
	}
	p := &publication{}
	p.Message = message.Message{Payload: pub.Payload, Props: pub.Props, QoS: pub.QoS}
	if !ok || d.User != user || prefix == commandPrefix && !d.Actuator {
		p.refusal = refusal(mqtt.BadTopic, "the topic names no such device; write %sUSER/DEVICE", prefix)
	} else {
		b.fromDevice(p, d, prefix)
	}
	return p
}

// Inject takes a reading as if d had published it at QoS 1, and returns once it
// is committed. The error is a message.Rejection if no other try would cure it.
func (b *Broker) Inject(ctx context.Context, d Device, payload []byte) error {
	report := b.Publish(ctx, []message.Publication{{Topic: d.topic(readingPrefix), Payload: payload, QoS: 1}})
	if len(report.Refused) > 0 {
		return report.Refused[0].Err
	}
	return report.Err
}

// Send queues a command for each board that subscribes to d, shows it to local
// triggers, and says how many boards that was. It never waits. With 0, nothing
// has happened, and the registry keeps the command for the next Subscribed.
func (b *Broker) Send(d Device, command Command) int {
	// A command may hand a board its next key.
	hidden := []byte(b.devices.Hide(string(command.Payload)))
	b.mu.Lock()
	defer b.mu.Unlock()
	boards := 0
	for _, u := range b.uses[d.Name] {
		if c := u.client; u.topic != "" && !c.closing && len(c.board.commands) < maxCommands {
			c.board.commands = append(c.board.commands, queuedCommand{&command, u})
			c.wake()
			boards++
		}
	}
	if boards > 0 {
		p := publication{hidden: true, forced: true}
		p.Message = message.Message{Topic: d.topic(commandPrefix), Payload: hidden, QoS: 1}
		// Nothing can refuse a forced message that is whole and not retained.
		_ = b.route(&pass{}, &p)
	}
	return boards
}

// CutOff closes every connection that has used the named device. The registry
// calls it once ByKey no longer knows the old key.
func (b *Broker) CutOff(device string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, u := range b.uses[device] {
		u.client.board.commands = nil
		u.client.close(refusal(mqtt.NotAuthorized, "the key of device %s was withdrawn", device))
	}
}

// claim finds the device whose topic a board names. It may let go of the lock.
func (c *client) claim(topic, wantPrefix string) (*use, *mqtt.Error) {
	b, denied := c.broker, func() *mqtt.Error {
		return refusal(mqtt.NotAuthorized, "a board publishes to publish/USER/KEY and subscribes to actuator/USER/KEY, with its user's name and a device's present key")
	}
	prefix, user, key := splitDeviceTopic(topic)
	if prefix == "" && wantPrefix == readingPrefix {
		// Older firmware publishes to USER/KEY.
		prefix, user, key = splitDeviceTopic(readingPrefix + topic)
	}
	if prefix != wantPrefix || user != c.who.user {
		return nil, denied()
	}
	u := c.board.uses[key]
	if u == nil {
		var d Device
		var ok bool
		if c.unlocked(func() { d, ok = b.devices.ByKey(key) }); !ok || d.User != user {
			return nil, denied()
		}
		c.prove()
		u = &use{Device: d, client: c}
		c.board.uses[strings.Clone(key)], b.uses[d.Name] = u, append(b.uses[d.Name], u)
		c.unlocked(func() {
			b.devices.Notice(d, Joined)
			// CutOff finds the connection from now on, but may have just missed it.
			_, ok = b.devices.ByKey(key)
		})
		if !ok {
			c.close(denied())
		}
	}
	if c.closing || prefix == commandPrefix && !u.Actuator {
		return nil, denied()
	}
	return u, nil
}

// leaveDevices is the last thing that a board's connection does.
func (c *client) leaveDevices() {
	b := c.broker
	for _, u := range c.board.uses {
		b.uses[u.Name] = slices.DeleteFunc(b.uses[u.Name], func(other *use) bool { return other == u })
		if len(b.uses[u.Name]) == 0 {
			delete(b.uses, u.Name)
		}
		c.unlocked(func() { b.devices.Notice(u.Device, Left) })
	}
}

// appendCommands adds the commands that may go out now, and gives their Sent.
func (c *client) appendCommands(out []byte) (_ []byte, sent []func()) {
	s, board := c.session, c.board
	for ; len(board.commands) > 0 && s.mayFly(c.quota); board.commands = board.commands[1:] {
		command := board.commands[0]
		p := mqtt.Publish{Message: message.Message{Topic: command.to.topic, Payload: command.Payload, QoS: command.to.qos}}
		if p.Topic == "" || p.PacketSize(c.version) > c.maxPacket || !command.Expires.IsZero() && time.Now().After(command.Expires) {
			continue
		}
		if p.QoS > 0 {
			p.ID = packetID(s.window.next)
			s.window.pass(mqtt.PUBACK)
			board.flying[p.ID] = command.Command
		}
		if out = p.Append(out, c.version); command.Sent != nil {
			sent = append(sent, func() { command.Sent(command.to.qos > 0) })
		}
		c.broker.counts.Sent++
	}
	return out, sent
}

func (c *client) commandAcknowledged(ack *mqtt.Ack) {
	command := c.board.flying[ack.ID]
	delete(c.board.flying, ack.ID)
	if command.Delivered != nil && !ack.Reason.Failed() {
		c.unlocked(command.Delivered)
	}
}
