package broker

import "sluice/internal/mqtt"

// subscribe answers SUBSCRIBE, and then queues what the new filters are owed.
func (c *client) subscribe(frame mqtt.Frame) error {
	var packet mqtt.Subscribe
	if err := packet.Decode(frame, c.version); err != nil {
		return err
	}
	b, id := c.broker, packet.Props.UintOr(mqtt.SubscriptionID, 0)
	suback := mqtt.Suback{Type: mqtt.SUBACK, ID: packet.ID}
	var starts []func()
	for _, asked := range packet.Subscriptions {
		var start func()
		var refused *mqtt.Error
		if c.board != nil {
			// A board's session ends with its connection, so QoS 2 would add nothing.
			asked.QoS = min(asked.QoS, 1)
			refused = c.askBoard(func() (refused *mqtt.Error) {
				start, refused = c.board.Subscribe(asked.Filter, asked.QoS)
				return refused
			})
		} else {
			refused = c.checkSubscription(asked.Filter)
		}
		switch {
		case c.closing:
			return nil
		case refused != nil:
			b.warn("the broker refused a subscription", "client", c.label, "address", c.host, "error", refused)
			suback.Reasons = append(suback.Reasons, refused.Reason)
			continue
		case start != nil:
			starts = append(starts, start)
		default:
			sub := &subscription{Subscription: asked, id: id, session: c.session}
			isNew := b.router.subscribe(sub)
			if asked.RetainHandling == mqtt.RetainedAlways || isNew && asked.RetainHandling == mqtt.RetainedIfNew {
				b.replays.start(sub, "")
			}
		}
		suback.Reasons = append(suback.Reasons, mqtt.Reason(asked.QoS))
	}
	c.answer(&suback)
	for _, start := range starts {
		c.unlocked(start)
	}
	if s := c.session; s != nil && s.replayDue() && !b.rounds.open.full() {
		b.replays.advance(&c.pass, s)
		if c.pass.durable {
			c.await()
		}
	}
	return nil
}

func (c *client) checkSubscription(filter string) *mqtt.Error {
	if refused := checkFilter(filter); refused != nil {
		return refused
	}
	if _, rest := mqtt.SplitShare(filter); c.broker.devices.Reserves(rest) {
		return errReserved()
	}
	config, s := c.broker.config(), c.session
	switch {
	case !c.who.rules.maySubscribe(filter):
		return refusal(mqtt.NotAuthorized, "user %s may not subscribe to %s; add it to the user's subscribe",
			c.who.user, c.broker.shown(filter))
	case config.hides(filter):
		return errPrivate()
	case s.subscriptions[filter] != nil:
	case excessSize(filter) > 0 && c.broker.router.filters.excess >= maxExcess:
		return refusal(mqtt.QuotaExceeded, "the broker has too many very long or deep filters; use a shorter one")
	case len(s.subscriptions) >= config.Limits.Subscriptions:
		return refusal(mqtt.QuotaExceeded, "it has %d subscriptions; use wildcards, or raise broker.limits.subscriptions", len(s.subscriptions))
	}
	return nil
}

func (c *client) unsubscribe(frame mqtt.Frame) error {
	var packet mqtt.Unsubscribe
	if err := packet.Decode(frame, c.version); err != nil {
		return err
	}
	unsuback := mqtt.Suback{Type: mqtt.UNSUBACK, ID: packet.ID}
	for _, filter := range packet.Filters {
		found := c.broker.router.unsubscribe(c.session, filter)
		if c.board != nil {
			c.unlocked(func() { found = c.board.Unsubscribe(filter) })
		}
		if c.closing {
			return nil
		}
		reason := mqtt.NoSubscription
		if found {
			reason = mqtt.Success
		}
		unsuback.Reasons = append(unsuback.Reasons, reason)
	}
	c.answer(&unsuback)
	return nil
}

// answer queues a SUBACK or UNSUBACK, to leave once what it grants is stored.
func (c *client) answer(ack *mqtt.Suback) {
	c.commitSession()
	replies := c.replies()
	*replies = ack.Append(*replies, c.version)
}
