package service

import (
	"context"
	"io"

	"sluice/internal/clock"
	"sluice/internal/device"
	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/setting"
	"sluice/internal/storage/log"
)

// Kind is the config of one kind of service. config.ServiceKinds lists them all.
type Kind interface {
	// Check validates the config and compiles its expressions.
	Check(k *setting.Checker)
	// Placeholders are the expressions that a trigger evaluates for each call.
	Placeholders() []*expression.Program
	Traits() Traits
	// Prepare runs the code that Deliver runs on a call before any I/O, and gives
	// the same rejection. `test` and `eval` use it in place of Deliver.
	Prepare(call *message.Call) (Prepared, error)
	// Open makes the service. It does not connect yet.
	Open(ctx context.Context, env Environment) (Service, error)
}

// Environment is what the engine offers to a service that it opens.
type Environment struct {
	// ID is what the service keeps its cursors under. Unlike Name, it survives a rename.
	ID, Name    string
	Concurrency int
	// Reply is nil if nothing wants the service's responses.
	Reply Reply
	// State opens a log in this node's store, for this service alone.
	State func(ctx context.Context, name string) (log.Log, error)
	// Publisher is the connection that Traits.Publishes names.
	Publisher Publisher
	Points    Points
	Devices   *device.Registry
	Stdout    io.Writer
	// Protected gives the files that the running config reads or runs.
	Protected func() *setting.Protected
	// Clock corrects a call's Time if the system clock has been set since.
	Clock *clock.History
	// Disk is nil for the real file system.
	Disk Disk
	// Function is what the embedding program registered under Name, or nil.
	Function Service
}

// Publisher is a connection, or the embedded broker.
type Publisher interface {
	// Publish keeps no part of the publications once it has returned.
	Publish(ctx context.Context, pubs []message.Publication) message.Report
	// Cursor gives the last call of a stream that was accepted at QoS 2.
	Cursor(ctx context.Context, stream string) (message.CallID, error)
}

// Points is where the data points are.
type Points interface {
	// Change lets steps set points, and gives a function that returns nil once
	// the values and their events are on disk.
	Change(ctx context.Context, steps func(set func([]point.Assignment) error)) (wait func(context.Context) error)
	// Write sends values to the servers of writable points, never twice for one call.
	Write(ctx context.Context, c point.Command) error
	// LastWrite gives the last call of a service and stream that may have had an effect.
	LastWrite(ctx context.Context, service, stream string) (message.CallID, error)
}
