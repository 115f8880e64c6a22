package runner

import (
	"cmp"
	"time"

	"sluice/internal/expression"
	"sluice/internal/health"
	"sluice/internal/trigger"
)

// Counts says what became of a trigger's messages, since its data was made.
type Counts struct {
	Received  uint64 `json:"received" doc:"Messages journaled."`
	Backlog   uint64 `json:"backlog" doc:"Messages journaled and not yet evaluated."`
	Filtered  uint64 `json:"filtered" doc:"Messages that where, dedupe or watch held back."`
	Buffered  uint64 `json:"buffered" doc:"Messages in open buffers."`
	Discarded uint64 `json:"discarded" doc:"Messages, calls and dead letters dropped because the config asks for it."`
	Forgotten uint64 `json:"forgotten" doc:"Keys that dedupe or watch forgot because it had reached its limit."`
	Dead      uint64 `json:"dead" doc:"Dead letters that are kept now."`
	Calls     uint64 `json:"calls" doc:"Calls made."`
}

// Delivery says what became of a trigger's calls for one service.
type Delivery struct {
	health.Health
	Calls     uint64  `json:"calls" doc:"The sum of delivered, pending, dead and discarded."`
	Delivered uint64  `json:"delivered"`
	Pending   uint64  `json:"pending"`
	Dead      uint64  `json:"dead" doc:"Calls that were given up and not replayed, whether or not they were purged since."`
	Discarded uint64  `json:"discarded" doc:"Calls that a full backlog dropped."`
	Age       float64 `json:"age_seconds" doc:"How long the oldest call in hand has waited."`
	Waited    float64 `json:"waited_seconds" doc:"The time from arrival to the end of delivery, summed over the timed calls."`
	Timed     uint64  `json:"timed" doc:"Calls finished since Sluice started."`
}

// Status is a runner's side of a trigger's status.
type Status struct {
	Counts
	Services map[string]Delivery
	Disk     int64
	// Failure is why messages are not stored or evaluated.
	Failure string
	Notice  string
	Missing []expression.MissingField
	Stages  []trigger.StageStatus
}

// Status gives the present counts. Those of each service add up.
func (r *Runner) Status() Status {
	s := Status{Services: map[string]Delivery{}, Disk: r.Used()}
	stalled := r.journal.Stalled()
	r.logicMu.Lock()
	if r.logic != nil {
		counts := r.logic.Counts()
		s.Notice, s.Missing = counts.Notice, counts.Missing
		s.Stages = r.logic.Stages()
	}
	r.logicMu.Unlock()
	s.Dead = uint64(r.Backend.Tally(r.Trigger).Count)

	r.mu.Lock()
	defer r.mu.Unlock()
	if failure := cmp.Or(r.failure, stalled); failure != nil {
		s.Failure = failure.Error()
	}
	s.Received = r.journal.Log().Extent().Total
	s.Backlog, s.Filtered, s.Buffered = s.Received-r.mark.Taken, r.mark.Filtered, r.mark.Buffered
	s.Calls = r.mark.Calls
	if r.Partition != nil {
		// The journal's owner counts these.
		s.Received, s.Backlog = 0, 0
	}
	for name, delivery := range r.deliveries {
		account, d := r.mark.Account(name), delivery.Status()
		// A delivery can be through a record before the mark shows it.
		ahead := max(d.Finished(), account.Queued) - account.Queued
		out := Delivery{
			Health: health.Of(d.Error), Calls: account.Calls,
			Delivered: d.Delivered - min(ahead, d.Delivered), Pending: account.Queued + ahead - d.Finished(), Discarded: d.Discarded,
			Waited: d.Waited.Seconds(), Timed: d.Timed,
		}
		out.Dead = out.Calls - min(out.Calls, out.Delivered+out.Pending+out.Discarded)
		if !d.Oldest.IsZero() {
			out.Age = max(0, time.Since(d.Oldest).Seconds())
		}
		s.Services[name] = out
		s.Discarded = max(s.Discarded, d.Discarded)
	}
	s.Discarded += r.mark.Discarded
	s.Forgotten = r.mark.Forgotten
	return s
}

// OpenBuffers lists up to limit of the buffers that are open.
func (r *Runner) OpenBuffers(limit int) []trigger.OpenBuffer {
	r.logicMu.Lock()
	defer r.logicMu.Unlock()
	if r.logic == nil {
		return nil
	}
	now, _ := r.journal.Quiet(0)
	return r.logic.OpenBuffers(limit, now)
}
