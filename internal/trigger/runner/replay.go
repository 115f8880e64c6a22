package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sluice/internal/message"
	"sluice/internal/storage/log"
)

// replayPage is how many dead letters are replayed between two batches.
const replayPage = 2000

// Replayed says what became of the dead letters of a replay.
type Replayed struct {
	Replayed int `json:"replayed" doc:"Dead letters that passed the trigger; their calls now wait for delivery."`
	Failed   int `json:"failed" doc:"Dead letters that the trigger failed on again, and that are kept under new ids."`
}

// replay asks the running evaluation for one page, so that a letter is read and
// released by the same goroutine, and two replays cannot both take it.
type replay struct {
	query log.Query
	to    string

	result   Replayed
	calls    replayedCalls
	finished bool
	done     chan error
}

// Replay passes the dead letters that q picks through the present config, each
// to the service that missed it, or else to the service named to. q needs an
// Until, or letters that fail again would be replayed without end. It may pick
// those of another trigger in the same backend.
func (r *Runner) Replay(ctx context.Context, q log.Query, to string) (Replayed, error) {
	return r.runReplay(ctx, r.newReplay(q, to))
}

func (r *Runner) newReplay(q log.Query, to string) *replay {
	q.Trigger, q.Limit = cmp.Or(q.Trigger, r.Trigger), replayPage
	calls := replayedCalls{made: map[string]uint64{}, end: map[string]uint64{}}
	return &replay{query: q, to: to, calls: calls, done: make(chan error, 1)}
}

func (r *Runner) runReplay(ctx context.Context, job *replay) (Replayed, error) {
	for !job.finished {
		sofar := job.result
		select {
		case r.replays <- job:
		case <-ctx.Done():
			return sofar, ctx.Err()
		}
		select {
		case err := <-job.done:
			if err != nil {
				return job.result, err
			}
		case <-ctx.Done():
			// The page waits for a disk that is failing, and commits once that is over.
			return sofar, ctx.Err()
		}
	}
	return job.result, nil
}

// replay gives an error only if the evaluation cannot go on.
func (e *evaluation) replay(ctx context.Context, job *replay) (err error) {
	var refusal error
	defer func() { job.done <- cmp.Or(err, refusal) }()
	defer e.recoverInto(&err)
	letters, refusal := e.Backend.Letters(ctx, job.query)
	job.finished = len(letters) == 0
	if refusal != nil || job.finished {
		return nil
	}
	if e.logic != nil {
		largest := slices.MaxFunc(letters, func(a, b log.Letter) int { return len(a.Call) - len(b.Call) })
		e.wanted = e.memoryFor(len(largest.Call))
		e.awaitMemory(ctx)
		defer e.releaseMemory()
	}
	var result Replayed
	for i := range letters {
		letter := &letters[i]
		var service string
		service, refusal = e.addressee(letter.Service, job)
		if refusal != nil {
			break
		}
		job.query.After = letter.ID
		switch {
		case !e.Partition.has(letter.Topic):
		case e.replayOne(letter, service, &job.calls):
			result.Replayed++
		default:
			result.Failed++
		}
	}
	if len(e.release) > 0 {
		err = e.commit(ctx)
		e.markQueueEnds(&job.calls)
	}
	if err == nil {
		job.result.Replayed += result.Replayed
		job.result.Failed += result.Failed
	}
	return err
}

func (e *evaluation) replayOne(letter *log.Letter, service string, record *replayedCalls) (passed bool) {
	var c message.Call
	if c.Unmarshal(letter.Call) != nil {
		return false
	}
	e.logicMu.Lock()
	defer e.logicMu.Unlock()
	letters := len(e.letters)
	if now, quiet := e.journal.Quiet(e.next.Journal); quiet && e.Partition == nil && letter.Service == "" && len(e.release) == 0 {
		// A message that enters a buffer now must not be given an old time.
		e.logic.Advance(now, e)
	}
	if _, quiet := e.journal.Quiet(e.next.Journal); quiet && len(e.release) == 0 {
		// A message that failed for want of a point's value must see that it has one now.
		e.logic.ObservePoints(e.journal.CapturePoints())
	}
	e.replaying = letter
	e.recalled = service != "" && letter.Service == e.plan.ids(service)[0] && letter.Trigger == e.Trigger
	e.logic.Replay(&c, service, replayOutput{e, record})
	e.replaying, e.recalled, e.release = nil, false, append(e.release, letter.ID)
	return len(e.letters) == letters
}

// addressee names the one service for a letter that the service with the id missed did
// not get. It is empty for a letter that goes to all of the trigger's services.
func (e *evaluation) addressee(missed string, job *replay) (string, error) {
	if e.logic == nil {
		return "", errors.New("it is not running; enable or resume it, then replay")
	}
	names := e.plan.Config.Services()
	i := slices.Index(e.services, missed)
	switch {
	case job.to != "":
		missed, i = job.to, slices.Index(names, job.to)
	case missed == "":
		return "", nil
	case job.query.Trigger != e.Trigger && len(names) == 1:
		i = 0
	}
	if i < 0 {
		return "", fmt.Errorf("it does not call the service %s; add that to its services, or replay --to one of %v", missed, names)
	}
	return names[i], nil
}
