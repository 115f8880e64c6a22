package connection

import (
	"maps"
	"slices"
	"strings"

	"sluice/internal/message"
)

// unreportedCalls holds the calls that went out, but that their Publish could not
// report as done: it timed out, its link ended, or an earlier call failed. When
// they are handed over again they go on from where they were. Sending them anew
// would fill a slow link with copies, behind which the next Publish times out too.
//
// Each has the packet id of its QoS 1 flight, or 0 once the broker has taken it.
// None is stored, since after a crash a duplicate is what QoS 1 allows.
type unreportedCalls map[message.CallID]uint16

// keepUnreported records the unreported calls of an order that goes no further.
func (o *outbound) keepUnreported(r *order) {
	done := slices.Index(r.finished, false)
	if done < 0 || r.pubs[done].Call.N == 0 {
		return
	}
	callAt := func(i int) message.CallID {
		call := r.pubs[i].Call
		call.Stream = strings.Clone(call.Stream)
		return call
	}
	for i := done; i < r.next; i++ {
		if r.finished[i] {
			o.unreported[callAt(i)] = 0
		}
	}
	for _, refusal := range r.refused { // The broker will say so again.
		delete(o.unreported, r.pubs[refusal.Index].Call)
	}
	for id, f := range o.window.All() {
		if v := &f.Value; v.order == r && v.kept == nil {
			v.order, v.unreportedCall = nil, new(callAt(v.index))
			o.unreported[*v.unreportedCall] = id
		}
	}
}

// resumeUnreported settles an order's next publication if the broker has taken it, or has
// the order wait for it if it is on this link. It reports whether either is so.
func (o *outbound) resumeUnreported(r *order) bool {
	i := r.next
	call := r.pubs[i].Call
	id, ok := o.unreported[call]
	f := o.window.Get(id)
	if !ok || f != nil && !f.Value.sent {
		return false
	}
	delete(o.unreported, call)
	r.next, r.open = i+1, r.open+1
	if f == nil {
		r.finish(i, nil)
	} else {
		f.Value.order, f.Value.index, f.Value.unreportedCall = r, i, nil
	}
	return true
}

// forgetUnreported forgets the unreported calls that gone picks. It frees the ids of those
// that wait to be sent again; the others end with their answers.
func (o *outbound) forgetUnreported(gone func(message.CallID) bool) {
	maps.DeleteFunc(o.unreported, func(call message.CallID, id uint16) bool {
		if !gone(call) {
			return false
		}
		if f := o.window.Get(id); f != nil && f.Value.sent {
			f.Value.unreportedCall = nil
		} else {
			o.window.Remove(id)
		}
		return true
	})
}

// unsent reports whether an unreported call waits to be sent again on a new link.
func (o *outbound) unsent(call message.CallID) bool {
	f := o.window.Get(o.unreported[call])
	return f != nil && !f.Value.sent
}
