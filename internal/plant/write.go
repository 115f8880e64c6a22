package plant

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/value"
)

const (
	// readBackWait is how long a confirmed write waits for its point to show the new value.
	readBackWait = time.Second
	// recordWait is how long the outcome of a write may take to commit, even at a stop.
	recordWait = 5 * time.Second
)

// Outcome is what became of a write, in a form that can be stored or sent to another node.
type Outcome struct {
	State writeState `json:"state"`
	Error string     `json:"error,omitempty"`
}

type writeState string

const (
	confirmed writeState = "confirmed"
	notSent   writeState = "not sent"
	refused   writeState = "refused"
	unknown   writeState = "unknown"
)

func notSentBecause(err error) Outcome {
	return Outcome{notSent, "nothing was written: " + err.Error()}
}

func unknownOutcome(name string, cause error) Outcome {
	return Outcome{unknown, fmt.Sprintf("point %s may or may not have been written, and the write is not repeated, "+
		"so check the equipment: %v", name, cause)}
}

func outcomeOf(name string, err error) Outcome {
	switch {
	case err == nil:
		return Outcome{State: confirmed}
	case errors.Is(err, source.ErrNotSent):
		return Outcome{notSent, fmt.Sprintf("point %s was not written: %v", name, err)}
	case errors.Is(err, source.ErrRefused):
		return Outcome{refused, fmt.Sprintf("point %s was not written: %v", name, err)}
	}
	return unknownOutcome(name, err)
}

// err is nil for a confirmed write. Else it wraps source.ErrNotSent, source.ErrRefused
// or point.ErrOutcomeUnknown.
func (o Outcome) err() error {
	switch o.State {
	case confirmed:
		return nil
	case notSent:
		return source.NotSent(errors.New(o.Error))
	case refused:
		return source.Refused(errors.New(o.Error))
	case unknown:
	}
	return fmt.Errorf("%w: %s", point.ErrOutcomeUnknown, o.Error)
}

// Write returns nil once the servers have confirmed all of c's values. Another try can only
// help after an error that wraps source.ErrNotSent. A call that comes again
// never sends a value twice, and gets the outcome that it had.
func (p *Plant) Write(ctx context.Context, c point.Command) error { return p.write(ctx, &c).err() }

func (p *Plant) write(ctx context.Context, c *point.Command) Outcome {
	entry, record := ledgerEntry{Call: c.Call}, func(ledgerEntry) error { return nil }
	if c.Service != "" {
		key := ledgerKey(c.Service, c.Call.Stream)
		last, err := p.ledger.claim(ctx, key)
		if err != nil {
			return notSentBecause(err)
		}
		defer p.ledger.release(key)
		switch {
		case last.Call == c.Call && last.Outcome.State != notSent:
			return last.Outcome
		case last.Call == c.Call:
			entry = last
		case last.Call.Covers(c.Call):
			// Had it failed, delivery would have committed its dead letter before the next call.
			return Outcome{State: confirmed}
		}
		record = func(e ledgerEntry) error {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordWait)
			defer cancel()
			return p.checkFence(p.ledger.record(ctx, key, e))
		}
	}
	entry.Outcome = p.writeRest(ctx, c, &entry, record)
	if err := record(entry); err != nil {
		p.logger.Warn("after a crash, the outcome of the last write would count as unknown", "error", err)
	}
	return entry.Outcome
}

// writeRest sends the values that are not confirmed yet, and counts them in entry.
func (p *Plant) writeRest(ctx context.Context, c *point.Command, entry *ledgerEntry, record func(ledgerEntry) error) Outcome {
	outcome := Outcome{State: confirmed}
	for outcome.State == confirmed && entry.Confirmed < len(c.Values) {
		a := c.Values[entry.Confirmed]
		entry.Outcome = unknownOutcome(a.Name, errors.New("the process stopped during the write"))
		if err := p.checkCommand(c, c.Values[entry.Confirmed:]); err != nil {
			outcome = Outcome{refused, err.Error()}
		} else if err := record(*entry); err != nil {
			outcome = notSentBecause(err)
		} else {
			outcome = p.writeValue(ctx, c, a)
		}
		p.logWrite(c, a, outcome)
		if outcome.State == confirmed {
			entry.Confirmed++
		}
	}
	if outcome.State != confirmed && entry.Confirmed > 0 {
		var names []string
		for _, a := range c.Values[:entry.Confirmed] {
			names = append(names, a.Name)
		}
		outcome.Error += " (written before it: " + strings.Join(names, ", ") + ")"
	}
	return outcome
}

