package broker

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"time"

	"sluice/internal/mqtt"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

const (
	// A connection whose batch reaches busyBatch bytes keeps its large read
	// buffer, so that its next batch is one read. maxBusy of them may.
	busyBatch = 256
	maxBusy   = 256
)

// receive handles packets until the connection ends or is parked. All that one read
// brings is one pass, under one hold of the lock.
func (c *client) receive() error {
	b := c.broker
	var p publication
	for first := true; ; {
		frame, err := c.reader.Next()
		if first && frame.Type == mqtt.PUBLISH {
			// Scripts often subscribe on one connection and, without waiting, publish
			// on a new one. Go wakes the last reader first, so this one gives way.
			first = false
			runtime.Gosched()
		}
		b.mu.Lock()
		c.begin()
		size, idle := 0, true
		for err == nil && !c.closing {
			size += 2 + len(frame.Body)
			idle = idle && (frame.Type == mqtt.PINGREQ || frame.Type == mqtt.SUBSCRIBE)
			if err = c.handle(frame, &p); err != nil || c.reader.Drained() {
				break
			}
			frame, err = c.reader.Next()
		}
		if err == nil {
			c.throttle()
		}
		c.end()
		over := err != nil || c.closing
		c.setBusy(size >= busyBatch && !over)
		c.packetMemory.Release()
		parked := idle && !over && c.park()
		b.mu.Unlock()
		p = publication{}
		if parked {
			return errParked
		}
		if over {
			return err
		}
	}
}

func (c *client) setBusy(busy bool) {
	b := c.broker
	switch was := c.reader.Buffers == nil; {
	case busy && !was && b.busy < maxBusy:
		c.reader.Buffers = nil
		b.busy++
	case was && !busy:
		c.reader.Buffers = &b.readBuffers
		b.busy--
	}
}

// handle acts on one packet. p is scratch space for a PUBLISH.
func (c *client) handle(frame mqtt.Frame, p *publication) error {
	switch frame.Type {
	case mqtt.PUBLISH:
		*p = publication{from: c.session}
		if err := p.Decode(frame, c.version); err != nil {
			return err
		}
		p.Resumed = c.resumed
		return c.published(p)
	case mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP:
		var ack mqtt.Ack
		if err := ack.Decode(frame, c.version); err != nil {
			return err
		}
		c.acknowledged(&ack)
		return nil
	case mqtt.SUBSCRIBE:
		return c.subscribe(frame)
	case mqtt.UNSUBSCRIBE:
		return c.unsubscribe(frame)
	case mqtt.PINGREQ:
		// The answer waits for no commit, unless CONNACK does.
		replies := &c.out
		if !c.connackQueued {
			replies = c.replies()
		}
		*replies = mqtt.AppendPing(*replies, mqtt.PINGRESP)
		return nil
	case mqtt.DISCONNECT:
		return c.disconnect(frame)
	default:
		return mqtt.Breach("a connected client may not send %v", frame.Type)
	}
}

func (c *client) disconnect(frame mqtt.Frame) error {
	var d mqtt.Disconnect
	if err := d.Decode(frame, c.version); err != nil {
		return err
	}
	s := c.session
	if expiry, ok := d.Props.Uint(mqtt.SessionExpiry); ok && c.board == nil {
		if expiry > 0 && !s.persistent() { // MQTT-3.14.2-2
			return mqtt.Breach("DISCONNECT sets a session expiry, and CONNECT set none")
		}
		s.expiry = expiry
	}
	if d.Reason == mqtt.Success {
		s.will = nil
	}
	c.close(nil)
	return nil
}

// published checks a message, and takes it now or holds it for later.
func (c *client) published(p *publication) error {
	if len(p.Props) > 0 {
		if err := c.readProperties(p); err != nil {
			return err
		}
	}
	c.authorize(p)
	if len(p.Payload) >= leastStored {
		c.storePayload(p)
	}
	if c.closing {
		return nil
	}
	if len(c.held) > 0 || !c.take(p) {
		c.hold(p)
	}
	return nil
}

// readProperties resolves a topic alias, which means nothing beyond this link.
func (c *client) readProperties(p *publication) error {
	props := mqtt.Properties(p.Props)
	if props.Has(mqtt.SubscriptionID) { // MQTT-3.3.4-6
		return mqtt.Breach("a client's PUBLISH with a subscription identifier")
	}
	alias, ok := props.Uint(mqtt.TopicAlias)
	switch {
	case !ok:
		return nil
	case alias > maxAliases:
		return refusal(mqtt.BadTopicAlias, "topic alias %d is above the maximum of %d", alias, maxAliases)
	case p.Topic == "":
		p.Topic = c.inAliases[alias]
		if p.Topic == "" {
			return refusal(mqtt.BadTopicAlias, "topic alias %d was not set on this connection", alias)
		}
	case c.inAliases == nil:
		c.inAliases = map[uint32]string{alias: strings.Clone(p.Topic)}
	default:
		c.inAliases[alias] = strings.Clone(p.Topic)
	}
	p.Props = mqtt.Properties(nil).AddExcept(props, mqtt.TopicAlias)
	return nil
}

// authorize sets p.refusal if the client may not publish p. It may release
// the lock.
func (c *client) authorize(p *publication) {
	b := c.broker
	switch {
	case c.board != nil:
		p.refusal = c.askBoard(func() *mqtt.Error {
			p.intercept(c.board.Publish)
			return p.refusal
		})
	case !c.who.rules.mayPublish(p.Topic):
		p.refusal = refusal(mqtt.NotAuthorized, "user %s may not publish to %s; add it to the user's publish", c.who.user, b.shown(p.Topic))
	case b.devices.Reserves(p.Topic):
		p.refusal = errReserved()
	}
}

