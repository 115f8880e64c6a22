package sparkplug

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/internal/format/codec"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/value"
)

// The bounds on the commands that wait to be written, and on the bytes of one.
const maxCommands, maxCommandSize = 256, 256 << 10

// reportWait is how long the answer to a command waits for a server to report the written value.
const reportWait = 2 * time.Second

// command is an NCMD that writes to points.
type command struct {
	payload payload.Payload
	// arrived is when it came, and deadline when it is too old to write.
	arrived, deadline time.Time
}

// receiveCommand takes an NCMD. A rebirth request does not wait behind writes.
func (n *Node) receiveCommand(m *message.Message) {
	if len(m.Payload) == 0 {
		return
	}
	err := n.accept(m, time.Now())
	if err != nil {
		n.refuse(err)
	}
}

func (n *Node) accept(m *message.Message, now time.Time) error {
	switch {
	case m.Retained:
		return fmt.Errorf("a retained command never writes; clear it by an empty retained message on %s", m.Topic)
	case m.Size > 0 || len(m.Payload) > maxCommandSize:
		return errors.New("a command is larger than the limit of 256 KiB; send fewer metrics in one")
	}
	p, err := payload.ParseCompressed(bytes.Clone(m.Payload), maxCommandSize)
	if err != nil {
		return err
	}
	rebirth, writes, stamp, metrics := false, false, p.Timestamp, p.Metrics()
	for metrics.Next() {
		rebirth = rebirth || metrics.Name == payload.Rebirth && metrics.Slot == payload.BooleanSlot && metrics.Bits != 0
		writes = writes || metrics.Name != payload.Rebirth
		// A metric's timestamp says when its value was captured, which may be long before the
		// command. So the oldest of them counts only if the payload has none.
		if p.Timestamp == 0 && metrics.Name != payload.Rebirth && metrics.Timestamp != 0 {
			stamp = min(cmp.Or(stamp, metrics.Timestamp), metrics.Timestamp)
		}
	}
	if metrics.Err() != nil {
		return metrics.Err()
	}
	n.mu.Lock()
	n.rebirthWanted = n.rebirthWanted || rebirth
	online := n.online
	n.mu.Unlock()
	sent := now
	if stamp != 0 && stamp < uint64(now.UnixMilli()) {
		sent = time.UnixMilli(int64(stamp))
	}
	switch {
	case !writes:
		return nil
	case !online:
		return errors.New("a command came before the node's birth; send it again once the node is online")
	case now.Sub(sent) > point.MaxWriteAge:
		return fmt.Errorf("a command's timestamp is %v old, and the limit is %v; check the clocks of the host and of this machine",
			now.Sub(sent).Round(time.Second), point.MaxWriteAge)
	}
	select {
	case n.commands <- command{p, now, sent.Add(point.MaxWriteAge)}:
		return nil
	default:
		return fmt.Errorf("%d commands already wait for the equipment; send fewer", maxCommands)
	}
}

func (n *Node) refuse(why error) {
	n.warnings.Do(func() { n.Logger.Warn("a command was refused", "error", why) })
	n.mu.Lock()
	defer n.mu.Unlock()
	n.status.Notice = why.Error()
	n.status.CommandsRefused++
}

// writeAll writes the commands' metrics one by one, in the order in which they came.
func (n *Node) writeAll(ctx context.Context) {
	defer func() {
		for _, m := range n.metrics {
			m.cancelAnswer()
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case c := <-n.commands:
			for m := c.payload.Metrics(); m.Next(); {
				if m.Name != payload.Rebirth {
					n.write(ctx, &m.Metric, &c)
				}
			}
		}
	}
}

func (n *Node) write(ctx context.Context, given *payload.Metric, c *command) {
	m := n.byName[given.Name]
	if m == nil {
		n.refuse(fmt.Errorf("the node has no metric %s; name one of its birth", value.Excerpt(given.Name)))
		return
	}
	before := n.Points.Point(m.name).ChangeTime
	err := n.set(ctx, m, given, c)
	if err != nil {
		n.refuse(err)
	} else {
		n.mu.Lock()
		n.status.Notice = ""
		n.status.Commands++
		n.mu.Unlock()
	}
	m.cancelAnswer()
	if err == nil && m.subscribed {
		m.answer = time.AfterFunc(reportWait, func() { n.answer(m, before) })
	} else {
		n.answer(m, before)
	}
}

func (m *metric) cancelAnswer() {
	if m.answer != nil {
		m.answer.Stop()
	}
}

// answer publishes a point's value unless its ChangeTime has moved on from before. Sparkplug
// has no other answer to a command.
func (n *Node) answer(m *metric, before int64) {
	n.Points.BetweenSteps(func() {
		if r := n.Points.Point(m.name); r.ChangeTime == before {
			r.ChangeTime = time.Now().UnixNano()
			n.Changed(m.name, &r)
		}
	})
}

func (n *Node) set(ctx context.Context, m *metric, given *payload.Metric, c *command) error {
	switch {
	case !m.writable:
		return fmt.Errorf("point %s takes no commands; only a point with writable: true does", m.name)
	case given.Historical:
		return fmt.Errorf("the value for point %s is marked as historical, so it is no command", m.name)
	case given.Null:
		return fmt.Errorf("point %s: %w; send a value", m.name, point.ErrNull)
	case time.Now().After(c.deadline):
		return fmt.Errorf("the command for point %s waited too long behind others; send it again", m.name)
	}
	// A command need not state its type, which is then that of the birth.
	n.mu.Lock()
	dataType := cmp.Or(given.Type, given.Slot.Type(), m.born)
	n.mu.Unlock()
	v, err := given.Value(dataType, new(codec.Builder))
	if err != nil {
		return fmt.Errorf("the command for point %s: %w", m.name, err)
	}
	ctx, cancel := context.WithDeadline(ctx, c.deadline)
	defer cancel()
	return n.Points.SetAsked(ctx, "a Sparkplug command to edge node "+n.Name, c.arrived, m.name, v)
}