// checkCommand refuses all of a command for any of its values, so that none is half done.
func (p *Plant) checkCommand(c *point.Command, rest []point.Assignment) error {
	if time.Now().After(c.Deadline) {
		return errors.New("the write is older than max_age, so it was not sent; send a new one")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range rest {
		if err := p.core.points.CheckWrite(c, a); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plant) writeValue(ctx context.Context, c *point.Command, a point.Assignment) Outcome {
	var r *run
	var w *point.Write
	err := source.NotSent(errors.New("the points are not running"))
	p.step(func() {
		r = p.run
		if r == nil || r.polling.Err() != nil {
			return
		}
		w, err = p.core.points.StartWrite(c, a)
		if err != nil {
			err = source.Refused(err)
			return
		}
		r.work.Add(1)
	})
	if err != nil {
		return outcomeOf(a.Name, err)
	}
	defer r.work.Done()
	ctx, cancel := context.WithDeadline(ctx, c.Deadline)
	defer cancel()
	defer context.AfterFunc(r.polling, cancel)()

	outcome, read := outcomeOf(a.Name, w.Run(ctx)), make(chan struct{})
	var readBack func(error)
	if outcome.State == confirmed || outcome.State == unknown {
		readBack = func(error) { close(read) }
	}
	p.step(func() { p.core.points.FinishWrite(w, readBack) })
	if outcome.State == confirmed {
		select {
		case <-read:
		case <-ctx.Done():
		case <-time.After(readBackWait):
		}
	}
	return outcome
}

func (p *Plant) logWrite(c *point.Command, a point.Assignment, o Outcome) {
	const longest = 200
	attributes := []any{"point", a.Name, "value", fmt.Sprintf("%.*s", longest, a.Value), "by", c.Cause}
	if o.State == confirmed {
		p.logger.Info("a point was written", attributes...)
		return
	}
	p.logger.Warn("a write failed", append(attributes, "outcome", o.State, "error", o.Error)...)
}

// LastWrite gives the last call of a service and stream that may have had an effect.
func (p *Plant) LastWrite(ctx context.Context, service, stream string) (message.CallID, error) {
	key := ledgerKey(service, stream)
	last, err := p.ledger.claim(ctx, key)
	if err != nil {
		return message.CallID{}, err
	}
	p.ledger.release(key)
	if last.Outcome.State == notSent && last.Confirmed == 0 {
		last.Call.N--
	}
	return last.Call, nil
}

// SetBy sets one point for a person, whom cause names. It returns once the value is on
// disk, or for a writable point, confirmed by its server. A refusal wraps one of the
// errors of package point, and a failed write has the errors of Write.
func (p *Plant) SetBy(ctx context.Context, cause, name string, v value.Value) error {
	return p.SetAsked(ctx, cause, time.Now(), name, v)
}

// SetAsked is SetBy for a request that has waited since it was asked.
func (p *Plant) SetAsked(ctx context.Context, cause string, asked time.Time, name string, v value.Value) error {
	a := point.Assignment{Name: name, Value: v}
	writable, err := p.checkManual(a)
	switch {
	case err != nil:
		return err
	case writable:
		return p.Write(ctx, point.ManualCommand(cause, asked, a))
	}
	return p.setAll(ctx, [][]point.Assignment{{a}})
}

func (p *Plant) checkManual(a point.Assignment) (writable bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.core.points.CheckManual(a)
}
