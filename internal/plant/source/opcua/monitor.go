package opcua

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
)

// subscription is one on the server. There are several if the server limits their size.
type subscription struct {
	id uint32
	// keepAlive is the longest that the server stays silent.
	keepAlive time.Duration
	// next is the sequence number of the next message with changes.
	next uint32
	// drained is a time at which the server had no change waiting.
	drained time.Time
	// restore is set while some of its items may be undelivered.
	restore bool
	// unconfirmed is set if a change to it got no answer. Sluice cannot tell what the
	// server has then, so it replaces the subscription.
	unconfirmed bool
}

// reconcile unsubscribes the items that no point has any more, and subscribes those that lack it.
func (b *subscriber) reconcile(ctx context.Context, s *session) error {
	// A reload must not cut these requests short, or the server would have items that Sluice does not know.
	steady, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	err := b.dropUnused(steady, s)
	if err == nil {
		err = b.subscribeMissing(steady, s)
	}
	if err != nil && steady.Err() != nil {
		s.abandon(errSessionOver)
	}
	return err
}

func (b *subscriber) dropUnused(ctx context.Context, s *session) error {
	unused := map[*subscription][]uint32{}
	for _, it := range b.items {
		if len(it.points) == 0 {
			unused[it.subscription] = append(unused[it.subscription], it.id)
		}
	}
	for _, sub := range b.subscriptions {
		if sub.unconfirmed {
			b.remove(ctx, s, sub)
			continue
		}
		for batch := range slices.Chunk(unused[sub], int(s.monitorLimit.Load())) {
			request := &ua.DeleteMonitoredItemsRequest{SubscriptionID: sub.id, MonitoredItemIDs: batch}
			_, err := call[*ua.DeleteMonitoredItemsResponse](ctx, s, request)
			if err != nil && s.alive.Err() != nil {
				sub.unconfirmed = true
				return err
			}
		}
	}
	maps.DeleteFunc(b.items, func(_ uint32, it *item) bool { return len(it.points) == 0 })
	return nil
}

// target is an item with its node's id in the present session.
type target struct {
	*item
	value *ua.ReadValueID
}

// targets resolves the items that match, in the order of the config, and refuses those that it cannot.
func (b *subscriber) targets(s *session, match func(*item) bool) (found []target) {
	for _, it := range b.items {
		if !match(it) {
			continue
		}
		id, err := s.resolve(it.node)
		if err != nil {
			b.refuse(it, err)
			continue
		}
		found = append(found, target{it, attribute(id, ua.AttributeIDValue)})
	}
	slices.SortFunc(found, func(x, y target) int { return cmp.Compare(x.handle, y.handle) })
	return found
}

// findUndecodable reads the items that match, to tell which have a value that Sluice cannot receive.
func (b *subscriber) findUndecodable(ctx context.Context, s *session, match func(*item) bool) (found bool, err error) {
	targets := b.targets(s, match)
	wanted := make([]*ua.ReadValueID, len(targets))
	for i, t := range targets {
		wanted[i] = t.value
	}
	results, err := s.read(ctx, wanted)
	for i, result := range results {
		targets[i].undecodable = result.Status == ua.StatusBadEncodingLimitsExceeded
		if targets[i].undecodable {
			found = true
			b.refuseWith(targets[i].item, result.Status)
		}
	}
	return found, err
}

func (b *subscriber) subscribeMissing(ctx context.Context, s *session) error {
	_, err := b.findUndecodable(ctx, s, func(it *item) bool { return it.undecodable })
	if err != nil {
		return err
	}
	if len(b.subscriptions) == 0 {
		err = b.addSubscription(ctx, s)
		if err != nil {
			return err
		}
	}
	missing := b.targets(s, func(it *item) bool { return it.subscription == nil && !it.undecodable })
	for _, sub := range b.subscriptions {
		missing, err = b.monitor(ctx, s, sub, missing)
		if err != nil {
			return err
		}
	}
	// The subscriptions are full. If there can be no other, or that takes nothing, the whole server is.
	for len(missing) > 0 && b.addSubscription(ctx, s) == nil {
		added, before := b.subscriptions[len(b.subscriptions)-1], len(missing)
		missing, err = b.monitor(ctx, s, added, missing)
		if err != nil {
			return err
		}
		if len(missing) == before {
			b.remove(ctx, s, added)
			break
		}
	}
	for _, t := range missing {
		b.refuseWith(t.item, ua.StatusBadTooManyMonitoredItems)
	}
	return nil
}

