package plant

import (
	"context"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// WriteQuestion is a command on its way to the holder.
type WriteQuestion struct {
	point.Command
	// Step has the values, as from point.Table.AppendStep.
	Step []byte `json:"step"`
}

// LastWriteQuestion has the arguments of LastWrite.
type LastWriteQuestion struct {
	Service string `json:"service"`
	Stream  string `json:"stream"`
}

// SetBy sets one point for a person, through the holder.
func (n *Node) SetBy(ctx context.Context, cause, name string, v value.Value) error {
	return n.SetAsked(ctx, cause, time.Now(), name, v)
}

// SetAsked is SetBy for a request that has waited since it was asked.
func (n *Node) SetAsked(ctx context.Context, cause string, asked time.Time, name string, v value.Value) (refusal error) {
	a := point.Assignment{Name: name, Value: v}
	writable, err := n.checkManual(a)
	switch {
	case err != nil:
		return err
	case writable:
		return n.Write(ctx, point.ManualCommand(cause, asked, a))
	}
	wait := n.Change(ctx, func(set func([]point.Assignment) error) { refusal = set([]point.Assignment{a}) })
	if refusal != nil {
		return refusal
	}
	return wait(ctx)
}

func (n *Node) checkManual(a point.Assignment) (writable bool, err error) {
	if h := n.held.Load(); h != nil {
		return h.checkManual(a)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.mirror.points.CheckManual(a)
}

// Write has the holder carry out a command.
func (n *Node) Write(ctx context.Context, c point.Command) error {
	if h := n.held.Load(); h != nil {
		return h.Write(ctx, c)
	}
	n.mu.Lock()
	step, err := n.mirror.points.AppendStep(nil, c.Values)
	n.mu.Unlock()
	if err != nil {
		return source.Refused(err)
	}
	outcome, err := n.holder.Write(ctx, WriteQuestion{c, step})
	switch {
	case err == nil:
		return outcome.err()
	case c.Service != "":
		// Asking again is safe, because the holder's ledger knows what became of the call.
		return source.NotSent(err)
	}
	return unknownOutcome(c.Values[0].Name, err).err()
}

// AnswerWrite carries out a command for another node.
func (n *Node) AnswerWrite(ctx context.Context, q WriteQuestion) (Outcome, error) {
	h := n.held.Load()
	if h == nil {
		return notSentBecause(errNotHolder), nil
	}
	steps, err := point.ReadSteps(q.Step)
	if err != nil || len(steps) != 1 {
		return Outcome{}, wire.ErrDamaged
	}
	q.Values = steps[0]
	return h.write(ctx, &q.Command), nil
}

// LastWrite asks the holder.
func (n *Node) LastWrite(ctx context.Context, service, stream string) (message.CallID, error) {
	return n.holder.LastWrite(ctx, LastWriteQuestion{service, stream})
}

// AnswerLastWrite answers LastWrite for any node.
func (n *Node) AnswerLastWrite(ctx context.Context, q LastWriteQuestion) (message.CallID, error) {
	h := n.held.Load()
	if h == nil {
		return message.CallID{}, errNotHolder
	}
	return h.LastWrite(ctx, q.Service, q.Stream)
}
