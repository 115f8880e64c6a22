package sparkplug

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/expression"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/value"
)

// subscribedPoint is the point sp, whose server confirms a write before it reports the value.
type subscribedPoint struct {
	node    *Node
	mu      sync.Mutex
	reading expression.Reading
	written []string
}

func (p *subscribedPoint) Point(string) expression.Reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reading
}

func (p *subscribedPoint) BetweenSteps(read func()) { read() }

func (p *subscribedPoint) SetAsked(_ context.Context, _ string, _ time.Time, _ string, v value.Value) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.written = append(p.written, v.String())
	return nil
}

func (p *subscribedPoint) report(n int64, at time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reading = expression.Reading{Value: value.Int(n), Quality: point.Good, ChangeTime: at.UnixNano()}
	p.node.Changed("sp", &p.reading)
}

// bornNode gives a node after its birth, and a function that gives the metrics that it has published since.
func bornNode(t *testing.T) (*subscribedPoint, func() []payload.Metric) {
	t.Helper()
	p := new(subscribedPoint)
	p.node = New(&Config{points: []namedPoint{{name: "sp", Config: &point.Config{Writable: true}}}},
		Options{Points: p, Logger: slog.New(slog.DiscardHandler)})
	p.node.metrics[0].subscribed = true
	var sent []payload.Metric
	s := &session{Node: p.node, publish: func(_ context.Context, batch []message.Publication) message.Report {
		data, _ := payload.Parse(batch[0].Payload)
		for m := data.Metrics(); m.Next(); {
			if m.Name == "sp" {
				sent = append(sent, m.Metric)
			}
		}
		return message.Report{Done: 1}
	}}
	if err := s.birth(t.Context()); err != nil {
		t.Fatal(err)
	}
	go p.node.writeAll(t.Context())
	return p, func() []payload.Metric {
		synctest.Wait()
		if err := s.step(t.Context()); err != nil {
			t.Fatal(err)
		}
		return sent
	}
}

// ncmd sets sp. Its timestamps are in milliseconds, and left out if they are 0.
func ncmd(n, ofPayload, ofMetric uint64) *message.Message {
	var data []byte
	if ofPayload != 0 {
		data = payload.AppendTimestamp(nil, ofPayload)
	}
	return &message.Message{Payload: payload.AppendMetric(data, &payload.Metric{Name: "sp", Timestamp: ofMetric, Type: payload.Int64, Raw: long(n)})}
}

func TestACommandIsAnsweredWithTheNewValueAndNotTheOld(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, published := bornNode(t)
		expect := func(count int) {
			t.Helper()
			time.Sleep(time.Minute)
			ten, _ := encode(value.Int(10), payload.Double)
			if sent := published()[1:]; len(sent) != count || sent[0].Bits != ten.Bits || sent[count-1].Bits != ten.Bits {
				t.Fatalf("want 10 to be published %d times, got %+v", count, sent)
			}
		}
		p.node.receiveCommand(ncmd(10, 0, 0))
		time.Sleep(300 * time.Millisecond)
		p.report(10, time.Now())
		expect(1)
		p.node.receiveCommand(ncmd(10, 0, 0)) // The server reports nothing.
		expect(2)
	})
}

func TestAMetricsTimestampsRiseWhateverItsServersClockSays(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, published := bornNode(t)
		time.Sleep(time.Minute)
		born := published()[0].Timestamp
		for i, offset := range []time.Duration{-time.Second, -time.Hour, 0, time.Hour, 0} {
			p.report(int64(i), time.Now().Add(offset))
			published()
		}
		var after []uint64
		for _, m := range published() {
			after = append(after, m.Timestamp-born)
		}
		if want := []uint64{0, 59000, 60000, 60001, 60002, 60003}; !slices.Equal(after, want) {
			t.Errorf("the milliseconds since the birth are %d, want %d", after, want)
		}
	})
}

func TestAMetricsTimestampDatesACommandThatHasNoOther(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, _ := bornNode(t)
		now, old := uint64(time.Now().UnixMilli()), uint64(time.Now().Add(-time.Hour).UnixMilli())
		for _, m := range []*message.Message{ncmd(1, now, old), ncmd(2, 0, now), ncmd(3, 0, 0), ncmd(4, old, now), ncmd(5, 0, old)} {
			p.node.receiveCommand(m)
			synctest.Wait()
		}
		if got, notice := fmt.Sprint(p.written), p.node.Status().Notice; got != "[1 2 3]" || !strings.Contains(notice, "1h0m0s old") {
			t.Errorf("wrote %s, with the notice %q", got, notice)
		}
	})
}
