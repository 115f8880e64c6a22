package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"sluice/internal/storage/log"
)

// answering bounds the questions of one topic that a node works on at once. Each
// other node may keep one open.
const answering = 256

type envelope[T any] struct {
	Value T      `json:"value"`
	Error string `json:"error,omitempty"`
}

// Answer makes this node answer the questions of others on a topic, until the
// cluster is closed.
func Answer[Q, A any](c *Cluster, topic string, answer func(context.Context, Q) (A, error)) error {
	questions := make(chan *nats.Msg, 1024)
	if _, err := c.conn.ChanSubscribe(c.subject("ask", c.token(c.node), topic), questions); err != nil {
		return c.explain(err)
	}
	respond := func(msg *nats.Msg) {
		var question envelope[Q]
		var reply envelope[A]
		err := unmarshal(msg.Data, &question)
		if err == nil {
			reply.Value, err = answer(c.ctx, question.Value)
		}
		if err != nil {
			reply.Error = err.Error()
		}
		if err := msg.Respond(c.marshal(reply)); errors.Is(err, nats.ErrMaxPayload) {
			_ = msg.Respond(c.marshal(envelope[A]{Error: "the answer is larger than the max_payload of NATS; raise that"}))
		}
	}
	c.background.Go(func() {
		var busy errgroup.Group
		for busy.SetLimit(answering); c.ctx.Err() == nil; {
			select {
			case msg := <-questions:
				busy.Go(func() error {
					respond(msg)
					return nil
				})
			case <-c.ctx.Done():
			}
		}
		_ = busy.Wait() // None gives an error.
	})
	return nil
}

// Ask puts a question to a node, and waits for as long as ctx allows.
func Ask[Q, A any](ctx context.Context, c *Cluster, node, topic string, question Q) (A, error) {
	var reply envelope[A]
	msg, err := c.conn.RequestWithContext(ctx, c.subject("ask", c.token(node), topic), c.marshal(envelope[Q]{Value: question}))
	if err != nil {
		return reply.Value, fmt.Errorf("node %s does not answer: %w; try again once another has taken over", node, err)
	}
	if err = unmarshal(msg.Data, &reply); err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply.Value, err
}

// marshal packs the JSON of an envelope, which fits far more into a message.
func (c *Cluster) marshal(envelope any) []byte {
	data, err := json.Marshal(envelope)
	if err != nil {
		data, _ = json.Marshal(map[string]string{"error": err.Error()})
	}
	return *c.packer.Pack(data)
}

func unmarshal[T any](blob []byte, into *envelope[T]) error {
	data, err := log.Unpack(blob)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
