package connection

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
)

const (
	reading = `{"device":"d17","seq":17,"ts":1700000000017,"temp":24.59,"hum":45.1,"status":"ok","site":"north","rssi":-60}`
	burst   = 1000
)

func readings(v mqtt.Version) (stream []byte) {
	for i := range burst {
		stream = msg(uint16(i+1), 1, fmt.Sprintf("plant/d%d/telemetry", i), reading).Append(stream, v)
	}
	return stream
}

// sealer seals batches and keeps nothing, so that a benchmark times the session alone.
type sealer struct{ listener }

func (*sealer) Append(_ context.Context, b *message.Batch) error {
	b.Seal(message.Stamp{})
	return nil
}

// BenchmarkIntake is the session's own work for a message: framing, checking,
// batching and acknowledging.
func BenchmarkIntake(b *testing.B) {
	packets, source := readings(mqtt.V5), new(bytes.Reader)
	s := New(must(check("", "url: mqtt://localhost")), Options{}).newSession("bench", false)
	s.members = []*member{{sub: journal.Subscription{Filters: []string{"plant/+/telemetry"}, QoS: 1}, to: new(sealer)}}
	l := newLink(stream{ReadWriter: struct {
		io.Reader
		io.Writer
	}{source, io.Discard}}, address{}, mqtt.V5, 16<<20)
	in := s.attach(l, false)
	b.ReportAllocs()
	for n := 0; n < b.N; n += burst {
		source.Reset(packets)
		if err := in.read(); err != io.EOF { //nolint:errorlint // The Reader gives it bare.
			b.Fatal(err)
		}
		if err := in.commit(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkReceive adds a socket and a synced journal, with a window of 1,000.
func BenchmarkReceive(b *testing.B) {
	bed, p := newBed(b), newPeer(b)
	hot := bed.trigger("hot", 1, "plant/+/telemetry")
	bed.run(p.url, Options{}, hot)
	v := p.welcome(false)
	defer v.hangUp()
	v.grant()
	packets, acks := readings(v.v), make([]byte, 4*burst)
	b.ReportAllocs()
	b.ResetTimer()
	for n := 0; n < b.N; n += burst {
		v.write(packets)
		must(io.ReadFull(v.conn, acks))
		hot.Journal.Log().Trim(hot.Journal.Log().Extent().Next)
	}
}

// BenchmarkPublish is at QoS 1, to a peer in the same process that only acknowledges.
func BenchmarkPublish(b *testing.B) {
	bed, p := newBed(b), newPeer(b)
	c, v, _ := bed.publisher(p, false)
	defer v.hangUp()
	go func() {
		var got mqtt.Publish
		var acks []byte
		for f, err := v.frames.Next(); err == nil && got.Decode(f, v.v) == nil; f, err = v.frames.Next() {
			if acks = mqtt.AppendAck(acks, mqtt.PUBACK, got.ID); v.frames.Drained() {
				_, _ = v.conn.Write(acks)
				acks = acks[:0]
			}
		}
	}()
	pubs := calls("out/d17", 1, numbers(burst)...)
	for i := range pubs {
		pubs[i].Payload = []byte(reading)
	}
	b.ReportAllocs()
	b.ResetTimer()
	for n := 0; n < b.N; n += burst {
		delivered(b, c.Publish(b.Context(), pubs), burst)
	}
}
