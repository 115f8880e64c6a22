package broker

import (
	"context"
	"strings"

	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

// writeSize is about how much is encoded for one write.
const writeSize = 64 << 10

// writer has the scratch buffers of a writing goroutine.
type writer struct {
	out []byte
	// large is a payload that follows out. It is written from its blob, which
	// all subscribers share.
	large []byte
	props mqtt.Properties
	next  delivery
}

func (c *client) wake() {
	if !c.writing {
		c.writing = true
		c.broker.tasks.Add(1)
		go c.write()
	}
}

// hasWork reports whether a message could go out now.
func (c *client) hasWork() bool {
	s := c.session
	return s.mustLoad() || s.replayDue() || (len(s.parts) > 0 || c.board != nil && len(c.board.queue) > 0) && s.maySend(c.quota)
}

// write sends all that is ready, and releases the lock for each write.
func (c *client) write() {
	b := c.broker
	defer b.tasks.Done()
	w, _ := b.writers.Get().(*writer)
	if w == nil {
		w = &writer{}
	}
	b.mu.Lock()
	for c.writeOnce(w) {
	}
	// After the last write, writing stays set, so that no other writer starts.
	last := c.closing && len(c.deferred) == 0
	if last && c.listener.closed {
		c.forceClose.Reset(closeTime)
	}
	c.writing = last
	b.mu.Unlock()
	w.out, w.next = emptied(w.out, 4*writeSize), delivery{}
	b.writers.Put(w)
	if last {
		c.hangUp()
		close(c.flushed)
	}
}

// writeOnce reports whether there may be more to do.
func (c *client) writeOnce(w *writer) bool {
	b := c.broker
	if c.receiving() && len(c.out) == 0 && c.session.replayDue() {
		c.replay()
	}
	w.out, c.out = append(w.out[:0], c.out...), emptied(c.out, 4<<10)
	replies := len(w.out)
	var sent []func()
	if s := c.session; c.receiving() {
		if c.board != nil {
			w.out, sent = c.appendDirect(w.out)
		}
		for len(w.out) < writeSize && w.large == nil && b.take(s, c.quota, &w.next) {
			c.appendDelivery(w)
		}
		b.releaseFinished(s)
		if len(w.out) == 0 && s.mustLoad() {
			if err := b.load(context.Background(), s); err != nil {
				c.close(refusal(mqtt.UnspecifiedError, "%v", err))
			}
			return true
		}
	}
	if len(w.out) == 0 {
		return c.receiving() && c.session.replayDue()
	}
	sleep.Wake(c.uncongested)
	var err error
	if w.large != nil {
		err = c.writeLarge(w, sent)
	} else {
		err = c.writeUnlocked(w.out, len(w.out) > replies, sent)
	}
	if err != nil {
		c.broken()
	}
	return err == nil
}

// receiving reports whether the client may be sent messages, and not only replies.
func (c *client) receiving() bool { return c.session != nil && c.connackQueued && !c.paused }

// writeUnlocked releases the lock to write data, and then to make the calls in sent.
func (c *client) writeUnlocked(data []byte, hasMessages bool, sent []func()) error {
	c.broker.mu.Unlock()
	_, err := c.conn.Write(data)
	if err == nil {
		for _, tell := range sent {
			tell()
		}
	}
	c.broker.mu.Lock()
	if s := c.session; s != nil && hasMessages && err == nil {
		c.broker.wrote(s)
	}
	return err
}

// broken is for a write that failed. What the client sent before it went may
// still be waiting to be read, so the reader is left to find the end, unless it
// is not reading.
func (c *client) broken() {
	c.out = nil
	if c.congested() {
		c.close(nil)
	}
}

func (c *client) appendDelivery(w *writer) {
	d := &w.next
	if d.release {
		w.out = mqtt.AppendAck(w.out, mqtt.PUBREL, d.ID)
		return
	}
	topic, newAlias := d.Topic, false
	if c.version == mqtt.V5 && (d.expires != 0 || len(d.ids) > 0 || c.outAliasesLeft > 0 || len(c.outAliases) > 0) {
		newAlias = c.addProperties(w)
	}
	if d.PacketSize(c.version) > c.maxPacket { // MQTT-3.1.2-25
		c.broker.counts.Dropped++
		c.broker.warn("a message is larger than its subscriber accepts, and was not sent", "client", c.label, "topic", c.broker.shown(topic))
		if d.QoS > 0 {
			c.session.window.advance(d.ID, mqtt.FirstAnswer(d.QoS), finished)
		}
		return
	}
	if newAlias {
		if c.outAliases == nil {
			c.outAliases = map[string]uint32{}
		}
		c.outAliases[strings.Clone(topic)] = uint32(len(c.outAliases) + 1)
		c.outAliasesLeft--
	}
	c.broker.counts.Sent++
	if len(d.Payload) > writeSize {
		w.out, w.large = d.AppendHeader(w.out, c.version), d.Payload
	} else {
		w.out = d.Append(w.out, c.version)
	}
}

// addProperties gives the next delivery those that differ for each subscriber,
// and reports whether it sets a topic alias.
func (c *client) addProperties(w *writer) (newAlias bool) {
	d := &w.next
	props := append(w.props[:0].AddExcept(d.Props, mqtt.MessageExpiry), d.ids...)
	if d.expires != 0 { // MQTT-3.3.2-6
		left := max(lifeLeft(c.broker.clock, &d.Message, d.expires).Milliseconds(), 0)
		props = props.AddUint(mqtt.MessageExpiry, uint32((left+999)/1000))
	}
	if alias, ok := c.outAliases[d.Topic]; ok {
		props, d.Topic = props.AddUint(mqtt.TopicAlias, alias), ""
	} else if newAlias = c.outAliasesLeft > 0; newAlias {
		props = props.AddUint(mqtt.TopicAlias, uint32(len(c.outAliases)+1))
	}
	w.props, d.Props = props, props
	return newAlias
}