// addSubscription makes an empty subscription (Part 4, 5.13.2).
func (b *subscriber) addSubscription(ctx context.Context, s *session) error {
	interval := min(max(b.server.Sample, 50*time.Millisecond), time.Second)
	answer, err := call[*ua.CreateSubscriptionResponse](ctx, s, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: float64(interval.Milliseconds()),
		RequestedMaxKeepAliveCount:  uint32(time.Second / interval),
		RequestedLifetimeCount:      uint32(sessionTimeout / interval),
		MaxNotificationsPerPublish:  b.perMessage,
		PublishingEnabled:           true,
	})
	if err != nil {
		return err
	}
	keepAlive := milliseconds(answer.RevisedPublishingInterval * float64(answer.RevisedMaxKeepAliveCount))
	b.subscriptions = append(b.subscriptions, &subscription{id: answer.SubscriptionID, keepAlive: keepAlive, next: 1, drained: time.Now()})
	return nil
}

// monitor adds items to a subscription, and gives those for which it has no space.
func (b *subscriber) monitor(ctx context.Context, s *session, sub *subscription, targets []target) (rest []target, err error) {
	noSpace := &ua.MonitoredItemCreateResult{StatusCode: ua.StatusBadTooManyMonitoredItems}
	full := false
	results, err := inBatches(s, &s.monitorLimit, targets, func(batch []target) ([]*ua.MonitoredItemCreateResult, error) {
		if full {
			return slices.Repeat([]*ua.MonitoredItemCreateResult{noSpace}, len(batch)), nil
		}
		created, err := b.createItems(ctx, s, sub, batch)
		if errors.Is(err, noSpace.StatusCode) { // Some servers refuse the whole request, though a part would fit.
			full = len(batch) == 1
			if full {
				return []*ua.MonitoredItemCreateResult{noSpace}, nil
			}
			return nil, ua.StatusBadRequestTooLarge
		}
		full = len(created) > 0 && created[len(created)-1].StatusCode == noSpace.StatusCode
		return created, err
	}, func() *ua.MonitoredItemCreateResult {
		return &ua.MonitoredItemCreateResult{StatusCode: ua.StatusBadEncodingLimitsExceeded}
	})
	if code, _ := statusIn(err); code == ua.StatusBadSubscriptionIDInvalid {
		b.forget(sub)
	}
	for i, result := range results {
		switch {
		case result.StatusCode == noSpace.StatusCode:
			rest = append(rest, targets[i])
		case isBad(result.StatusCode):
			b.refuseWith(targets[i].item, result.StatusCode)
		}
	}
	return rest, err
}

// createItems is one CreateMonitoredItems request (Part 4, 5.12.2).
func (b *subscriber) createItems(
	ctx context.Context, s *session, sub *subscription, batch []target,
) ([]*ua.MonitoredItemCreateResult, error) {
	request := &ua.CreateMonitoredItemsRequest{SubscriptionID: sub.id, TimestampsToReturn: ua.TimestampsToReturnBoth}
	for _, t := range batch {
		request.ItemsToCreate = append(request.ItemsToCreate, &ua.MonitoredItemCreateRequest{
			ItemToMonitor: t.value, MonitoringMode: ua.MonitoringModeReporting,
			RequestedParameters: &ua.MonitoringParameters{
				ClientHandle: t.handle, SamplingInterval: float64(b.server.Sample.Milliseconds()),
				Filter: ua.NewExtensionObject(nil), QueueSize: uint32(b.server.Queue), DiscardOldest: true,
			},
		})
	}
	answer, err := call[*ua.CreateMonitoredItemsResponse](ctx, s, request)
	if err != nil {
		sub.unconfirmed = s.alive.Err() != nil
		return nil, err
	}
	for i, result := range answer.Results[:min(len(batch), len(answer.Results))] {
		if !isBad(result.StatusCode) {
			batch[i].subscription, batch[i].id, batch[i].known = sub, result.MonitoredItemID, false
		}
	}
	return answer.Results, nil
}

// remove deletes subscriptions on the server. If the link fails, that is done again once it is back.
func (b *subscriber) remove(ctx context.Context, s *session, subs ...*subscription) {
	request := &ua.DeleteSubscriptionsRequest{}
	for _, sub := range subs {
		request.SubscriptionIDs, sub.unconfirmed = append(request.SubscriptionIDs, sub.id), true
	}
	_, err := call[*ua.DeleteSubscriptionsResponse](ctx, s, request)
	if err == nil || (s.alive.Err() == nil && ctx.Err() == nil) {
		b.forget(subs...)
	}
}

// forget has the items of subscriptions that are gone subscribed anew, which brings their present values.
func (b *subscriber) forget(subs ...*subscription) {
	for _, it := range b.items {
		if slices.Contains(subs, it.subscription) {
			it.subscription = nil
		}
	}
	gone := func(sub *subscription) bool { return slices.Contains(subs, sub) }
	b.subscriptions = slices.DeleteFunc(slices.Clone(b.subscriptions), gone)
	b.acks, b.retryAt = nil, time.Time{}
}
