// Package kafka owns the service that produces a Kafka record for each call.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/internal/message"
)

const (
	// maxCalls is the most records that are in flight.
	maxCalls = 8192
	// idHeader holds the call's id, by which a consumer can spot a repeat.
	idHeader = "sluice-id"
	// metadataMinAge is the least time between looks for a leader or a new topic.
	metadataMinAge = 500 * time.Millisecond
)

// Service produces records with one idempotent client.
type Service struct {
	config   *Config
	refusals refusals

	mu     sync.Mutex
	client *kgo.Client
	// window is the most records for the next try. It shrinks at a time-out: on a
	// slow link, a request that never fits would be sent again without end.
	window int
	// ahead has, for each stream, the calls that went out although an earlier one
	// failed. A report cannot say so, and each retry would repeat them.
	ahead map[string]map[place]bool
}

// place is a call's id within its stream.
type place struct{ run, n uint64 }

// New makes the service.
func New(c *Config) *Service {
	return &Service{config: c, window: maxCalls, ahead: map[string]map[place]bool{}}
}

// record is a call on its way.
type record struct {
	content kgo.Record
	err     error
}

// Deliver produces calls, and waits for all in-sync replicas to have them.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.connect(ctx); err != nil {
		return message.Report{Err: err}
	}
	records := make([]record, min(len(calls), s.window))
	sendable := make([]*record, 0, len(records))
	stream := strings.Clone(calls[0].ID.Stream)
	ahead := s.ahead[stream]
	for i := range records {
		r := &records[i]
		if ahead[place{calls[i].ID.Run, calls[i].ID.N}] {
			continue
		}
		if r.err = s.config.fill(&r.content, &calls[i]); r.err == nil {
			sendable = append(sendable, r)
		}
	}
	began := time.Now()
	s.produce(ctx, sendable)
	if deadline, _ := ctx.Deadline(); ctx.Err() != nil {
		s.window = max(len(records)/8, 1)
	} else if 3*time.Since(began) < time.Until(deadline) {
		s.window = min(2*s.window, maxCalls)
	}
	var report message.Report
	for i := range records {
		if err := records[i].err; err != nil {
			if message.Sort(err).Severity != message.IsRejection {
				report.Err = err
				break
			}
			report.Refused = append(report.Refused, message.Refusal{Index: i, Err: err})
		}
		report.Done++
	}
	if report.Err != nil {
		// A client never recovers from some errors, such as a topic that was deleted and
		// created again. A new one also reads the certificates and the password anew.
		s.disconnect()
	}
	s.trackAhead(stream, calls, records, report.Done)
	return report
}

// trackAhead forgets the calls that are done, and records those that went out beyond them.
func (s *Service) trackAhead(stream string, calls []message.Call, records []record, done int) {
	ahead, run := s.ahead[stream], calls[0].ID.Run
	if ahead == nil {
		ahead = map[place]bool{}
		s.ahead[stream] = ahead
	}
	maps.DeleteFunc(ahead, func(p place, _ bool) bool { return p.run != run || p.n <= calls[max(done-1, 0)].ID.N })
	for i := done; i < len(records); i++ {
		if records[i].err == nil {
			ahead[place{run, calls[i].ID.N}] = true
		}
	}
}

// produce sets the error of each record. A broker refuses a whole batch for one
// record, so the refused are halved until each that is to blame stands alone.
func (s *Service) produce(ctx context.Context, records []*record) {
	s.send(ctx, records)
	var refused []*record
	for _, r := range records {
		if message.Sort(r.err).Severity == message.IsRejection || errors.Is(r.err, kerr.CorruptMessage) {
			refused = append(refused, r)
		}
	}
	if len(records) == 1 || len(refused) == 0 {
		return
	}
	half := len(refused) / 2
	s.produce(ctx, refused[:half])
	s.produce(ctx, refused[half:])
}

// send produces records once. An idempotent client does not give up on a record
// in flight, so at the time-out it is closed, which fails them all.
func (s *Service) send(ctx context.Context, records []*record) {
	if s.client == nil {
		for _, r := range records {
			r.err = s.explain(context.DeadlineExceeded, "")
		}
		return
	}
	s.refusals.last.Store(nil)
	var pending sync.WaitGroup
	pending.Add(len(records))
	copies := make([]kgo.Record, len(records)) // the client writes to what it is given
	for i, r := range records {
		copies[i] = r.content
		s.client.Produce(ctx, &copies[i], func(_ *kgo.Record, err error) {
			r.err = s.explain(err, r.content.Topic)
			pending.Done()
		})
	}
	if s.client.Flush(ctx) != nil {
		s.disconnect()
	}
	pending.Wait()
}

// fill makes the record for call.
func (c *Config) fill(r *kgo.Record, call *message.Call) (err error) {
	if r.Value, err = c.Payload(call); err != nil {
		return err
	}
	r.Timestamp = time.Unix(0, call.Time)
	// A nil value would be a tombstone, which deletes its key from a compacted topic.
	if r.Value == nil {
		r.Value = []byte{}
	}
	r.Topic = c.fixedTopic
	if r.Topic == "" {
		name, err := c.topic.Fill(nil, call)
		if err != nil {
			return err
		}
		r.Topic = string(name)
		if !topicName.Match(name) {
			return message.Rejection(fmt.Errorf("%.80q is not a Kafka topic; %s", name, topicRule))
		}
	}
	if c.key != nil {
		if r.Key, err = c.key.Fill(nil, call); err != nil {
			return err
		}
	} else if call.Key != "" {
		r.Key = []byte(call.Key)
	}
	r.Headers = append(make([]kgo.RecordHeader, 0, 1+len(c.headers)),
		kgo.RecordHeader{Key: idHeader, Value: call.ID.Append(make([]byte, 0, 32))})
	for i, t := range c.headers {
		text, err := t.Fill([]byte{}, call)
		if err != nil {
			return err
		}
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: c.Headers[i].Name, Value: text})
	}
	return nil
}

// connect proves that a new client can reach the cluster. Producing would only
// try again in silence until the time-out.
func (s *Service) connect(ctx context.Context) error {
	if s.client != nil {
		return nil
	}
	s.refusals.last.Store(nil)
	options, err := s.config.options()
	if err != nil {
		return err
	}
	if s.client, err = kgo.NewClient(append(options, kgo.WithLogger(&s.refusals))...); err != nil {
		return s.explain(err, "")
	}
	if err := s.client.Ping(ctx); err != nil {
		s.disconnect()
		return s.explain(err, "")
	}
	return nil
}

func (s *Service) disconnect() {
	if s.client != nil {
		s.client.Close()
		s.client = nil
	}
}

// Close ends the client.
func (s *Service) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.disconnect()
	return nil
}
