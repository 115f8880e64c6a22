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
	finished bool
	done     chan error
}

// Replay passes the dead letters that q picks through the present config, each
// to the service that missed it, or else to the service named to. q needs an
// Until, or letters that fail again would be replayed without end. It may pick
// those of another trigger in the same backend.
func (r *Runner) Replay(ctx context.Context, q log.Query, to string) (Replayed, error) {
	q.Trigger, q.Limit = cmp.Or(q.Trigger, r.Trigger), replayPage
	job := &replay{query: q, to: to, done: make(chan error, 1)}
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
	// A record's calls all go to the same services, so there is one for each.
	for len(letters) > 0 && err == nil {
		missed := letters[0].Service
		var services []string
		services, refusal = e.addressees(missed, job)
		if refusal != nil {
			return nil
		}
		job.query.After = max(job.query.After, letters[len(letters)-1].ID)
		var others []log.Letter
		var result Replayed
		fresh := 0
		for i := range letters {
			if !e.Partition.has(letters[i].Topic) {
				continue
			}
			if letters[i].Service != missed {
				others = append(others, letters[i])
				continue
			}
			calls, failed := e.replayOne(&letters[i])
			if fresh += calls; calls > 0 && missed != "" && missed == e.plan.ids(services...)[0] && letters[i].Trigger == e.Trigger {
				fresh--
			}
			if failed {
				result.Failed++
			} else {
				result.Replayed++
			}
		}
		if letters, err = others, e.commitCalls(ctx, services, fresh); err == nil {
			job.result.Replayed += result.Replayed
			job.result.Failed += result.Failed
		}
	}
	return err
}

func (e *evaluation) replayOne(letter *log.Letter) (calls int, failed bool) {
	var c message.Call
	if c.Unmarshal(letter.Call) != nil {
		return 0, true
	}
	e.thinking.Lock()
	defer e.thinking.Unlock()
	calls, letters := e.calls.Len(), len(e.letters)
	if now, quiet := e.journal.Quiet(e.next.Journal); quiet && e.Partition == nil && letter.Service == "" && len(e.release) == 0 {
		// A message that enters a buffer now must not be given an old time.
		e.logic.Advance(now, e)
	}
	e.replaying = letter
	e.logic.Replay(&c, e)
	e.replaying, e.release = nil, append(e.release, letter.ID)
	return e.calls.Len() - calls, len(e.letters) > letters
}

// addressees names the services for a letter that the service with the id missed did not get.
func (e *evaluation) addressees(missed string, job *replay) ([]string, error) {
	if e.logic == nil {
		return nil, errors.New("it is not running; enable or resume it, then replay")
	}
	names := e.plan.Config.Service
	i := slices.Index(e.plan.ids(names...), missed)
	switch {
	case missed == "":
		return names, nil
	case job.to != "":
		missed, i = job.to, slices.Index(names, job.to)
	case job.query.Trigger != e.Trigger && len(names) == 1:
		return names, nil
	}
	if i < 0 {
		return nil, fmt.Errorf("it does not call the service %s; add that to its services, or replay --to one of %v", missed, names)
	}
	return names[i : i+1], nil
}
