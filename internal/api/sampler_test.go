package api

import (
	"fmt"
	"testing"
	"testing/synctest"

	"sluice/internal/message"
)

func TestASampleHasEveryTopicAndIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, taken := newSampler(), 0
		for i := range 3 * 2 * sampleBurst {
			_, ok := s.take(&message.Message{Topic: fmt.Sprint(i % (2 * sampleBurst))})
			if ok {
				taken++
			}
		}
		if taken != 3*sampleBurst || s.skipped.Load() != 3*sampleBurst {
			t.Errorf("it took %d and skipped %d", taken, s.skipped.Load())
		}
		large := make([]byte, sampleByteBurst)
		whole, _ := s.take(&message.Message{Topic: "a", Payload: large})
		cut, _ := s.take(&message.Message{Topic: "b", Payload: large})
		if whole.Size != 0 || cut.Size != len(large) || len(cut.Payload) != shortPayload {
			t.Errorf("got %d bytes, and then %d of %d", len(whole.Payload), len(cut.Payload), cut.Size)
		}
	})
}
