package service

import (
	"time"

	"sluice/internal/setting"
)

// Traits is all that code outside a kind's package knows about a configured service.
type Traits struct {
	// Batch is the most calls for one Deliver, or 0 for any number.
	Batch int
	// Whole means that the calls of one Deliver fail together, as in one HTTP
	// request. Delivery halves a failed batch to find the call to blame.
	Whole bool
	// Ordered means that the service keeps a cursor or pipelines its calls, so
	// a stream must reach it in order, and concurrency above 1 is refused.
	Ordered bool
	// Bulk means that each Deliver has a high fixed cost, such as a transaction, so
	// that a backlog is worth handing over in larger parts.
	Bulk bool
	// Spacing is the least time between the starts of two large batches, unless there is a backlog.
	// Without it a busy service spends all its time on fixed costs, however cheap they are made.
	Spacing time.Duration
	// Merging means that the service gains from being handed the calls of many
	// streams at once, and puts them in order itself.
	Merging bool
	// Isolated means that each try has a request or process of its own, so tries
	// may overlap without harm to Sluice.
	Isolated bool

	// ExactlyOnce means that the service keeps a cursor with its effect, so a call
	// that comes again does nothing.
	ExactlyOnce bool
	// ShowsAtSync means that some readers see a call's effect only after Sync, which therefore must not be put off.
	ShowsAtSync bool
	// Acts means that a call switches or sets equipment.
	Acts bool
	// Replies means that each call has a response of its own.
	Replies bool
	// IgnoresNull means that a null value does nothing, and so is no mistake.
	IgnoresNull bool

	// Local means that the service writes to files on this machine.
	Local bool
	// OwnFile is a file that no other service may write, or empty.
	OwnFile string
	// MayRead are files that the service may read or run, though the config does
	// not name them as files, such as the arguments of a program.
	MayRead []string
	// Publishes is nil unless the service publishes on a connection.
	Publishes *Publishing
	// Points names the points that the service sets, and may hold templates.
	Points []string
	// Device names the device that the service commands, and may be a template.
	Device string
}

// Publishing describes what a service publishes.
type Publishing struct {
	// Place is where the kind's config stands.
	Place      *setting.Place
	Connection string
	QoS        int
	// Needs5 names a key that only MQTT 5 can carry, or is empty.
	Needs5 string
	// Reaches reports whether a publication can match filter, and whether each one
	// does. own holds the filters of the trigger that makes the call.
	Reaches func(filter string, own []string) (can, always bool)
}

// HasEvents reports whether a call can fire events, which inherit its cause.
func (t Traits) HasEvents() bool { return len(t.Points) > 0 || t.Replies }
