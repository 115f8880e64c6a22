package opcua

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
)

// publish waits for one message of any subscription, and delivers it (Part 4, 5.13.5).
// The next request acknowledges it. Only one request is out at a time, so changes
// stay in order, and wait on the server while Sluice is busy.
func (b *subscriber) publish(ctx context.Context, s *session) error {
	var silence time.Duration
	for _, sub := range b.subscriptions {
		silence = max(silence, sub.keepAlive)
	}
	// Twice, because a request that a reload has left behind takes one message.
	request, asked := &ua.PublishRequest{SubscriptionAcknowledgements: b.acks}, time.Now()
	answer, err := callWithin[*ua.PublishResponse](ctx, s, 2*silence+s.channel.timeout, request)
	switch {
	case errors.Is(err, ua.StatusBadNoSubscription):
		b.forget(b.subscriptions...)
		return errors.New("the server has ended the subscription; Sluice subscribes again")
	case err != nil && s.oversized(err):
		return b.isolate(ctx, s, err)
	case err != nil:
		return err
	}
	b.acks = nil
	at := slices.IndexFunc(b.subscriptions, func(sub *subscription) bool { return sub.id == answer.SubscriptionID })
	if at < 0 {
		deletion := &ua.DeleteSubscriptionsRequest{SubscriptionIDs: []uint32{answer.SubscriptionID}}
		_, err = call[*ua.DeleteSubscriptionsResponse](ctx, s, deletion)
		return err
	}
	sub, message := b.subscriptions[at], answer.NotificationMessage
	late := lateness{serverNow: answer.ResponseHeader.Timestamp}
	if gap := time.Since(sub.drained); gap > 2*sub.keepAlive+time.Second {
		late.gap = gap
	}

	// A keep-alive has the number of the next message, so it shows a gap too.
	for int32(message.SequenceNumber-sub.next) > 0 {
		again := &ua.RepublishRequest{SubscriptionID: sub.id, RetransmitSequenceNumber: sub.next}
		missed, err := call[*ua.RepublishResponse](ctx, s, again)
		if err != nil && (s.alive.Err() != nil || ctx.Err() != nil) {
			return err
		}
		if err != nil || missed.NotificationMessage.SequenceNumber != sub.next || len(missed.NotificationMessage.NotificationData) == 0 {
			b.logger.Warn("an OPC UA server no longer has changes that were lost on the way; Sluice goes on from the present values")
			b.take(sub, message, late)
			b.deliver()
			b.remove(ctx, s, sub)
			return nil
		}
		b.take(sub, missed.NotificationMessage, late)
	}
	ended := message.SequenceNumber == sub.next && b.take(sub, message, late)
	if !answer.MoreNotifications {
		sub.drained = asked
	}
	if sub.restore && !answer.MoreNotifications && !ended {
		b.restore(sub)
	}
	b.deliver()
	if ended {
		b.logger.Warn("an OPC UA server has ended a subscription, so changes may be missing; Sluice goes on from the present values")
		b.remove(ctx, s, sub)
	}
	return nil
}

// take queues a message's changes, and reports whether it says that the subscription has ended.
func (b *subscriber) take(sub *subscription, message *ua.NotificationMessage, late lateness) (ended bool) {
	if len(message.NotificationData) == 0 {
		return false
	}
	for _, data := range message.NotificationData {
		switch notification := data.Value.(type) {
		case *ua.DataChangeNotification:
			for _, change := range notification.MonitoredItems {
				b.takeChange(sub, change, late)
			}
		case *ua.StatusChangeNotification:
			ended = true
		}
	}
	b.acks = append(b.acks, &ua.SubscriptionAcknowledgement{SubscriptionID: sub.id, SequenceNumber: message.SequenceNumber})
	sub.next = max(message.SequenceNumber+1, 1) // The numbers wrap to 1.
	return ended
}

func (b *subscriber) takeChange(sub *subscription, change *ua.MonitoredItemNotification, late lateness) {
	it := b.items[change.ClientHandle]
	if it == nil || it.subscription != sub {
		return
	}
	if change.Value.Status&overflowBits == overflowBits {
		b.warnOfOverflow(it)
	}
	var age time.Duration
	if it.known { // A first value is the present one, however long ago it changed.
		age = late.age(change.Value)
	}
	b.report(it, sampleOf(change.Value), age)
}

// lateness dates the changes in one answer of the server.
type lateness struct {
	// gap is the longest that they can have waited, or 0 if the answer has come in time.
	gap time.Duration
	// serverNow is the time of the answer on the server's clock.
	serverNow time.Time
}

// age compares the server's clock only with itself, and takes the whole gap if the result cannot
// be true. It gives whole seconds, so that changes that were sampled together stay in one step.
func (l lateness) age(data *ua.DataValue) time.Duration {
	sampled := cmp.Or(unixNano(data.ServerTimestamp), unixNano(data.SourceTimestamp))
	age := time.Duration(unixNano(l.serverNow) - sampled)
	if sampled == 0 || age <= -time.Second || age > l.gap {
		age = l.gap
	}
	return age.Truncate(time.Second)
}

func (b *subscriber) warnOfOverflow(it *item) {
	b.overflowLog.Do(func() {
		b.logger.Warn("an OPC UA server has dropped changes because its queue was full; raise queue", "node", it.node.String())
	})
}

// isolate follows a message that Sluice could not receive. It subscribes anew without
// the nodes that are to blame, or if none is, with smaller messages.
func (b *subscriber) isolate(ctx context.Context, s *session, cause error) error {
	b.remove(ctx, s, b.subscriptions...)
	found, err := b.findUndecodable(ctx, s, func(it *item) bool { return !it.undecodable })
	if found || err != nil {
		return err
	}
	if b.perMessage == 1 {
		return cause
	}
	b.perMessage = max(b.perMessage/8, 1)
	b.logger.Warn("a message of an OPC UA server could not be received; Sluice asks for smaller ones", "error", cause)
	return nil
}
