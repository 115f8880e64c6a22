package connection

import (
	"fmt"
	"maps"
	"slices"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
)

// admit brings a member's session record into line with what the CONNACK said. A member
// that comes late has missed that, and cannot trust what it remembers.
func (in *inbound) admit(m *member, late bool) {
	s, l := in.s, in.link
	m.filling, m.sealed = message.Batch{}, message.Batch{}
	if m.clientID != s.clientID {
		if m.clientID != "" && !s.clean {
			s.logger.Warn("the trigger's client id has changed; the broker keeps the old session and its messages until that expires",
				"trigger", m.sub.Label(), "old", m.clientID)
		}
		m.sessionRecord = sessionRecord{lost: m.lost}
	}
	known := slices.ContainsFunc(s.config.addresses, func(a address) bool { return a.hostPort() == m.broker })
	if !known && m.broker != "" && !m.clean && !l.connack.SessionPresent {
		s.logger.Warn("the trigger's broker has changed; the old one keeps the session and its messages until that expires",
			"trigger", m.sub.Label(), "old", m.broker)
	}
	switch {
	case s.clean && known:
		m.taken = unreleased{}
		m.former, m.stale = nil, nil
		m.resubscribe()
	case late || l.flagless || l.connack.SessionPresent && m.broker != l.address.hostPort():
		m.taken.doubtAll()
		m.resubscribe()
	case !l.connack.SessionPresent:
		kept := known && !m.clean
		m.sessionRecord = (sessionRecord{lost: m.lost})
		if kept {
			m.lost++
			s.logger.Warn("the broker has lost the session, so messages published meanwhile are missing; turn on its persistence",
				"trigger", m.sub.Label())
		}
	}
	m.clientID, m.broker, m.clean = s.clientID, l.address.hostPort(), s.clean
	m.touched, m.fresh = true, true
	if !late { // Its resends may have come already.
		in.staleIDs.expect(m)
	}
}

// resubscribe makes the member subscribe again at once.
func (m *member) resubscribe() {
	for i := range m.routes {
		m.routes[i].held = false
	}
}

// use is a route, and whose it is.
type use struct {
	*member
	*route
}

func (s *session) uses() map[string][]use {
	all := map[string][]use{}
	for _, m := range s.members {
		for i := range m.routes {
			r := &m.routes[i]
			all[r.via] = append(all[r.via], use{m, r})
		}
	}
	return all
}

// reconcile asks the broker for whatever differs from what the members want.
// The packets go with the replies, so the journals know of a subscription
// before the broker does, and no crash can leave one behind.
func (in *inbound) reconcile() {
	s := in.s
	chosen := plan(s.members, in.link.version == mqtt.V5 && in.link.offers(mqtt.SubscriptionIDAvailable), s.several, in.refused)
	for _, m := range s.members {
		m.follow(chosen, s.several)
	}
	uses := s.uses()
	for _, via := range slices.SortedFunc(maps.Keys(uses), inOrder) {
		in.subscribe(uses[via])
		s.dropped(via)
	}
	stale := slices.Clone(s.leaving)
	for _, m := range s.members {
		stale = append(stale, m.stale...)
	}
	for _, via := range stale {
		// A filter that was merged into a wider one stays until that is granted.
		if wide := chosen[via]; wide == nil || uses[wide.via][0].held {
			in.unsubscribe(via)
		}
	}
	in.only = nil
	if !s.several && len(s.members) == 1 && len(s.members[0].former) == 0 &&
		!slices.ContainsFunc(s.members[0].routes, func(r route) bool { return r.id != 0 || r.via != r.filter }) {
		in.only = s.members[0]
	}
	s.report()
	sleep.Wake(in.work)
}

// retainHandling says which retained messages the users of a subscription need.
func (in *inbound) retainHandling(uses []use) mqtt.RetainHandling {
	handling := mqtt.RetainedNever
	for _, u := range uses {
		switch {
		case u.sub.Retained == "always" && !u.live:
			return mqtt.RetainedAlways
		case u.sub.Retained == "ignore" || u.seen:
		case in.s.several: // The subscription may be new only to this trigger.
			return mqtt.RetainedAlways
		default:
			handling = mqtt.RetainedIfNew
		}
	}
	return handling
}

