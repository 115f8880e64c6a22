package broker

import (
	"context"
	"errors"
	"strings"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

// Publish routes publications as if a client had sent them, and returns once
// they are committed. It waits for Run to begin. Where a client would be made to
// wait, it reports an outage.
func (b *Broker) Publish(ctx context.Context, pubs []message.Publication) message.Report {
	// Devices is asked first, since that may not happen under the lock.
	intercepted := map[int]*publication{}
	for i := range pubs {
		if b.devices.Reserves(pubs[i].Topic) {
			p := &publication{}
			p.Message = messageOf(&pubs[i])
			p.intercept(b.devices.Publish)
			intercepted[i] = p
		}
	}
	if err := b.lockRunning(ctx); err != nil {
		return message.Report{Err: err}
	}
	var (
		report message.Report
		pass   pass
		plain  publication
	)
	for ; report.Done < len(pubs); report.Done++ {
		pub, p := &pubs[report.Done], intercepted[report.Done]
		if p == nil {
			p = &plain
			p.Message = messageOf(pub)
		}
		once := pub.QoS == 2 && pub.Call.N != 0
		err := b.publishLocal(&pass, p, pub.Call, once)
		if err == nil {
			continue
		}
		if _, refused := errors.AsType[*mqtt.Error](err); refused {
			b.counts.Refused++
			// A cursor may pass a rejection only once its dead letter is committed.
			if err = message.Rejection(err); !once {
				report.Refused = append(report.Refused, message.Refusal{Index: report.Done, Err: err})
				continue
			}
		}
		report.Err = err
		break
	}
	if err := b.finish(ctx, &pass); err != nil {
		return message.Report{Err: err}
	}
	return report
}

func messageOf(p *message.Publication) message.Message {
	return message.Message{Topic: p.Topic, Payload: p.Payload, Props: p.Props, QoS: p.QoS, Retained: p.Retain}
}

// Cursor gives the last call of a stream that was published at QoS 2.
func (b *Broker) Cursor(ctx context.Context, stream string) (message.CallID, error) {
	if err := b.lockRunning(ctx); err != nil {
		return message.CallID{}, err
	}
	defer b.mu.Unlock()
	return b.cursors[stream], nil
}

func (b *Broker) publishLocal(pass *pass, p *publication, call message.CallID, once bool) error {
	// A call that is covered may still await the commit of an earlier try.
	pass.durable = pass.durable || once
	if once && b.cursors[call.Stream].Covers(call) {
		return nil
	}
	if p.refusal != nil {
		return p.refusal
	}
	if err := mqtt.ValidTopic(p.Topic); err != nil {
		return refusal(mqtt.BadTopic, "%v", err)
	}
	props := mqtt.Properties(p.Props)
	if err := props.Check(mqtt.PUBLISH); err != nil {
		return err
	}
	// These belong to the connection that a forwarded message came over.
	if props.Has(mqtt.TopicAlias) || props.Has(mqtt.SubscriptionID) {
		p.Props = mqtt.Properties(nil).AddExcept(props, mqtt.TopicAlias, mqtt.SubscriptionID)
	}
	if len(p.Payload) > b.maxMessage {
		return b.tooLarge(len(p.Payload))
	}
	if err := b.router.route(pass, p); err != nil {
		return err
	}
	if once {
		if known, ok := b.cursors[call.Stream]; ok {
			call.Stream = known.Stream
		} else {
			call.Stream = strings.Clone(call.Stream)
		}
		b.cursors[call.Stream], b.rounds.open.cursors[call.Stream] = call, call
	}
	return nil
}

// finish ends a pass, releases the lock, and waits for any commit it needs.
func (b *Broker) finish(ctx context.Context, pass *pass) error {
	b.router.flush()
	if !pass.durable {
		b.mu.Unlock()
		return nil
	}
	r := b.rounds.commitNow()
	b.mu.Unlock()
	return r.wait(ctx)
}

// listening is the owner of the session that Listen makes.
type listening chan struct{}

func (l listening) wake() { sleep.Wake(l) }

// Listen calls got for each message that matches filter, retained ones first,
// until ctx ends. It sees what a client with no rules would see. The message is
// valid only during the call.
func (b *Broker) Listen(ctx context.Context, filter string, qos byte, got func(*message.Message)) error {
	if err := checkFilter(filter); err != nil {
		return err
	}
	if err := b.lockRunning(ctx); err != nil {
		return err
	}
	defer b.mu.Unlock()
	if b.config().hides(filter) {
		return errPrivate()
	}
	woken := make(listening, 1)
	s := b.sessions.add("", "", "(a listener in Sluice)")
	b.sessions.attach(s, woken)
	defer b.sessions.detach(s)
	sub := &subscription{session: s, Subscription: mqtt.Subscription{Filter: filter, QoS: qos}}
	b.router.subscribe(sub)
	b.replays.start(sub, "")
	for ctx.Err() == nil && !b.stopping {
		if messages := b.takeAll(s); len(messages) > 0 {
			b.mu.Unlock()
			for i := 0; i < len(messages) && ctx.Err() == nil; i++ {
				got(&messages[i])
			}
			b.mu.Lock()
			continue
		}
		var err error
		switch {
		case s.mustLoad():
			err = b.load(ctx, s)
		case s.replayDue():
			var pass pass
			b.replays.advance(&pass, s)
			err = b.finish(ctx, &pass)
			b.mu.Lock()
		default:
			b.mu.Unlock()
			select {
			case <-woken:
			case <-ctx.Done():
			case <-b.stopped:
			}
			b.mu.Lock()
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return errStopped
}

// takeAll takes a handful of messages from s, and acknowledges them.
func (b *Broker) takeAll(s *session) []message.Message {
	const handful = 256
	var messages []message.Message
	for d := new(delivery); len(messages) < handful && b.take(s, 1, d); {
		if d.QoS > 0 {
			s.window.advance(d.ID, mqtt.FirstAnswer(d.QoS), finished)
		}
		messages = append(messages, d.Message)
	}
	b.counts.Sent += uint64(len(messages))
	b.releaseFinished(s)
	return messages
}
