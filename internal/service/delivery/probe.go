package delivery

import (
	"context"
	"slices"

	"sluice/internal/message"
	"sluice/internal/storage/outbox"
)

// A probe is one try of a later call, while the first keeps failing in a way that
// may be its own. It tells one bad call from an outage.

// probeRest is how many retries pass between probes, once all candidates have failed.
// A probe that meets the end of an outage delivers its call early, so they are kept few.
const probeRest = 8

// mayProbe reports whether a later call may be tried after this failure. A cursor
// would move past the first call, and equipment must see its writes in order.
func (s *Service) mayProbe(failed error) bool {
	failure := message.Sort(failed)
	return failure.Severity == message.IsOutage && failure.Symptom != "" && failure.RetryAfter == 0 &&
		!s.traits.ExactlyOnce && !s.traits.Acts
}

// probe makes the next probe for the first of a lane's calls, and gives the call that
// it delivered. A probe that fails leaves no trace: its call is tried again in turn.
func (r *round) probe(ctx context.Context, lane []message.Call, h *head) (id message.CallID, delivered bool) {
	r.probing.Lock()
	defer r.probing.Unlock()
	s, candidates := r.service, r.candidates(ctx, lane)
	if len(candidates) == 0 {
		return id, false
	}
	n := h.probes
	h.probes++
	if n >= len(candidates) && n%probeRest != 0 {
		return id, false
	}
	if n >= len(candidates) {
		n = n / probeRest % len(candidates)
	}
	call := candidates[n : n+1]
	if _, err := s.admit(ctx, 1); err != nil {
		return id, false
	}
	report, reply := r.try(ctx, call)
	if report.Done == 0 || len(report.Refused) > 0 {
		return id, false
	}
	r.finishEarly(&call[0], reply)
	return call[0].ID, true
}

// candidates lists the calls to probe with. First come those that are the next of
// another key, since they break no order. Then come any, 1, 2, 4… places further on.
func (r *round) candidates(ctx context.Context, lane []message.Call) []message.Call {
	later := r.readAhead(ctx, slices.Clone(lane[1:]))
	own, blocked := map[string]bool{}, map[string]bool{lane[0].Key: true}
	for i := range lane {
		own[lane[i].Key] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.current {
		if c := &r.current[i]; !own[c.Key] && !r.progress.finished(c.ID) {
			blocked[c.Key] = true // another lane has an earlier call of this key
		}
	}
	var firstOfKey, others []message.Call
	for _, c := range later {
		switch {
		case r.progress.finished(c.ID) || r.service.expired(&c):
		case blocked[c.Key]:
			others = append(others, c)
		default:
			firstOfKey, blocked[c.Key] = append(firstOfKey, c), true
		}
	}
	return append(spread(firstOfKey), spread(others)...)
}

// spread picks the 1st, 2nd, 4th, 8th… of calls, and the last.
func spread(calls []message.Call) (picked []message.Call) {
	for place := 1; place/2 < len(calls); place *= 2 {
		picked = append(picked, calls[min(place, len(calls))-1])
	}
	return picked
}

// readAhead adds the calls that follow the current ones in the outbox. It stops at
// a record that cannot be read, which is reported when its turn comes.
func (r *round) readAhead(ctx context.Context, calls []message.Call) []message.Call {
	records, _ := r.Outbox.Read(ctx, r.following, bulkBytes)
	for _, stored := range records {
		record, err := outbox.Open(stored.Data)
		more := calls
		if err == nil && r.addressed(&record) {
			more, err = record.AppendCalls(calls, r.Stream, r.Service)
		}
		if err != nil {
			break
		}
		calls = more
	}
	return calls
}
