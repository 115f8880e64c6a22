package api

import (
	"hash/maphash"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"sluice/internal/message"
)

const (
	sampleRate, sampleBurst = 200, 5000
	// sampleTopics is how many topics get their first message through at any rate.
	sampleTopics = 50_000
	// A payload above shortPayload is sent whole only while these bytes last, and otherwise cut to that.
	shortPayload, sampleByteRate, sampleByteBurst = 4 << 10, 1 << 20, 16 << 20
)

// sampler thins a stream of messages to what a browser can take.
type sampler struct {
	messages, bytes *rate.Limiter
	seed            maphash.Seed
	topics          map[uint64]bool
	skipped         atomic.Uint64
}

func newSampler() *sampler {
	return &sampler{
		messages: rate.NewLimiter(sampleRate, sampleBurst), bytes: rate.NewLimiter(sampleByteRate, sampleByteBurst),
		seed: maphash.MakeSeed(), topics: map[uint64]bool{},
	}
}

// take gives what is to be sent of a message, if anything.
func (s *sampler) take(m *message.Message) (message.Message, bool) {
	topic := maphash.String(s.seed, m.Topic)
	switch {
	case !s.topics[topic] && len(s.topics) < sampleTopics:
		s.topics[topic] = true
	case !s.messages.Allow():
		s.skipped.Add(1)
		return message.Message{}, false
	}
	if len(m.Payload) > shortPayload && !s.bytes.AllowN(time.Now(), len(m.Payload)) {
		return m.Cut(shortPayload), true
	}
	return *m, true
}
