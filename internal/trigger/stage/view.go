package stage

import (
	"sluice/internal/expression"
	"sluice/internal/message"
)

// View is the points, modules and topics as one trigger sees them: as its journal recorded
// them, with its own sets applied in message order. Package view implements it.
type View interface {
	expression.Points
	expression.Topics
	Stateful
	// HasState reports whether there is anything to store.
	HasState() bool
	// Reset forgets all that was observed and set.
	Reset()
	// Observe takes the points that were recorded for the next message.
	Observe(recorded []byte)
	// Called applies what a call sets.
	Called(c *message.Call, services []string)
	// AppendRead adds to dst what expressions have read since Observe.
	AppendRead(dst []byte) []byte
	// AppendArrival adds to dst the readings that the trigger does not change itself.
	AppendArrival(dst []byte) []byte
	// Recall makes expressions see what either of those wrote, until forget is called.
	// service is set if a call to it is being made again.
	Recall(read []byte, service string) (forget func())
}