// take routes p and queues its answer, or reports false if p has to wait.
func (c *client) take(p *publication) bool {
	b, s := c.broker, c.session
	if p.QoS == 2 && s.unreleased.Has(p.ID) {
		c.reply(mqtt.PUBREC, p.ID)
		return true
	}
	if most := b.config().Limits.InFlight; p.QoS == 2 && c.version == mqtt.V5 && s.unreleased.Len() >= most {
		c.close(refusal(mqtt.ReceiveMaximumExceeded, "it has more than %d messages in flight", most))
		return true
	}
	refused := p.refusal
	if refused == nil {
		// Subscribers must not see a QoS 2 message before its id is stored.
		c.pass.durable = c.pass.durable || p.QoS == 2 && s.persistent()
		if err := b.router.route(&c.pass, p); err != nil {
			var ok bool
			refused, ok = errors.AsType[*mqtt.Error](err)
			if !ok {
				c.heldBecause = err
				return false
			}
		}
	}
	switch {
	case refused != nil:
		c.reject(p, refused)
	case p.QoS == 1:
		c.acknowledge(p.ID)
	case p.QoS == 2:
		s.unreleased.Add(p.ID)
		c.commitSession()
		c.reply(mqtt.PUBREC, p.ID)
	case c.pass.durable:
		c.awaitRound(b.rounds.commitInTime())
	}
	return true
}

// acknowledge queues a PUBACK. Unlike other replies, it may wait for commit_every.
func (c *client) acknowledge(id uint16) {
	if c.pass.durable {
		c.awaitRound(c.broker.rounds.commitInTime())
		c.deferred[len(c.deferred)-1].acks++
		c.pass.acks++
		if c.sender == nil {
			c.sender = &journal.Sender{Window: c.broker.config().Limits.InFlight}
		}
	}
	replies := c.lastReplies()
	*replies = mqtt.AppendAck(*replies, mqtt.PUBACK, id)
}

func (c *client) reply(t mqtt.Type, id uint16) {
	replies := c.replies()
	*replies = mqtt.AppendAck(*replies, t, id)
}

// reject never acknowledges what it does not take. Before MQTT 5 the only way
// to say so is to close the connection.
func (c *client) reject(p *publication, cause *mqtt.Error) {
	c.broker.counts.Refused++
	if p.QoS > 0 && c.version != mqtt.V5 || cause.Reason == mqtt.PacketTooLarge {
		c.close(cause)
		return
	}
	c.broker.warn("the broker refused a message", "client", c.label, "address", c.host, "error", cause)
	if p.QoS > 0 {
		ack := mqtt.Ack{Type: mqtt.FirstAnswer(p.QoS), ID: p.ID, Reason: cause.Reason}
		if !c.noReasonStrings {
			ack.Props = c.reasonString(cause)
		}
		replies := c.replies()
		*replies = ack.Append(*replies, c.version)
	}
}

// hold keeps p, unacknowledged, until a full queue, trigger or disk has space. The client is still read
// for a while, since its own acknowledgements may be what frees that space.
func (c *client) hold(p *publication) {
	kept := *p
	kept.stored = log.Blob{}
	kept.Topic, kept.Payload, kept.Props = strings.Clone(p.Topic), bytes.Clone(p.Payload), bytes.Clone(p.Props)
	c.held, c.heldSize = append(c.held, &kept), c.heldSize+kept.weight()
	if len(c.held) == 1 {
		c.broker.holding[c] = struct{}{}
		c.broker.warn("a publisher is held up", "client", c.label, "error", c.heldBecause)
		c.retry = time.AfterFunc(recheck, c.retryHeld)
	}
}

func (p *publication) weight() int {
	return len(p.Topic) + len(p.Payload) + len(p.Props) + partOverhead
}

func (c *client) retryHeld() {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	c.begin()
	for len(c.held) > 0 {
		p := c.held[0]
		if !c.take(p) || c.closing {
			break
		}
		c.held[0], c.held, c.heldSize = nil, c.held[1:], c.heldSize-p.weight()
	}
	c.end()
	sleep.Wake(c.uncongested)
	if len(c.held) > 0 {
		c.retry.Reset(recheck)
	} else {
		c.dropHeld()
	}
}

// dropHeld forgets the held messages. Those at QoS 1 and 2 are still the client's.
func (c *client) dropHeld() {
	for _, p := range c.held {
		if p.QoS == 0 {
			c.broker.counts.Dropped++
		}
	}
	if c.retry != nil {
		c.retry.Stop()
	}
	c.held, c.heldSize, c.heldBecause = nil, 0, nil
	delete(c.broker.holding, c)
}

func (c *client) acknowledged(ack *mqtt.Ack) {
	s := c.session
	switch {
	case ack.Type == mqtt.PUBREL:
		done := mqtt.Ack{Type: mqtt.PUBCOMP, ID: ack.ID, Reason: mqtt.IDNotFound}
		if s.unreleased.Remove(ack.ID) {
			done.Reason = mqtt.Success
			c.commitSession()
		}
		replies := c.replies()
		*replies = done.Append(*replies, c.version)
	case ack.Type == mqtt.PUBREC && !ack.Reason.Failed():
		// After PUBREL the client forgets the id, and would take the message again.
		// An id that is not known is left alone: a crash may have hidden its PUBLISH.
		if s.window.advance(ack.ID, mqtt.PUBREC, mqtt.PUBCOMP) || s.window.advance(ack.ID, mqtt.PUBCOMP, mqtt.PUBCOMP) {
			c.commitSession()
			c.reply(mqtt.PUBREL, ack.ID)
		}
	case s.window.advance(ack.ID, ack.Type, finished) && c.board != nil:
		c.directAcknowledged(ack)
	}
}
