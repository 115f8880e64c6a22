package device

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/mqtt/broker"
)

// A device's topics are these, followed by USER/KEY for a board, and by USER/NAME
// within Sluice.
const (
	readingPrefix = "publish/"
	commandPrefix = "actuator/"
)

// splitTopic takes apart a topic or filter that starts as a device's does.
func splitTopic(topic string) (prefix, user, key string) {
	for _, prefix := range [...]string{readingPrefix, commandPrefix} {
		if rest, ok := strings.CutPrefix(topic, prefix); ok {
			user, key, _ = strings.Cut(rest, "/")
			return prefix, user, key
		}
	}
	return "", "", ""
}

func (d *device) topic(prefix string) string { return prefix + d.User + "/" + d.Name }

func refusal(reason mqtt.Reason, format string, args ...any) *mqtt.Error {
	return &mqtt.Error{Reason: reason, Text: fmt.Sprintf(format, args...)}
}

// Boards is the registry as boards reach it: over HTTP, and as broker.Devices.
type Boards struct{ registry *Registry }

// User implements broker.Devices.
func (b Boards) User(name string) (hash string, ok bool) {
	u, ok := b.registry.Users.byName.get(name)
	return string(u.hash), ok
}

// KeyUser implements broker.Devices.
func (b Boards) KeyUser(key string) (string, bool) {
	if d, ok := b.registry.withKey(key); ok {
		return d.User, true
	}
	return "", false
}

// Reserves implements broker.Devices. A topic with a live key is reserved under any
// user's name, so that a mistyped name does not give the key away.
func (b Boards) Reserves(topic string) bool {
	prefix, user, rest := splitTopic(topic)
	if prefix == "" {
		return false
	}
	key, _, _ := strings.Cut(rest, "/")
	_, live := b.registry.withKey(key)
	return live || b.registry.Users.has(user)
}

// Hide implements broker.Devices.
func (b Boards) Hide(text string) string { return b.registry.hide(text) }

// HideTopic implements broker.Devices.
func (b Boards) HideTopic(topic string) string {
	if prefix, _, _ := splitTopic(topic); prefix != "" {
		return prefix + "…"
	}
	return b.Hide(topic)
}

// Publish implements broker.Devices.
func (b Boards) Publish(m *message.Message) (broker.Effect, *mqtt.Error) {
	prefix, user, name := splitTopic(m.Topic)
	d, ok := b.registry.byName.get(name)
	if !ok {
		d, ok = b.registry.withKey(name)
	}
	if !ok || d.User != user || prefix == commandPrefix && d.Kind != Actuator {
		return broker.Effect{}, refusal(mqtt.BadTopic, "the topic names no such device; write %sUSER/DEVICE", prefix)
	}
	return b.publish(d, prefix, m)
}

// publish takes m as a reading of d, or as commands for it.
func (b Boards) publish(d *device, prefix string, m *message.Message) (effect broker.Effect, _ *mqtt.Error) {
	// Firmware may repeat its key in the payload, or name it in a response topic.
	payload := b.Hide(string(m.Payload))
	m.Topic, m.Payload = d.topic(prefix), []byte(payload)
	if props := string(m.Props); b.Hide(props) != props {
		m.Props = nil
	}
	var err error
	switch {
	case m.Size > 0:
		// It is above limits.message, and becomes a dead letter.
	case prefix == commandPrefix:
		effect, err = b.registry.Commands.published(d, payload)
	default:
		effect, err = b.reading(d, payload)
	}
	if err != nil {
		return effect, refusal(mqtt.BadPayloadFormat, "device %s: %v", d.Name, err)
	}
	return effect, nil
}

// Connect implements broker.Devices.
func (b Boards) Connect(user string, peer broker.Peer) broker.Board {
	return &connection{boards: b, user: user, peer: peer, devices: map[string]*device{}}
}

// connection is one board's MQTT connection. It is a broker.Board.
type connection struct {
	boards Boards
	user   string
	peer   broker.Peer
	// devices has those whose keys it has used, by key.
	devices map[string]*device
}

// find gives the device whose topic the board names.
func (c *connection) find(topic, wantPrefix string) (*device, *mqtt.Error) {
	prefix, user, key := splitTopic(topic)
	if prefix == "" && wantPrefix == readingPrefix {
		// Older firmware publishes to USER/KEY.
		prefix, user, key = splitTopic(readingPrefix + topic)
	}
	if prefix == wantPrefix && user == c.user {
		d := c.devices[key]
		if d == nil {
			d = c.join(key)
		}
		if d != nil && (prefix == readingPrefix || d.Kind == Actuator) {
			return d, nil
		}
	}
	return nil, refusal(mqtt.NotAuthorized,
		"a board publishes to publish/USER/KEY and subscribes to actuator/USER/KEY, with its user's name and a device's present key")
}

// join is the connection's first use of a key. It looks the key up under the lock,
// so a key that is being withdrawn either is not found, or has the connection closed.
func (c *connection) join(key string) *device {
	r := c.boards.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	d, ok := r.withKey(key)
	if !ok || d.User != c.user {
		return nil
	}
	c.devices[strings.Clone(key)], d.connections = d, append(d.connections, c)
	c.boards.seen(d)
	return d
}

func (c *connection) Publish(m *message.Message) (broker.Effect, *mqtt.Error) {
	d, refused := c.find(m.Topic, readingPrefix)
	if refused != nil {
		return broker.Effect{}, refused
	}
	return c.boards.publish(d, readingPrefix, m)
}

func (c *connection) Subscribe(filter string, qos byte) (func(), *mqtt.Error) {
	d, refused := c.find(filter, commandPrefix)
	if refused != nil {
		return nil, refused
	}
	s := subscriber{peer: c.peer, topic: strings.Clone(filter), qos: qos}
	return func() { c.boards.registry.Commands.subscribe(d, s) }, nil
}

func (c *connection) Unsubscribe(filter string) bool {
	prefix, user, key := splitTopic(filter)
	d := c.devices[key]
	return d != nil && prefix == commandPrefix && user == c.user && c.boards.registry.Commands.unsubscribe(d, c.peer)
}

func (c *connection) Close() {
	r := c.boards.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, d := range c.devices {
		r.Commands.unsubscribe(d, c.peer)
		d.connections = slices.DeleteFunc(d.connections, func(other *connection) bool { return other == c })
		c.boards.seen(d)
	}
}
