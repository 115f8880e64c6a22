package plant

import (
	"context"
	"errors"
	"maps"
	"time"

	"sluice/internal/health"
	"sluice/internal/message"
	"sluice/internal/plant/pipeline"
	"sluice/internal/plant/point"
	"sluice/internal/plant/topic"
	"sluice/internal/sleep"
)

const (
	// longPoll is how long the holder keeps a question for readings open, and
	// answerTimeout how long a node waits for any answer before it marks its mirror stale.
	longPoll      = time.Second
	answerTimeout = 3 * time.Second
	// mirrorEvery lets readings collect, so that a busy plant is not asked for each.
	mirrorEvery = 20 * time.Millisecond
	// setTime is how long the holder works on another node's sets.
	setTime = 20 * time.Second
)

var errNotHolder = errors.New("the points are moving between nodes; try again in a moment")

// Holder reaches the Answer methods of the node that has the plant's lease.
type Holder interface {
	Readings(ctx context.Context, after Mark) (Readings, error)
	Set(ctx context.Context, steps []byte) error
	Write(ctx context.Context, q WriteQuestion) (Outcome, error)
	LastWrite(ctx context.Context, q LastWriteQuestion) (message.CallID, error)
	Status(ctx context.Context) (Status, error)
}

// Mark is how far a mirror has got. The zero value is the beginning.
type Mark struct {
	Term    string `json:"term"`
	Version uint64 `json:"version"`
	// Topics is the version of the topics' attributes, which the mirror asks Status for.
	Topics uint64 `json:"topics"`
}

// Readings are those after a mark, up to another.
type Readings struct {
	Data    []byte `json:"data"`
	Reached Mark   `json:"reached"`
}

// AnswerReadings gives the readings after a mark, and waits a moment if there are none.
func (n *Node) AnswerReadings(ctx context.Context, after Mark) (Readings, error) {
	h := n.held.Load()
	if h == nil {
		return Readings{}, errNotHolder
	}
	if after.Term != h.term {
		after = Mark{Term: h.term}
	}
	h.mu.Lock()
	if h.core.points.Version() == after.Version && h.core.topics.Version() == after.Topics {
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		changed := h.changed
		h.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(longPoll):
		}
		h.mu.Lock()
	}
	defer h.mu.Unlock()
	answer := Readings{Reached: after}
	answer.Data, answer.Reached.Version = h.core.points.Since(after.Version)
	answer.Reached.Topics = h.core.topics.Version()
	return answer, nil
}

// AnswerSet sets points for any node, and returns once that is committed.
func (n *Node) AnswerSet(ctx context.Context, data []byte) error {
	h := n.held.Load()
	if h == nil {
		return errNotHolder
	}
	steps, err := point.ReadSteps(data)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, setTime)
	defer cancel()
	return h.setAll(ctx, steps)
}

// AnswerStatus describes the servers, topics and pipelines. The asker has the points.
func (n *Node) AnswerStatus() (Status, error) {
	h := n.held.Load()
	if h == nil {
		return Status{}, errNotHolder
	}
	s := h.Status()
	s.Points = nil
	return s, nil
}

func (n *Node) send(ctx context.Context, steps []byte) error {
	switch {
	case len(steps) == 0:
		return nil
	case n.held.Load() != nil:
		return n.AnswerSet(ctx, steps)
	}
	return n.holder.Set(ctx, steps)
}

// Run keeps the mirror up to date until ctx ends, whenever this node is not the holder.
func (n *Node) Run(ctx context.Context) error {
	var mark Mark
	var loads uint64
	for ctx.Err() == nil {
		n.mu.Lock()
		idle := len(n.config.Points)+len(n.config.Topics) == 0 || n.held.Load() != nil
		if loads != n.loads {
			mark, loads = Mark{}, n.loads
		}
		n.mu.Unlock()
		answer, err := Readings{}, errNotHolder
		if !idle {
			asking, cancel := context.WithTimeout(ctx, answerTimeout)
			answer, err = n.holder.Readings(asking, mark)
			if err == nil && (answer.Reached.Topics != mark.Topics || answer.Reached.Term != mark.Term) && !n.mirrorTopics(asking) {
				answer.Reached.Topics = 0
			}
			cancel()
		}
		n.mu.Lock()
		if err == nil {
			err = n.mirror.points.Mirror(answer.Data)
		}
		rest := mirrorEvery
		mark = answer.Reached
		if err == nil && mark.Topics == 0 {
			rest = reopenAfter
		} else if err != nil {
			n.markTopicsFailing(err)
			n.mirror.points.MarkStale(err.Error())
			mark, rest = Mark{}, reopenAfter
		}
		n.mu.Unlock()
		sleep.For(ctx, rest)
	}
	return nil
}

// mirrorTopics copies the topics' attributes, and reports whether that worked.
func (n *Node) mirrorTopics(ctx context.Context) bool {
	s, err := n.holder.Status(ctx)
	if err != nil {
		n.markTopicsFailing(err)
		return false
	}
	n.topics.Store(&s.Topics)
	return true
}

// markTopicsFailing marks the copied topics as failing, since their true state is not known.
func (n *Node) markTopicsFailing(why error) {
	topics := maps.Clone(*n.topics.Load())
	for name, s := range topics {
		s.Health = health.OfError(why)
		topics[name] = s
	}
	n.topics.Store(&topics)
}

// Status describes every element, as the holder has it.
func (n *Node) Status() Status {
	if h := n.held.Load(); h != nil {
		return h.Status()
	}
	n.mu.Lock()
	config, points := n.config, n.mirror.points.Status()
	n.mu.Unlock()
	s, err := Status{}, errNotHolder
	if len(config.Servers)+len(config.Topics)+len(config.Pipelines) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), longPoll)
		defer cancel()
		s, err = n.holder.Status(ctx)
	}
	if err != nil {
		s = Status{Topics: map[string]topic.Status{}, Pipelines: map[string]pipeline.Status{}}
		s.Servers = map[string]point.ServerStatus{}
		for _, e := range config.Servers {
			s.Servers[e.Name] = point.ServerStatus{Health: health.OfError(err), Kind: e.Value.Kind().Name}
		}
		for _, name := range config.Topics.Names() {
			s.Topics[name] = topic.Status{Attributes: topic.Attributes{Name: name, Health: health.OfError(err)}}
		}
		for _, name := range config.Pipelines.Names() {
			s.Pipelines[name] = pipeline.Status{Health: health.OfError(err)}
		}
	}
	s.Points = points
	return s
}