// subscribe sends one filter a packet, which every broker takes, and which lets
// each have an id.
//
// A session that the broker says it has is subscribed again all the same, since
// the broker may have restored an older one. Before MQTT 5 that brings the
// retained messages again, and they look like any still queued from the first
// time. So there it waits until settle knows that none are.
func (in *inbound) subscribe(uses []use) {
	if in.link.version < mqtt.V5 && shared(uses[0].via) {
		sleep.Wake(in.shareUsed)
	}
	if !slices.ContainsFunc(uses, func(u use) bool { return !u.asked }) || in.s.out.window.Full() {
		return
	}
	l, r, handling := in.link, uses[0].request, in.retainHandling(uses)
	if l.version < mqtt.V5 && handling == mqtt.RetainedNever &&
		!slices.ContainsFunc(uses, func(u use) bool { return !u.held }) &&
		slices.ContainsFunc(uses, func(u use) bool { return u.sub.Retained == "new" && !u.repeat }) {
		for _, u := range uses {
			u.live = true
		}
		return
	}
	for _, u := range uses {
		u.asked = true
		u.repeat = u.repeat || u.seen && (l.version < mqtt.V5 || handling == mqtt.RetainedAlways)
	}
	switch {
	case mqtt.HasWildcard(r.via) && !l.offers(mqtt.WildcardsAvailable):
		in.answered(uses, mqtt.WildcardsNotSupported, nil)
	case shared(r.via) && !l.offers(mqtt.SharedAvailable):
		in.answered(uses, mqtt.SharedNotSupported, nil)
	default:
		packet := mqtt.Subscribe{
			ID:            in.s.out.window.Add(mqtt.SUBACK, flight{}),
			Subscriptions: []mqtt.Subscription{{Filter: r.via, QoS: min(r.qos, l.maxQoS()), RetainHandling: handling}},
		}
		if r.id != 0 {
			packet.Props = packet.Props.AddUint(mqtt.SubscriptionID, r.id)
		}
		in.asking[packet.ID], in.replies = r, packet.Append(in.replies, l.version)
	}
}

func (in *inbound) unsubscribe(via string) {
	if slices.Contains(slices.Collect(maps.Values(in.dropping)), via) || in.s.out.window.Full() {
		return
	}
	packet := mqtt.Unsubscribe{ID: in.s.out.window.Add(mqtt.UNSUBACK, flight{}), Filters: []string{via}}
	in.dropping[packet.ID], in.replies = via, packet.Append(in.replies, in.link.version)
}

// dropped records that a subscription need not be ended any more.
func (s *session) dropped(via string) {
	s.leaving = exclude(s.leaving, via)
	for _, m := range s.members {
		if slices.Contains(m.stale, via) {
			m.stale, m.touched = exclude(m.stale, via), true
		}
	}
}

// confirm takes a SUBACK or an UNSUBACK.
func (in *inbound) confirm(f mqtt.Frame) error {
	var ack mqtt.Suback
	if err := ack.Decode(f, in.link.version); err != nil {
		return err
	}
	if sent := in.s.out.window.Get(ack.ID); sent == nil || sent.Awaits != ack.Type || len(ack.Reasons) > 1 {
		return mqtt.Breach("a %v that answers nothing", ack.Type)
	}
	in.s.out.window.Remove(ack.ID)
	if ack.Type == mqtt.UNSUBACK {
		via := in.dropping[ack.ID]
		if len(ack.Reasons) > 0 && ack.Reasons[0].Failed() {
			in.s.logger.Warn("the broker refused to end a subscription, so its messages may go on arriving",
				"filter", via, "reason", newRefusal(ack.Reasons[0], ack.Props))
		}
		delete(in.dropping, ack.ID)
		in.s.dropped(via)
	} else {
		r := in.asking[ack.ID]
		delete(in.asking, ack.ID)
		if uses := in.s.uses()[r.via]; len(uses) > 0 && uses[0].request == r {
			in.answered(uses, ack.Reasons[0], ack.Props)
		}
	}
	if len(in.asking) == 0 && (ack.Type == mqtt.SUBACK || len(in.dropping) == 0) {
		in.reconcile()
	}
	return nil
}

func (in *inbound) answered(uses []use, reason mqtt.Reason, props mqtt.Properties) {
	if reason == mqtt.IDInUse { // mochi confuses our packet ids with those of its queued messages.
		for _, u := range uses {
			u.asked = false
		}
		return
	}
	in.refused[uses[0].via] = reason.Failed()
	for _, u := range uses {
		u.held, u.live, u.refusal, u.touched = !reason.Failed(), !reason.Failed(), "", true
		if reason.Failed() {
			u.refusal = fmt.Sprintf("the broker refused the filter %q: %v; %s", u.filter, newRefusal(reason, props), brokerRemedy(reason))
		} else {
			u.granted, u.seen = byte(reason), true
		}
	}
}

// retryRefused asks again, since access rules change without a reconnect.
func (in *inbound) retryRefused() {
	again := false
	for _, m := range in.s.members {
		for i := range m.routes {
			if r := &m.routes[i]; !r.live && len(in.asking) == 0 {
				r.asked, again = false, true
			}
		}
	}
	if again {
		in.reconcile()
	}
}

// unsettled reports whether a member still allows for what may be queued.
func (in *inbound) unsettled(m *member) bool {
	return len(m.former) > 0 ||
		in.link.version < mqtt.V5 && slices.ContainsFunc(m.routes, func(r route) bool { return r.seen && !r.repeat })
}

// settle is called when the broker has nothing queued for the session.
func (in *inbound) settle() {
	for _, m := range in.s.members {
		m.former = nil
		for i := range m.routes {
			r := &m.routes[i]
			r.repeat = r.repeat || r.seen && in.link.version < mqtt.V5
		}
	}
	in.reconcile()
}
