// Package input owns the seam through which messages reach a trigger: what each
// kind of input provides, and the Feed that commits messages before they are
// acknowledged. Each kind is a package below this one, and a line in trigger.InputKinds.
package input

import (
	"context"
	"time"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/storage/journal"
)

// Kind is the config of one kind of input.
type Kind interface {
	// Check validates the input of the trigger that stands at place.
	Check(k *setting.Checker, place setting.Place, enabled bool)
	Traits() Traits
	Route() Route
	// Takes reports whether a message would reach the trigger. `test` and `eval`
	// ask it, and give no connection if any will do.
	Takes(connection string, m *message.Message) bool
	// Sample is a message that the trigger could get at now.
	Sample(now time.Time) message.Message
}

// Traits is what code outside a kind's package may know of it.
type Traits struct {
	// Format is the default of `decode`.
	Format string
	// Lack says what the input needs before it can run, or is empty.
	Lack string
	// Session means that a broker keeps a session for it, and that messages have topics
	// which a stateful format or partitions can go by.
	Session bool
	// Shared means that each node of a cluster may have a session of its own.
	Shared bool
	// Posted means that messages are handed to the engine one by one, on any node.
	Posted bool
	// Events names the events of Sluice's own elements that the input listens to.
	Events []string
}

// Route is where a trigger's messages come from. It is stored, so that a session
// can be kept and ended after the trigger has left the config.
type Route struct {
	// Input is the name of the kind.
	Input      string `json:"input,omitempty"`
	Connection string `json:"connection,omitempty"`
	// Filters are topic filters, the names of events, or the one topic of all messages.
	Filters  []string `json:"filters,omitempty"`
	QoS      byte     `json:"qos"`
	Retained string   `json:"retained,omitempty"`
	ClientID string   `json:"client_id,omitempty"`
	// Events means that the filters are the names of events.
	Events bool `json:"events,omitempty"`
}

// Timer is a Kind that makes its own messages as time passes.
type Timer interface {
	// Run writes them to the journal until ctx ends or the journal is fenced.
	Run(ctx context.Context, j *journal.Journal)
	// Next is the first time after t at which one is due, or zero. That message is
	// Sample of that time.
	Next(t time.Time) time.Time
}
