package opcua

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/gopcua/opcua/ua"
	"golang.org/x/time/rate"

	"sluice/internal/plant/source"
)

// subscriber keeps the server's subscriptions in step with the points, and passes on
// what they report. It belongs to the goroutine that runs Subscribe.
type subscriber struct {
	server *Server
	logger *slog.Logger
	to     source.Receiver
	// items has an item for each node. Its key is the client handle, by which the server reports.
	items      map[uint32]*item
	lastHandle uint32

	// login is the session that has the subscriptions.
	login         *login
	subscriptions []*subscription
	// acks are for the messages whose changes are delivered.
	acks []*ua.SubscriptionAcknowledgement
	// perMessage is the most changes that the server may put in one message.
	perMessage uint32
	// retryAt is when to ask again for the items that the server has refused.
	retryAt time.Time

	changes     []source.Change
	overflowLog rate.Sometimes
}

// item is a node that points are subscribed to.
type item struct {
	node   node
	handle uint32
	// points are places among the addresses of Subscribe.
	points []int
	// subscription is nil until the server has taken the item, and given it id.
	subscription *subscription
	id           uint32
	// last is the latest sample, if known. delivered means that the points still have it.
	last             source.Sample
	known, delivered bool
	// undecodable keeps a value that would spoil whole messages out of the subscription.
	undecodable bool
}

// retryEvery is how often the server is asked again for nodes that it has refused.
const retryEvery = 5 * time.Second

func newSubscriber(s *Server, logger *slog.Logger) *subscriber {
	return &subscriber{
		server: s, logger: logger, items: map[uint32]*item{}, perMessage: 4096,
		overflowLog: rate.Sometimes{Interval: time.Minute},
	}
}

// bind takes a new list of points. Nodes that stay in it stay subscribed.
func (b *subscriber) bind(addresses []source.Address, to source.Receiver) {
	b.to = to
	byNode := make(map[node]*item, len(addresses))
	for _, it := range b.items {
		it.points = nil
		byNode[it.node] = it
	}
	for i, address := range addresses {
		n := address.(*Address).node
		if byNode[n] == nil {
			b.lastHandle++
			byNode[n] = &item{node: n, handle: b.lastHandle}
			b.items[b.lastHandle] = byNode[n]
		}
		byNode[n].points = append(byNode[n].points, i)
	}
	b.markUndelivered()
}

// fail makes the points bad.
func (b *subscriber) fail(err error) {
	b.to.Health(err)
	b.markUndelivered()
}

func (b *subscriber) markUndelivered() {
	for _, it := range b.items {
		it.delivered = false
	}
	for _, sub := range b.subscriptions {
		sub.restore = true
	}
}

// run reports changes until ctx or the session ends, or the server refuses to publish.
func (b *subscriber) run(ctx context.Context, s *session) error {
	defer b.deliver() // The next run may have other points at these indexes.
	if b.login != s.login {
		b.login = s.login
		b.forget(b.subscriptions...)
	}
	b.retryAt = time.Time{}
	for healthy := false; ; {
		if !time.Now().Before(b.retryAt) {
			err := b.reconcile(ctx, s)
			if err != nil {
				return err
			}
			b.retryAt = time.Now().Add(retryEvery)
		}
		if !healthy {
			healthy = true
			b.to.Health(nil)
		}
		b.deliver()
		err := b.publish(ctx, s)
		if err != nil {
			return err
		}
	}
}

// report queues a sample for an item's points.
func (b *subscriber) report(it *item, sample source.Sample, age time.Duration) {
	it.last, it.known, it.delivered = sample, true, true
	for _, index := range it.points {
		b.changes = append(b.changes, source.Change{Index: index, Sample: sample, Age: age})
	}
}

// refuse reports why an item is not subscribed, unless its points say so already.
func (b *subscriber) refuse(it *item, err error) {
	if !it.delivered || it.last.Err == nil || it.last.Err.Error() != err.Error() {
		b.report(it, source.Sample{Err: err}, 0)
	}
}

func (b *subscriber) refuseWith(it *item, code ua.StatusCode) {
	b.refuse(it, errors.New(describeStatus(code)))
}

// restore gives points their values back after an outage that the subscription has
// survived. The server does not repeat a value that has not changed.
func (b *subscriber) restore(sub *subscription) {
	sub.restore = false
	for _, it := range b.items {
		if it.subscription == sub && it.known && !it.delivered {
			b.report(it, it.last, 0)
		}
	}
}

// deliver hands the queued changes to the points.
func (b *subscriber) deliver() {
	if len(b.changes) > 0 {
		b.to.Update(b.changes)
		clear(b.changes)
		b.changes = b.changes[:0]
	}
}
