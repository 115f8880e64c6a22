package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt/connection"
)

// publishIdle is how long a link that was opened only for Publish stays open unused.
const publishIdle = 30 * time.Second

// Publish sends one message on a connection, and waits for the broker's answer.
func (e *Engine) Publish(ctx context.Context, name string, pub message.Publication) error {
	a := e.current.Load()
	p, err := find("connection", name, a.endpoints)
	if err != nil {
		return err
	}
	through := p.endpoint
	if p.connection != nil && !a.publishing[name] {
		link, err := p.onDemand.acquire(&p.config.Config, connection.Options{Name: name, Logger: e.logger, Passing: true})
		if err != nil {
			return err
		}
		defer p.onDemand.release(link)
		if link.Ready(ctx) != nil {
			return unavailable{errors.New(link.Status().Error)}
		}
		through = link.Connection
	}
	report := through.Publish(ctx, []message.Publication{pub})
	if len(report.Refused) > 0 {
		return message.Rejection(report.Refused[0].Err)
	}
	if report.Err != nil && message.Sort(report.Err).Severity == message.IsOutage {
		return unavailable{report.Err}
	}
	return report.Err
}

// onDemandLink is the one link that calls of Publish share, on a connection on which
// no service or topic publishes. It is opened by the first call, and closed when idle.
type onDemandLink struct {
	mu     sync.Mutex
	open   *sharedLink
	closed bool
}

type sharedLink struct {
	*connection.Connection
	task  *task
	users int
	idle  *time.Timer
}

func (o *onDemandLink) acquire(config *connection.Config, options connection.Options) (*sharedLink, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil, errStopped
	}
	// An unused link that is down may be waiting to retry. A new one tries at once.
	if o.open != nil && o.open.users == 0 && o.open.Status().Connected == 0 {
		o.drop()
	}
	if o.open == nil {
		link := &sharedLink{Connection: connection.New(config, options)}
		link.task = newTasks(context.Background()).start(link.Run)
		link.idle = time.AfterFunc(publishIdle, func() { o.dropIfIdle(link) })
		o.open = link
	}
	o.open.users++
	return o.open, nil
}

func (o *onDemandLink) release(link *sharedLink) {
	o.mu.Lock()
	defer o.mu.Unlock()
	link.users--
	if o.open == link {
		link.idle.Reset(publishIdle)
	}
}

func (o *onDemandLink) dropIfIdle(link *sharedLink) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.open == link && link.users == 0 {
		o.drop()
	}
}

// close ends the link for good. Calls that still use it fail as in an outage.
func (o *onDemandLink) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.drop()
}

func (o *onDemandLink) drop() {
	if o.open != nil {
		o.open.idle.Stop()
		stop(o.open.task)
		o.open = nil
	}
}
