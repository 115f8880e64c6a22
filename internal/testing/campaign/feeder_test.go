//go:build linux

package campaign_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/testing/testbed"
)

const (
	// burst stays below the 20 QoS 2 messages that Mosquitto takes at a time.
	burst = 16
	// The trigger windows filters out one message in filteredEvery, and cannot
	// evaluate one in brokenEvery.
	filteredEvery, brokenEvery = 7, 499
)

func payload(n int64) string {
	if n%brokenEvery == 0 {
		return fmt.Sprintf(`{"n":%d,"temp":"hot"}`, n)
	}
	return fmt.Sprintf(`{"n":%d,"temp":%d}`, n, n%filteredEvery)
}

// feeder publishes the messages 1, 2, … with a client that is not ours. It
// sends a burst again if the link breaks, so at QoS 2 pause it before that.
type feeder struct {
	qos byte
	// acknowledged is how many the broker has taken, and limit how many may go.
	acknowledged, limit atomic.Int64
	// url is nil while the broker's address is not known.
	url atomic.Pointer[string]

	mu     sync.Mutex // held for each burst
	client paho.Client
}

func startFeeder(t *testing.T, qos byte, perSecond int) *feeder {
	f := &feeder{qos: qos}
	var running sync.WaitGroup
	running.Go(func() { f.run(t.Context(), perSecond) })
	t.Cleanup(func() {
		running.Wait()
		f.pause()
	})
	return f
}

func (f *feeder) run(ctx context.Context, perSecond int) {
	tick := time.NewTicker(burst * time.Second / time.Duration(perSecond))
	defer tick.Stop()
	for ; ctx.Err() == nil; <-tick.C {
		f.mu.Lock()
		if !f.send() {
			f.hangUp()
		}
		f.mu.Unlock()
	}
}

func (f *feeder) send() bool {
	url, from := f.url.Load(), f.acknowledged.Load()+1
	to := min(from+burst-1, f.limit.Load())
	if url == nil || from > to {
		return true
	}
	if f.client == nil {
		f.client = paho.NewClient(paho.NewClientOptions().AddBroker(*url).SetProtocolVersion(4).SetAutoReconnect(false))
		if !f.done(f.client.Connect()) {
			return false
		}
	}
	var tokens []paho.Token
	for n := from; n <= to; n++ {
		tokens = append(tokens, f.client.Publish("in", f.qos, false, payload(n)))
	}
	for _, token := range tokens {
		if !f.done(token) {
			return false
		}
		f.acknowledged.Add(1)
	}
	return true
}

// done waits for a token. Paho leaves some unfinished when the link breaks.
func (f *feeder) done(token paho.Token) bool {
	_, connecting := token.(*paho.ConnectToken)
	for deadline := time.Now().Add(testbed.Patience); !token.WaitTimeout(20 * time.Millisecond); {
		if time.Now().After(deadline) || !connecting && !f.client.IsConnectionOpen() {
			return false
		}
	}
	return token.Error() == nil
}

func (f *feeder) hangUp() {
	if f.client != nil {
		f.client.Disconnect(100)
		f.client = nil
	}
}

// pause returns once no message is under way. The feeder goes on after resume.
func (f *feeder) pause() (resume func()) {
	limit := f.limit.Swap(0)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hangUp()
	return func() { f.limit.Store(limit) }
}

// feed publishes up to message n, and waits for the broker to take it.
func (f *feeder) feed(t *testing.T, n int64) {
	t.Helper()
	f.limit.Store(n)
	testbed.Eventually(t, "the broker to take the messages", func() bool { return f.acknowledged.Load() >= n })
}
