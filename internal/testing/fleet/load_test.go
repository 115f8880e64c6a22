package fleet_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
)

// topics is how many a load has, and publishes at once. They reach every partition.
const topics = 12

// load publishes the numbers from 1 up at QoS 2, until it ends. It is light, since
// several run at once, but for a rush while something fails.
type load struct {
	*fleet
	client paho.Client
	kinds  []string
	sent   atomic.Int64
	// late sums how much longer than asked its pauses took: the time that a busy
	// machine has kept a process from running.
	late atomic.Int64
	// rush is the number up to which it makes no pauses.
	rush atomic.Int64
	// turn keeps it within the 20 messages that Mosquitto takes at once.
	turn sync.Mutex
	end  func()
}

// load begins one, which is to give a row of each kind for each message.
func (f *fleet) load(kinds ...string) *load {
	f.Helper()
	l := &load{fleet: f, kinds: kinds, client: paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + f.broker.Addr))}
	if token := l.client.Connect(); token.Wait() && token.Error() != nil {
		f.Fatal(token.Error())
	}
	var ended atomic.Bool
	var sending sync.WaitGroup
	sending.Go(func() {
		const pause = 10 * time.Millisecond
		for !ended.Load() && l.publish("load", int(l.sent.Load())+1) {
			l.sent.Add(topics)
			for i := 0; i < 50 && l.sent.Load() >= l.rush.Load(); i++ {
				start := time.Now()
				time.Sleep(pause)
				l.late.Add(int64(time.Since(start) - pause))
			}
		}
	})
	l.end = func() {
		ended.Store(true)
		sending.Wait()
	}
	f.Cleanup(func() {
		l.end()
		l.client.Disconnect(0)
	})
	return l
}

// publish sends one number, from first up, on each topic.
func (l *load) publish(prefix string, first int) bool {
	l.turn.Lock()
	defer l.turn.Unlock()
	var tokens []paho.Token
	for i := range topics {
		tokens = append(tokens, l.client.Publish(fmt.Sprint(prefix, "/", i), 2, false, strconv.Itoa(first+i)))
	}
	for _, token := range tokens {
		if !token.WaitTimeout(testbed.Patience) || token.Error() != nil {
			l.Errorf("the broker has not taken a message: %v", token.Error())
			return false
		}
	}
	return true
}

// amid does something in the middle of a rush, when every stage has work in hand.
func (l *load) amid(fault func()) {
	l.Helper()
	middle := l.sent.Load() + 12*topics
	l.rush.Store(middle + 12*topics)
	testbed.Eventually(l, "the rush", func() bool { return l.sent.Load() >= middle })
	fault()
}

// flows waits until some messages that are published from now on, and all before
// them, are in the table. It gives the time that took, less the machine's delays.
func (l *load) flows() time.Duration {
	l.Helper()
	start, late, until := time.Now(), l.late.Load(), l.sent.Load()+2*topics
	l.expect(fmt.Sprintf("SELECT count(DISTINCT (kind, n)) FROM $table WHERE kind <> 'pairs' AND n <= %d", until), fmt.Sprint(int(until)*len(l.kinds)))
	return time.Since(start) - time.Duration(l.late.Load()-late)
}

// finish ends the load, and checks that each kind has each number once.
func (l *load) finish(node string) {
	l.Helper()
	l.flows()
	l.end()
	sent := l.sent.Load()
	l.expect("SELECT count(DISTINCT (kind, n)) FROM $table WHERE kind <> 'pairs'", fmt.Sprint(int(sent)*len(l.kinds)))
	l.await(node, "nothing to be left", func(s *engine.Status) bool {
		for _, t := range s.Triggers {
			if !t.State || t.Backlog > 0 {
				return false
			}
		}
		return s.Services["db"].Pending+s.Services["again"].Pending == 0
	})
	if doubled := l.query("SELECT kind, n FROM $table GROUP BY kind, n HAVING count(*) > 1 ORDER BY kind, n"); doubled != "" {
		l.Errorf("of %d messages these are doubled: %s", sent, strings.Fields(doubled))
	}
}

// inOrder checks the order within each topic, which only a shared subscription
// does not keep.
func (l *load) inOrder() {
	l.Helper()
	got := l.query(`SELECT DISTINCT kind FROM (SELECT kind, n < lag(n) OVER (PARTITION BY kind, topic ORDER BY id) AS back FROM $table) r WHERE back`)
	if kinds := slices.DeleteFunc(strings.Fields(got), func(kind string) bool { return kind == "shared" }); len(kinds) > 0 {
		l.Errorf("out of order: %v", kinds)
	}
}

// openPairs leaves a buffer open for each topic, and closePairs checks that the
// second halves complete them.
func (l *load) openPairs() {
	l.Helper()
	l.publish("pair", 0)
	l.await("a", "the open buffers", func(s *engine.Status) bool { return s.Triggers["whole"].Buffered == topics })
}

func (l *load) closePairs() {
	l.Helper()
	l.publish("pair", 1000)
	l.expect("SELECT count(*) FROM $table WHERE kind = 'pairs' AND n = 1000 + 2 * split_part(topic, '/', 2)::int", fmt.Sprint(topics))
}
