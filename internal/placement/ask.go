package placement

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"sluice/internal/storage/log"
)

// mostAnswers bounds the questions of one topic that a node works on at once. Each
// other node may keep one open.
const mostAnswers = 256

type envelope[T any] struct {
	Value T      `json:"value"`
	Error string `json:"error,omitempty"`
}

// Answer makes this node answer the requests of others on a topic, until Close.
func Answer[Q, A any](m *Member, topic string, answer func(context.Context, Q) (A, error)) error {
	questions := make(chan *nats.Msg, 1024)
	_, err := m.store.Conn().ChanSubscribe(m.store.Subject("ask", m.node, topic), questions)
	if err != nil {
		return m.store.Explain(err)
	}
	respond := func(msg *nats.Msg) {
		var question envelope[Q]
		var reply envelope[A]
		err := unmarshal(msg.Data, &question)
		if err == nil {
			reply.Value, err = answer(m.open, question.Value)
		}
		if err != nil {
			reply.Error = err.Error()
		}
		if err := msg.Respond(m.marshal(reply)); errors.Is(err, nats.ErrMaxPayload) {
			_ = msg.Respond(m.marshal(envelope[A]{Error: "the answer is larger than the max_payload of NATS; raise that"}))
		}
	}
	m.answering.Go(func() {
		var busy errgroup.Group
		busy.SetLimit(mostAnswers)
		for m.open.Err() == nil {
			select {
			case msg := <-questions:
				busy.Go(func() error {
					respond(msg)
					return nil
				})
			case <-m.open.Done():
			}
		}
		_ = busy.Wait() // None gives an error.
	})
	return nil
}

// AskHolder has a request answered by the node that holds a lease. here answers it if
// that is this node, or none. m may be nil if lease is empty.
func AskHolder[Q, A any](
	ctx context.Context, m *Member, lease, topic string, question Q, here func(context.Context, Q) (A, error),
) (A, error) {
	if lease == "" {
		return here(ctx, question)
	}
	holder, while, cancel := m.whileHeld(ctx, lease)
	defer cancel()
	if holder == "" || holder == m.node {
		return here(ctx, question)
	}
	return Ask[Q, A](while, m, holder, topic, question)
}

// Ask puts a question to a node, and waits for as long as ctx allows.
func Ask[Q, A any](ctx context.Context, m *Member, node, topic string, question Q) (A, error) {
	var reply envelope[A]
	msg, err := m.store.Conn().RequestWithContext(ctx, m.store.Subject("ask", node, topic), m.marshal(envelope[Q]{Value: question}))
	if err != nil {
		return reply.Value, fmt.Errorf("node %s does not answer: %w; try again once another has taken over", node, err)
	}
	if err = unmarshal(msg.Data, &reply); err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply.Value, err
}

// marshal compresses the JSON of an envelope, so that far more fits into a message.
func (m *Member) marshal(envelope any) []byte {
	data, err := json.Marshal(envelope)
	if err != nil {
		data, _ = json.Marshal(map[string]string{"error": err.Error()})
	}
	return *m.packer.Pack(data)
}

func unmarshal[T any](blob []byte, into *envelope[T]) error {
	data, err := log.Unpack(blob)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
