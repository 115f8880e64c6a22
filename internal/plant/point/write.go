package point

import (
	"cmp"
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
	// Caused is when that was, and Deadline when the command is too old to send.
	Caused   time.Time `json:"caused"`
	Deadline time.Time `json:"deadline"`
	// Service is the id of the service that has Call. A person's command has neither.
	Service string         `json:"service"`
	Call    message.CallID `json:"call"`
}

// ManualCommand is the write that a person, whom cause names, asked for at that time.
func ManualCommand(cause string, asked time.Time, a Assignment) Command {
	return Command{Values: []Assignment{a}, Cause: cause, Caused: asked, Deadline: asked.Add(MaxWriteAge)}
}

// writer names the trigger or the person that the command is from.
func (c *Command) writer() string { return cmp.Or(c.Call.Stream, c.Cause) }

// written is the newest write that a point's server has taken, or may have.
type written struct {
	writer, cause string
	caused        time.Time
	// at has a monotonic reading, which shows whether the system clock was set since.
	at time.Time
}

// overtaken says why c must not be written to the point: it would undo a newer write of someone else.
func (p *Point) overtaken(c *Command) error {
	last, now := p.written.Load(), time.Now()
	if last == nil || last.writer == c.writer() || !c.Caused.Round(0).Before(last.caused) {
		return nil
	}
	if setBack := now.Sub(last.at) - now.Round(0).Sub(last.at); setBack > time.Second {
		return nil
	}
	return fmt.Errorf("a newer write to point %s came first (%s), so this one was not sent; send a new one if it is still wanted", p.name, last.cause)
}

// Write is the writing of one value to a server.
type Write struct {
	command *Command
	point   *Point
	server  *server
	client  source.Writer
	address source.Address
	value   value.Value
}

// CheckWrite says why a, which is a value of c, cannot be written.
func (t *Table) CheckWrite(c *Command, a Assignment) error {
	p, err := t.target(a, false)
	switch {
	case err != nil:
		return err
	case !p.config.Writable:
		return errReloaded(a.Name)
	}
	return p.overtaken(c)
}

// StartWrite makes a write, which must be given back to FinishWrite.
func (t *Table) StartWrite(c *Command, a Assignment) (*Write, error) {
	if err := t.CheckWrite(c, a); err != nil {
		return nil, err
	}
	p := t.find(a.Name)
	return &Write{
		command: c, point: p, server: p.server, client: t.acquire(p.server).(source.Writer), address: p.config.address, value: a.Value,
	}, nil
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
	c, p := w.command, w.point
	if err := p.overtaken(c); err != nil {
		return source.Refused(err)
	}
	err := w.client.Write(ctx, w.address, w.value)
	if !errors.Is(err, source.ErrNotSent) && !errors.Is(err, source.ErrRefused) {
		taken := &written{writer: c.writer(), cause: c.Cause, caused: c.Caused, at: time.Now()}
		if last := p.written.Load(); last != nil && last.writer == taken.writer && last.caused.After(c.Caused) {
			taken.caused = last.caused
		}
		p.written.Store(taken)
	}
	return err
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
