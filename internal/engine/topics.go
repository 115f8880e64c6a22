package engine

import (
	"context"

	"sluice/internal/message"
	"sluice/internal/placement"
	"sluice/internal/plant/topic"
)

// Topic describes a topic, and gives the start of its last payload, or nil.
func (e *Engine) Topic(ctx context.Context, name string) (topic.Status, *message.Message, error) {
	status, err := find("topic", name, e.plant.status().Topics)
	if err != nil {
		return status, nil, err
	}
	last, err := ask(ctx, e, part{Lease: e.plant.lease()}, lastPayloadTopic, name, e.plant.lastPayload)
	return status, last, err
}

// lease is the one whose holder runs the plant, or empty on a lone node.
func (s *plantSide) lease() string {
	if s.node == nil {
		return ""
	}
	return placement.PlantLease
}

func (s *plantSide) lastPayload(_ context.Context, topic string) (*message.Message, error) {
	if s.node == nil {
		return s.local.LastPayload(topic), nil
	}
	return s.node.AnswerLastPayload(topic)
}
