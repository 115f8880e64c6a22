package point

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant/source"
	"sluice/internal/value"
)

// MaxWriteAge is how old a write may get before it is sent, unless its service has a max_age.
const MaxWriteAge = 10 * time.Second

// ErrOutcomeUnknown marks a write that may or may not have taken effect.
var ErrOutcomeUnknown = errors.New("the outcome is unknown")

// Command is the writes of one call or one person. They are sent in order, each once the
// one before is confirmed.
type Command struct {
	Values []Assignment `json:"-"`
	// Cause says who or what asked, for the log.
	Cause string `json:"cause"`
	// Deadline is when the command is too old to send.
	Deadline time.Time `json:"deadline"`
	// Service is the id of the service that has Call. A person's command has neither.
	Service string         `json:"service"`
	Call    message.CallID `json:"call"`
}

// Write is the writing of one value to a server.
type Write struct {
	point   *Point
	server  *server
	client  source.Writer
	address source.Address
	value   value.Value
}

// CheckWrite says why a cannot be written.
func (t *Table) CheckWrite(a Assignment) error {
	p, err := t.target(a, false)
	if err == nil && !p.config.Writable {
		return errReloaded(a.Name)
	}
	return err
}

// StartWrite makes a write, which must be given back to FinishWrite.
func (t *Table) StartWrite(a Assignment) (*Write, error) {
	if err := t.CheckWrite(a); err != nil {
		return nil, err
	}
	p := t.find(a.Name)
	return &Write{point: p, server: p.server, client: t.acquire(p.server).(source.Writer), address: p.config.address, value: a.Value}, nil
}

// Run does the I/O, and has the errors of source.Writer. It may be called from any goroutine.
func (w *Write) Run(ctx context.Context) error {
	select {
	case w.server.writing <- struct{}{}:
		defer func() { <-w.server.writing }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return source.NotSent(fmt.Errorf("its server was busy with other writes: %w", err))
	}
	return w.client.Write(ctx, w.address, w.value)
}

// FinishWrite takes back a write. A point only ever shows what its server says, so
// unless readBack is nil, the point is read again and readBack is called after that.
func (t *Table) FinishWrite(w *Write, readBack func(error)) {
	t.release(w.server)
	switch p := w.point; {
	case readBack == nil:
	case p.server == nil || p.config.subscribed:
		readBack(nil)
	default:
		t.Read(p.name, readBack)
	}
}
