package broker

import (
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

const (
	// maxDirect is the most messages that may wait to be written to one board.
	maxDirect = 256
	// maxBoardPayload is the largest payload that is read from a board, which has
	// shown no secret until its topic is known.
	maxBoardPayload = 64 << 10
)

// Peer is a board's connection, as Devices may use it from any goroutine.
type Peer struct{ client *client }

// Direct is a message for one connection, which is neither routed nor stored.
type Direct struct {
	Topic   string
	Payload []byte
	// QoS is 0 or 1.
	QoS byte
	// Expires is when it may no longer be written.
	Expires time.Time
	// ForTriggers, unless nil, is given to local triggers as the message is queued.
	ForTriggers *message.Message
	// Written and Acknowledged are called without the broker's lock, and may
	// overtake each other.
	Written, Acknowledged func()
}

// board is the state of a connection that Devices serves.
type board struct {
	Board
	queue []*Direct
	// unacknowledged has the messages that await a PUBACK, by packet id.
	unacknowledged map[uint16]*Direct
}

// Send queues m, unless the connection is closing or has too many waiting.
func (p Peer) Send(m *Direct) bool {
	c := p.client
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	if c.closing || len(c.board.queue) >= maxDirect {
		return false
	}
	c.board.queue = append(c.board.queue, m)
	c.wake()
	if m.ForTriggers != nil {
		seen := publication{hidden: true, forced: true}
		seen.Message = *m.ForTriggers
		// Nothing can refuse a forced message that is whole and not retained.
		_ = c.broker.router.route(&pass{}, &seen)
	}
	return true
}

// Close closes the connection. Messages that are still queued are not written.
func (p Peer) Close(cause *mqtt.Error) {
	p.client.broker.mu.Lock()
	defer p.client.broker.mu.Unlock()
	p.client.close(cause)
}

// askBoard makes a call to the Board without the lock. The client may be closing afterwards.
func (c *client) askBoard(call func() *mqtt.Error) (refused *mqtt.Error) {
	c.unlocked(func() { refused = call() })
	if c.keyTimer != nil && (refused == nil || refused.Reason != mqtt.NotAuthorized) {
		c.prove()
	}
	return refused
}

// appendDirect adds the queued messages that may go out now, and gives their Written.
func (c *client) appendDirect(out []byte) (_ []byte, written []func()) {
	s, board := c.session, c.board
	for ; len(board.queue) > 0 && s.maySend(c.quota); board.queue = board.queue[1:] {
		m := board.queue[0]
		p := mqtt.Publish{Message: message.Message{Topic: m.Topic, Payload: m.Payload, QoS: m.QoS}}
		if p.PacketSize(c.version) > c.maxPacket || time.Now().After(m.Expires) {
			continue
		}
		if p.QoS > 0 {
			p.ID = packetID(s.window.next)
			s.window.pass(mqtt.PUBACK)
			board.unacknowledged[p.ID] = m
		}
		out, written = p.Append(out, c.version), append(written, m.Written)
		c.broker.counts.Sent++
	}
	return out, written
}

func (c *client) directAcknowledged(ack *mqtt.Ack) {
	m := c.board.unacknowledged[ack.ID]
	delete(c.board.unacknowledged, ack.ID)
	if !ack.Reason.Failed() {
		c.unlocked(m.Acknowledged)
	}
}
