package engine

import (
	"context"
	"errors"
	"time"

	"sluice/internal/placement"
)

// askTime bounds a question to another node that needs no work to answer.
const askTime = time.Second

// The topics on which nodes ask each other.
const (
	streamsTopic   = "streams"
	positionTopic  = "position"
	buffersTopic   = "buffers"
	variablesTopic = "variables"
	replayTopic    = "replay"
	skipTopic      = "skip"
	postTopic      = "post"
	purgeTopic     = "purge"
	recomputeTopic = "recompute"
)

func (c *clusterSide) answer() error {
	e := c.engine
	return errors.Join(
		placement.Answer(c.member, postTopic, e.postHere),
		placement.Answer(c.member, variablesTopic, e.variables),
		placement.Answer(c.member, streamsTopic, c.report), placement.Answer(c.member, positionTopic, e.position),
		placement.Answer(c.member, purgeTopic, e.purgeHistory), placement.Answer(c.member, recomputeTopic, e.recomputeHere),
		placement.Answer(c.member, skipTopic, e.skip),
		placement.Answer(c.member, buffersTopic, e.openBuffers), placement.Answer(c.member, replayTopic, e.replay))
}

// ask has a question about a part answered by the node that holds it, which is
// by here if that is this one.
func ask[Q, A any](
	ctx context.Context, e *Engine, p part, topic string, q Q, here func(context.Context, Q) (A, error),
) (A, error) {
	return placement.AskHolder(ctx, e.nodes.membership(), p.Lease, topic, q, here)
}
