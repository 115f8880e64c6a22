// Package mqtt owns the `mqtt` service, which publishes calls to an outside
// broker or the embedded one.
package mqtt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unsafe"

	"sluice/internal/clock"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/service"
)

// Service is the `mqtt` service.
type Service struct {
	config    *Config
	name      string
	publisher service.Publisher
	clock     *clock.History
	drafts    sync.Pool
}

// draft is the scratch memory in which one Deliver makes its publications.
type draft struct {
	pubs []message.Publication
	// text holds their topics and properties, and value one property at a time.
	text, value []byte
}

// New makes the service with this name from a checked config.
func New(config *Config, name string, publisher service.Publisher) *Service {
	return &Service{config: config, name: name, publisher: publisher}
}

// Deliver publishes calls, up to the first that cannot be made into a message.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	d, ok := s.drafts.Get().(*draft)
	if !ok {
		d = new(draft)
	}
	defer func() {
		clear(d.pubs)
		d.pubs, d.text = d.pubs[:0], d.text[:0]
		s.drafts.Put(d)
	}()

	var stream string
	if s.config.QoS > 0 && len(calls) > 0 {
		stream = s.stream(calls[0].ID)
	}
	var rejection error
	now := time.Now().UnixNano()
	for i := range calls {
		call := &calls[i]
		p := s.config.publication(call)
		if stream != "" {
			p.Call = message.CallID{Stream: stream, Run: call.ID.Run, N: call.ID.N}
		}
		rejection = d.fill(&p, s.config, call, s.waited(call, now))
		if rejection != nil {
			break
		}
		d.pubs = append(d.pubs, p)
	}
	var report message.Report
	if len(d.pubs) > 0 {
		report = s.publisher.Publish(ctx, d.pubs)
	}
	if report.Done == len(d.pubs) {
		report.Err = rejection
	} else if report.Done > 0 && errors.Is(report.Err, context.DeadlineExceeded) {
		report.Err = nil // The link is slow, and it works.
	}
	return report
}

// waited is the time since the call's message arrived, if that may have an expiry.
func (s *Service) waited(call *message.Call, now int64) time.Duration {
	if len(call.Message.Props) == 0 {
		return 0
	}
	return time.Duration(max(0, now-s.clock.Correct(call.Time)))
}

// stream names a cursor. Two services of one trigger get the same calls, and need one each.
func (s *Service) stream(id message.CallID) string { return s.name + "/" + id.Stream }

// Recall implements service.Keeper.
func (s *Service) Recall(ctx context.Context, calls []message.Call) (service.Stretch, error) {
	if s.config.QoS != 2 {
		return service.Stretch{Calls: len(calls)}, nil
	}
	at, err := s.publisher.Cursor(ctx, s.stream(calls[0].ID))
	at.Stream = calls[0].ID.Stream
	return service.Against(at, calls), err
}

// publication starts the one for call, which fill then completes.
func (c *Config) publication(call *message.Call) message.Publication {
	return message.Publication{Topic: call.Message.Topic, QoS: byte(c.QoS), Retain: c.Retain}
}

// fill gives p its payload, topic and properties.
func (d *draft) fill(p *message.Publication, c *Config, call *message.Call, waited time.Duration) (err error) {
	if p.Payload, err = c.Payload(call); err != nil {
		return err
	}
	if c.topic != nil {
		start := len(d.text)
		if d.text, err = c.topic.Fill(d.text, call); err != nil {
			return err
		}
		p.Topic = unsafe.String(&d.text[start], len(d.text)-start)
	}
	start, props := len(d.text), mqtt.Properties(d.text)
	var own mqtt.Properties
	if call.Unchanged && c.Encoding() == nil {
		own = call.Message.Props
	}
	if len(own) > 0 {
		props = c.keep(props, own)
	}
	if c.Expiry > 0 {
		props = props.AddUint(mqtt.MessageExpiry, uint32(c.Expiry/time.Second))
	} else if seconds, ok := own.Uint(mqtt.MessageExpiry); ok {
		// The time that it waited here counts, but only max_age may drop it.
		props = props.AddUint(mqtt.MessageExpiry, uint32(max(1, int64(seconds)-int64(waited/time.Second))))
	}
	for _, set := range c.properties {
		if d.value, err = set.template.Fill(d.value[:0], call); err != nil {
			return err
		}
		if props, err = set.add(props, d.value); err != nil {
			return message.Rejection(fmt.Errorf("the property %s %w", set.key, err))
		}
	}
	d.text = props
	if len(props) > start {
		p.Props = slices.Clip(props[start:])
	}
	return nil
}

// keep adds a message's own properties, but for those that belong to the link
// that it came by, and those that the config sets.
func (c *Config) keep(props, own mqtt.Properties) mqtt.Properties {
	except := append(make([]mqtt.Property, 0, 8), mqtt.SubscriptionID, mqtt.TopicAlias, mqtt.MessageExpiry, mqtt.UserProperty)
	for _, set := range c.properties {
		if set.id != mqtt.UserProperty {
			except = append(except, set.id)
		}
	}
	props = props.AddExcept(own, except...)
	for name, value := range own.Users() {
		if !slices.ContainsFunc(c.properties, func(set property) bool { return set.id == mqtt.UserProperty && set.name == string(name) }) {
			props = props.AddUser(string(name), string(value))
		}
	}
	return props
}

func (p *property) add(props mqtt.Properties, value []byte) (mqtt.Properties, error) {
	if p.id == mqtt.CorrelationData && len(value) <= mqtt.MaxString {
		return props.AddBytes(p.id, value), nil
	}
	text := unsafe.String(unsafe.SliceData(value), len(value))
	if err := mqtt.ValidText(text); err != nil {
		return nil, err
	}
	if p.id == mqtt.UserProperty {
		return props.AddUser(p.name, text), nil
	}
	return props.AddText(p.id, text), nil
}

// Close does nothing, since the connection belongs to the engine.
func (s *Service) Close() error { return nil }
