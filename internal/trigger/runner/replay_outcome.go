package runner

import (
	"context"
	"slices"
	"time"

	"sluice/internal/message"
	"sluice/internal/storage/log"
)

const (
	// outcomePatience is how long ReplayAndWait waits for the services.
	outcomePatience = 3 * time.Second
	outcomePause    = 20 * time.Millisecond
)

// Outcome says what became of the calls that a replay made for one service.
type Outcome struct {
	Trigger   string `json:"trigger"`
	Service   string `json:"service"`
	Delivered uint64 `json:"delivered"`
	Rejected  uint64 `json:"rejected" doc:"Calls that are dead letters again."`
	Waiting   uint64 `json:"waiting" doc:"Calls that were still queued when the answer was given."`
}

// replayedCalls records the calls of one replay.
type replayedCalls struct {
	// ids are runs of consecutive call ids.
	ids []idRange
	// made counts the calls for each service's id, and end is the length that its
	// queue had reached with the last of them.
	made, end map[string]uint64
}

type idRange struct {
	first message.CallID
	count uint64
}

func (r idRange) has(id message.CallID) bool {
	return id.Stream == r.first.Stream && id.Run == r.first.Run && id.N-r.first.N < r.count
}

func (c *replayedCalls) add(id message.CallID, services []string) {
	for _, service := range services {
		c.made[service]++
	}
	if n := len(c.ids); n > 0 && (idRange{c.ids[n-1].first, c.ids[n-1].count + 1}).has(id) {
		c.ids[n-1].count++
		return
	}
	c.ids = append(c.ids, idRange{id, 1})
}

// replayOutput is an evaluation's output that also records the calls.
type replayOutput struct {
	*evaluation
	record *replayedCalls
}

func (o replayOutput) Call(c *message.Call, services []string) {
	o.evaluation.Call(c, services)
	if o.plan.Failure == nil {
		o.record.add(c.ID, o.plan.ids(services...))
	}
}

// markQueueEnds follows the commit of a page of a replay.
func (r *Runner) markQueueEnds(c *replayedCalls) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for service := range c.made {
		c.end[service] = r.mark.Account(service).Queued
	}
}

// ReplayAndWait is Replay, and then waits a few seconds for the services, to say what
// became of the calls. Its outcomes name triggers and services by their ids.
func (r *Runner) ReplayAndWait(ctx context.Context, q log.Query, to string) (Replayed, []Outcome, error) {
	job := r.newReplay(q, to)
	result, refusal := r.runReplay(ctx, job)
	if ctx.Err() != nil || len(job.calls.made) == 0 {
		return result, nil, refusal
	}
	waiting := r.awaitCalls(ctx, &job.calls)
	rejected, err := r.rejectedCalls(ctx, &job.calls, q.Until)
	if err != nil {
		return result, nil, err
	}
	var outcomes []Outcome
	for service, made := range job.calls.made {
		o := Outcome{Trigger: r.Trigger, Service: service, Rejected: rejected[service]}
		o.Waiting = min(waiting[service], made-o.Rejected)
		o.Delivered = made - o.Rejected - o.Waiting
		outcomes = append(outcomes, o)
	}
	return result, outcomes, refusal
}

// awaitCalls waits until each service has finished the calls or is failing, and gives
// the number of calls that each has yet to finish, up to the last of the replay's.
func (r *Runner) awaitCalls(ctx context.Context, c *replayedCalls) map[string]uint64 {
	ctx, cancel := context.WithTimeout(ctx, outcomePatience)
	defer cancel()
	for {
		waiting, moving := map[string]uint64{}, false
		for service, end := range c.end {
			waiting[service] = end
			if d := r.Delivery(service); d != nil {
				status := d.Status()
				waiting[service] -= min(end, status.Finished())
				moving = moving || waiting[service] > 0 && status.Error == ""
			}
		}
		if !moving {
			return waiting
		}
		select {
		case <-time.After(outcomePause):
		case <-ctx.Done():
			return waiting
		}
	}
}

// rejectedCalls counts by service the calls that are dead letters with an id above after.
func (r *Runner) rejectedCalls(ctx context.Context, c *replayedCalls, after uint64) (map[string]uint64, error) {
	rejected := map[string]uint64{}
	last, err := r.Backend.LastLetter(ctx)
	for q := (log.Query{Trigger: r.Trigger, After: after, Until: last, Limit: replayPage}); err == nil; {
		var letters []log.Letter
		letters, err = r.Backend.Letters(ctx, q)
		if len(letters) == 0 {
			break
		}
		for _, l := range letters {
			var call message.Call
			if call.Unmarshal(l.Call) == nil && slices.ContainsFunc(c.ids, func(r idRange) bool { return r.has(call.ID) }) {
				rejected[l.Service]++
			}
			q.After = l.ID
		}
	}
	return rejected, err
}
