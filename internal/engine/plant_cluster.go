package engine

import (
	"context"
	"errors"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/placement"
	"sluice/internal/plant"
	"sluice/internal/storage/journal"
)

// The topics on which nodes ask the holder of the plant. Each has its own
// workers, so sets never wait behind questions that are kept open.
const (
	readingsTopic    = "readings"
	setTopic         = "set"
	writeTopic       = "write"
	lastWriteTopic   = "last-write"
	plantStatusTopic = "plant"
	lastPayloadTopic = "payload"
)

// join makes the plant one that the cluster shares.
func (s *plantSide) join() error {
	e, c := s.engine, s.engine.cluster
	s.node = plant.NewNode(&s.config.Plant, plant.Options{
		Backend: c.Store, ID: "cluster " + s.config.Cluster.Name, DataDir: s.config.DataDir, Modules: e.devices,
		OnChange: e.pointChanged, Logger: e.logger,
	}, s)
	s.plant, s.reader = s.node, s.node
	return errors.Join(
		placement.Answer(c.member, readingsTopic, s.node.AnswerReadings), placement.Answer(c.member, setTopic, s.answerSet),
		placement.Answer(c.member, writeTopic, s.node.AnswerWrite), placement.Answer(c.member, lastWriteTopic, s.node.AnswerLastWrite),
		placement.Answer(c.member, plantStatusTopic, s.answerStatus), placement.Answer(c.member, lastPayloadTopic, s.lastPayload))
}

// subscribeLocal takes the triggers that are kept in this node's own store, and
// gives the others.
func (s *plantSide) subscribeLocal(a *assembly, subs []journal.Subscription) (clustered []journal.Subscription) {
	var local []journal.Subscription
	for _, sub := range subs {
		if a.triggers[a.identities.name(config.Triggers, sub.Trigger)].clustered {
			clustered = append(clustered, sub)
		} else {
			local = append(local, sub)
		}
	}
	s.local.Subscribe(local)
	return clustered
}

// hold makes a change, and then runs the plant here if the lease says so.
func (s *plantSide) hold(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch change(); {
	case !s.leased || s.tasks == nil:
		stop(s.holding)
		s.holding = nil
	case s.holding == nil:
		s.holding = s.tasks.start(s.node.Hold)
	}
}

func (s *plantSide) answerSet(ctx context.Context, steps []byte) (struct{}, error) {
	return struct{}{}, s.node.AnswerSet(ctx, steps)
}

func (s *plantSide) answerStatus(context.Context, struct{}) (plant.Status, error) {
	s.describe()
	return s.node.AnswerStatus()
}

// Readings implements plant.Holder.
func (s *plantSide) Readings(ctx context.Context, after plant.Mark) (plant.Readings, error) {
	return ask(ctx, s.engine, part{Lease: placement.PlantLease}, readingsTopic, after, s.node.AnswerReadings)
}

// Set implements plant.Holder.
func (s *plantSide) Set(ctx context.Context, steps []byte) error {
	_, err := ask(ctx, s.engine, part{Lease: placement.PlantLease}, setTopic, steps, s.answerSet)
	return err
}

// Write implements plant.Holder.
func (s *plantSide) Write(ctx context.Context, q plant.WriteQuestion) (plant.Outcome, error) {
	return ask(ctx, s.engine, part{Lease: placement.PlantLease}, writeTopic, q, s.node.AnswerWrite)
}

// LastWrite implements plant.Holder.
func (s *plantSide) LastWrite(ctx context.Context, q plant.LastWriteQuestion) (message.CallID, error) {
	return ask(ctx, s.engine, part{Lease: placement.PlantLease}, lastWriteTopic, q, s.node.AnswerLastWrite)
}

// Status implements plant.Holder.
func (s *plantSide) Status(ctx context.Context) (plant.Status, error) {
	return ask(ctx, s.engine, part{Lease: placement.PlantLease}, plantStatusTopic, struct{}{}, s.answerStatus)
}
