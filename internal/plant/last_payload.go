package plant

import "sluice/internal/message"

// LastPayload gives the start of what a topic last published, or nil if it has published nothing.
func (p *Plant) LastPayload(topic string) *message.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.core.topics.LastPayload(topic)
}

// AnswerLastPayload is LastPayload on the node that holds the plant.
func (n *Node) AnswerLastPayload(topic string) (*message.Message, error) {
	h := n.held.Load()
	if h == nil {
		return nil, errNotHolder
	}
	return h.LastPayload(topic), nil
}
