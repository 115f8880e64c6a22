package stage

import "sluice/internal/expression"

// In format 1, Call.Resume starts with these bits. The stages had a fixed order, so two
// bits say where the message failed.
const (
	failedBeforeBuffer1 = iota
	failedInBuffer1
	failedInWatch1
	failedInCall1

	failedBits1 = 0x03
	item1       = 0x04
	detached1   = 0x08
	result1     = 0x10
)

// readResume1 is readResume for a call or a dead letter of format 1.
func (f *Frame) readResume1(bits byte, r *fields) (way resume) {
	failed := bits & failedBits1
	way.call = failed == failedInCall1
	if failed != failedBeforeBuffer1 {
		way.done = []string{"dedupe"}
	}
	if bits&(item1|result1) == 0 {
		return way
	}
	index := int(min(r.Uint(), MaxItems))
	if bits&(detached1|result1) == 0 {
		way.items = []int{index}
		return way
	}
	o := origin{after: "each", value: r.Value(), parent: r.Value(), index: index, time: f.Arrival, noPayload: true}
	if bits&result1 != 0 {
		f.Result = expression.Result{Key: r.Value(), Previous: r.Value(), Reason: r.String(), Count: int(r.Uint()), Opened: r.Int()}
		o.after, o.time, o.result, o.noPayload = "watch", r.Int(), true, false
		if failed == failedInWatch1 {
			o.after = "buffer"
		}
	}
	f.startAt(o)
	return way
}
