package topic

import (
	"bytes"

	"sluice/internal/message"
)

// keptPayload is how many bytes of its last payload a topic keeps, for the console.
const keptPayload = 4 << 10

func (t *Topic) keepPayload(payload []byte) {
	whole := message.Message{Payload: payload}
	start := whole.Cut(keptPayload)
	t.lastPayload.Payload, t.lastPayload.Size = append(t.lastPayload.Payload[:0], start.Payload...), start.Size
}

// LastPayload gives the start of what a topic last published, or nil if it has published nothing.
func (t *Table) LastPayload(name string) *message.Message {
	topic := (*t.topics.Load())[name]
	if topic == nil || topic.count == 0 {
		return nil
	}
	return &message.Message{Payload: bytes.Clone(topic.lastPayload.Payload), Size: topic.lastPayload.Size}
}
