package scenario

import (
	"bytes"

	"sluice/internal/config"
	"sluice/internal/message"
)

// loopBack gives what Sluice publishes on a connection to its own triggers on the same broker.
func (w *world) loopBack(connection string, p *message.Publication) {
	m := message.Message{Topic: p.Topic, Payload: bytes.Clone(p.Payload), QoS: p.QoS, Props: bytes.Clone(p.Props)}
	w.followUps = append(w.followUps, func() {
		for _, other := range append(w.config.Connections.Names(), config.Local) {
			if w.config.SameBroker(other, connection) {
				w.offer(other, m)
			}
		}
	})
}
