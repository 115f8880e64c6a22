package sparkplug

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"sluice/internal/expression"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/health"
	"sluice/internal/message"
	"sluice/internal/mqtt/connection"
)

// dataSize is the size at which an NDATA ends. The smallest limit of common brokers is 128 KiB.
const dataSize = 64 << 10

// lastChanges is how long a stop waits for the broker to take what is queued.
const lastChanges = 500 * time.Millisecond

// session is a node's life from one CONNECT to its death.
type session struct {
	*Node
	publish connection.PublishFunc
	// seq is that of the next message.
	bdSeq, seq uint8
}

// solo describes the MQTT session, which starts at the connection's URL number url.
func (s *session) solo(url int) *connection.Solo {
	filters := []string{s.config.topic(payload.NCMD)}
	if s.config.PrimaryHost != "" {
		filters = append(filters, s.config.hostTopic())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host = host{} // Each broker has a STATE of its own.
	// A trigger's client id has an underscore before its name, so the two cannot clash.
	return &connection.Solo{
		Suffix: "-" + s.Name, Skip: url, Filters: filters, Receive: s.receive, Use: s.run,
		Will: message.Publication{Topic: s.config.topic(payload.NDEATH), QoS: 1}, WillPayload: s.death,
	}
}

// death gives the will for the next CONNECT. It has bdSeq and no seq (topics-ndeath-payload).
func (s *session) death(ctx context.Context) (_ []byte, err error) {
	s.bdSeq, err = s.nextBdSeq(ctx)
	now := milliseconds(time.Now().UnixNano())
	return s.appendBdSeq(payload.AppendTimestamp(nil, now), now), err
}

func (s *session) appendBdSeq(dst []byte, now uint64) []byte {
	return payload.AppendMetric(dst, &payload.Metric{Name: payload.BdSeq, Timestamp: now, Type: payload.Int64, Raw: long(uint64(s.bdSeq))})
}

func (s *session) run(ctx context.Context, publish connection.PublishFunc) error {
	s.publish = publish
	err := s.awaitHost(ctx)
	if err == nil {
		err = s.birth(ctx)
	}
	// At a stop, the last changes get a moment to go out before the death.
	lasting, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastChanges, giveUp) })()
	for err == nil {
		select {
		case <-s.wake:
			err = s.step(lasting)
		case <-ctx.Done():
			return cmp.Or(s.step(lasting), ctx.Err())
		}
	}
	return err
}

// step does what has come up since the last.
func (s *session) step(ctx context.Context) error {
	s.mu.Lock()
	hostLeft, rebirth, changes := s.host.left, s.rebirthWanted, s.queue.take()
	s.mu.Unlock()
	switch {
	case hostLeft: // message-flow-edge-node-birth-publish-phid-offline
		return &hostError{config: s.config}
	case rebirth: // No data goes before it: operational-behavior-data-commands-rebirth-action-1.
		return s.birth(ctx)
	}
	sortByTime(changes)
	for len(changes) > 0 {
		now := time.Now().UnixNano()
		data, count := payload.AppendTimestamp(nil, milliseconds(now)), 0
		for ; count < len(changes) && len(data) < dataSize; count++ {
			c := &changes[count]
			if !c.metric.holds(c.reading.Value) {
				break
			}
			data = c.metric.append(data, &c.reading, c.time, nil)
		}
		if count == 0 { // Only a birth can give the metric another type.
			return s.birth(ctx)
		}
		err := s.send(ctx, payload.NDATA, data)
		if err != nil {
			return err
		}
		changes = changes[count:]
		s.mu.Lock()
		s.status.Changes += uint64(count)
		s.mu.Unlock()
	}
	return nil
}

// birth publishes every metric with its present value. Changes queue from that moment.
func (s *session) birth(ctx context.Context) error {
	readings, times := make([]expression.Reading, len(s.metrics)), make([]int64, len(s.metrics))
	var now int64
	s.Points.BetweenSteps(func() {
		now = time.Now().UnixNano()
		for i, m := range s.metrics {
			readings[i] = s.Points.Point(m.name)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.online, s.rebirthWanted = true, false
		s.queue.take()
		for i, m := range s.metrics {
			m.settleType(readings[i].Value)
			// A birth also ends the lead that a metric has kept from a clock that was set back.
			m.stamped = min(m.stamped, now+int64(time.Second))
			times[i] = m.stamp(now, now)
		}
	})
	stamp := milliseconds(now)
	data := s.appendBdSeq(payload.AppendTimestamp(nil, stamp), stamp)
	data = payload.AppendMetric(data, &payload.Metric{Name: payload.Rebirth, Timestamp: stamp, Type: payload.Boolean, Raw: boolean(false)})
	for i, m := range s.metrics {
		// A host marks metrics stale at a death, and may ignore a value from before that. So
		// each has the time of the birth, and not that of its last change.
		data = m.append(data, &readings[i], times[i], m.properties)
	}
	s.seq = 0 // topics-nbirth-seq-num
	err := s.send(ctx, payload.NBIRTH, data)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.status.State {
		s.Logger.Info("the edge node is online", "bdSeq", s.bdSeq, "metrics", len(s.metrics))
	}
	s.status.Health = health.Of("")
	s.status.Births++
	return nil
}

// send publishes at QoS 0 and not retained (topics-nbirth-mqtt, topics-ndata-mqtt).
func (s *session) send(ctx context.Context, kind payload.Kind, data []byte) error {
	report := s.publish(ctx, []message.Publication{{Topic: s.config.topic(kind), Payload: payload.AppendSeq(data, s.seq)}})
	s.seq++
	if len(report.Refused) > 0 {
		return fmt.Errorf("its %s was not published: %w", kind, report.Refused[0].Err)
	}
	return report.Err
}
