package broker_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"golang.org/x/sync/errgroup"

	"sluice/internal/mqtt"
)

// flood publishes count numbered QoS 1 messages of size bytes, with at most
// window of them unacknowledged.
func (p *peer) flood(topic string, source byte, count, size, window int) error {
	m := mqtt.Publish{Message: note(topic, string(make([]byte, size)), 1)}
	m.Payload[4] = source
	var out []byte
	for sent, acked := 0, 0; acked < count; {
		for out = out[:0]; sent < count && sent-acked < window; sent++ {
			binary.BigEndian.PutUint32(m.Payload, uint32(sent))
			m.ID = uint16(sent%mqtt.MaxID + 1)
			out = m.Append(out, p.version)
		}
		if _, err := p.conn.Write(out); err != nil {
			return err
		}
		for more := true; more; more = !p.reader.Drained() {
			frame, err := p.next()
			if err != nil || frame.Type != mqtt.PUBACK || int(binary.BigEndian.Uint16(frame.Body)) != acked%mqtt.MaxID+1 {
				return fmt.Errorf("after %d acknowledgements: %v %v, %w", acked, frame.Type, frame.Body, err)
			}
			acked++
		}
	}
	return nil
}

// absorb takes count messages of flood, and checks each source's order.
func (p *peer) absorb(count int) error {
	var (
		next [256]uint32
		acks []byte
		m    mqtt.Publish
	)
	for got := range count {
		frame, err := p.next()
		if err == nil {
			err = m.Decode(frame, p.version)
		}
		if err != nil {
			return fmt.Errorf("after %d messages: %w", got, err)
		}
		if n := binary.BigEndian.Uint32(m.Payload); n != next[m.Payload[4]] {
			return fmt.Errorf("got message %d, want %d", n, next[m.Payload[4]])
		}
		next[m.Payload[4]]++
		if acks = mqtt.AppendAck(acks, mqtt.PUBACK, m.ID); p.reader.Drained() {
			if _, err := p.conn.Write(acks); err != nil {
				return err
			}
			acks = acks[:0]
		}
	}
	return nil
}

// BenchmarkDelivery gives the time for each delivered QoS 1 message, with the
// clients in the same process.
func BenchmarkDelivery(b *testing.B) {
	for _, shape := range []struct{ publishers, subscribers int }{{4, 1}, {1, 100}} {
		for _, window := range []int{20, 1000} {
			for _, kept := range []bool{false, true} {
				b.Run(fmt.Sprintf("%dto%d/window=%d/persistent=%v", shape.publishers, shape.subscribers, window, kept), func(b *testing.B) {
					bed, options := start(b, ""), []option{v311}
					if kept {
						options = append(options, resuming)
					}
					each := b.N/shape.publishers/shape.subscribers + 1
					var group errgroup.Group
					for i := range shape.subscribers {
						p := bed.connect(fmt.Sprint("s", i), options...).subscribe("plant/+/telemetry", 1)
						group.Go(func() error { return p.absorb(each * shape.publishers) })
					}
					b.ReportAllocs()
					b.ResetTimer()
					for i := range shape.publishers {
						p := bed.connect(fmt.Sprint("p", i), options...)
						group.Go(func() error { return p.flood("plant/d17/telemetry", byte(i), each, 110, window) })
					}
					must(b, group.Wait())
					b.StopTimer()
				})
			}
		}
	}
}
