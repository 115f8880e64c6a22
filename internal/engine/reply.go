package engine

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"sluice/internal/config"
	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// refusalTimeout bounds the one try at telling a requester of a dead letter.
const refusalTimeout = 5 * time.Second

// replier answers the messages whose response topic matches a service's `reply`.
// The filter keeps a publisher from steering Sluice to any topic that it likes.
type replier struct {
	engine *Engine
	filter string
}

// respond publishes on the connection that the call's message came from. Only
// an outage fails the call: the service has done its part.
func (r replier) respond(ctx context.Context, c *message.Call, response []byte) error {
	props := mqtt.Properties(c.Message.Props)
	id, _, _ := strings.Cut(c.ID.Stream, "/")
	a := r.engine.current.Load()
	t := a.triggers[a.identities.name(config.Triggers, id)]
	to := props.Text(mqtt.ResponseTopic)
	if t == nil || to == "" || r.filter == "" || mqtt.ValidTopic(to) != nil || !mqtt.Match(r.filter, to) {
		return nil
	}
	p := message.Publication{Topic: to, Payload: response, QoS: 1}
	if correlation, ok := props.Bytes(mqtt.CorrelationData); ok {
		p.Props = mqtt.Properties(nil).AddBytes(mqtt.CorrelationData, correlation)
	}
	err := r.engine.Publish(ctx, t.record.Connection, p)
	if err != nil && message.Sort(err).Severity != message.IsOutage {
		r.engine.logger.Warn("a reply was refused", "trigger", t.name, "topic", to, "error", err)
		return nil
	}
	return err
}

func (r replier) refuse(ctx context.Context, c *message.Call, cause error) {
	ctx, cancel := context.WithTimeout(ctx, refusalTimeout)
	defer cancel()
	body, _ := json.Marshal(map[string]string{"error": cause.Error()})
	// The dead letter is the lasting record; this answer only saves the requester a wait.
	_ = r.respond(ctx, c, body)
}
