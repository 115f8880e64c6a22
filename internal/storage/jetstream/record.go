package jetstream

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/storage/log"
	"sluice/internal/wire"
)

// chunkBytes keeps each message well below the 1 MB that NATS allows by default.
const chunkBytes = 512 << 10

// head starts the message of a record. The body follows it, or else is in the
// chunk stream, so that a record is always one message of its log's stream, and
// has that message's sequence number.
type head struct {
	// nonce tells an append's own record from another node's after a lost answer.
	nonce uint64
	// start is the stored size of all earlier records, and tail follows this one.
	start int64
	tail  log.Tail
	// The chunks of earlier records are all below floor.
	floor  uint64
	chunks []uint64
	inline []byte
}

func (h *head) marshal() []byte {
	data := make([]byte, 0, 64+len(h.inline))
	for _, n := range [...]uint64{h.nonce, uint64(h.start), h.tail.Next, h.tail.Total, uint64(h.tail.End), h.floor, uint64(len(h.chunks))} {
		data = wire.AppendUint(data, n)
	}
	for _, seq := range h.chunks {
		data = wire.AppendUint(data, seq)
	}
	return append(data, h.inline...)
}

func parseHead(data []byte) (head, error) {
	r := wire.NewReader(data)
	h := head{nonce: r.Uint(), start: int64(r.Uint()), tail: log.Tail{Next: r.Uint(), Total: r.Uint(), End: int64(r.Uint())}, floor: r.Uint()}
	for range r.Count() {
		h.chunks = append(h.chunks, r.Uint())
	}
	h.inline = r.Rest()
	return h, r.Err()
}

// nextFloor is the floor of the record that follows.
func (h *head) nextFloor() uint64 {
	if len(h.chunks) > 0 {
		return h.chunks[len(h.chunks)-1] + 1
	}
	return h.floor
}

// putBody puts a body inline, or else into the chunk stream under subject.
func (s *Store) putBody(ctx context.Context, h *head, subject string, body []byte) error {
	if len(body) <= chunkBytes {
		h.inline = body
		return nil
	}
	for ; len(body) > 0; body = body[min(len(body), chunkBytes):] {
		ack, err := s.js.Publish(ctx, subject, body[:min(len(body), chunkBytes)])
		if err != nil {
			return err
		}
		h.chunks = append(h.chunks, ack.Sequence)
	}
	return nil
}

// getBody gives the body that putBody stored.
func getBody(ctx context.Context, chunks jetstream.Stream, h *head) ([]byte, error) {
	body := h.inline
	for _, seq := range h.chunks {
		chunk, err := chunks.GetMsg(ctx, seq)
		if err != nil {
			return nil, err
		}
		body = append(body, chunk.Data...)
	}
	return body, nil
}

func (s *Store) marshalEntry(e *log.Entry) []byte {
	body := wire.AppendUint(nil, uint64(len(e.Keep)))
	for i := range e.Keep {
		body = appendLetter(body, &e.Keep[i])
	}
	body = wire.AppendUint(body, uint64(len(e.Release)))
	for _, id := range e.Release {
		body = wire.AppendUint(body, id)
	}
	packed := s.packer.Pack(e.Data)
	defer s.packer.Release(packed)
	return append(body, *packed...)
}

func parseEntry(body []byte) (e log.Entry, err error) {
	r := wire.NewReader(body)
	for range r.Count() {
		e.Keep = append(e.Keep, readLetter(&r))
	}
	for range r.Count() {
		e.Release = append(e.Release, r.Uint())
	}
	e.Data, err = log.Unpack(r.Rest())
	return e, err
}

func appendLetter(dst []byte, l *log.Letter) []byte {
	for _, text := range [...]string{l.Trigger, l.Service, l.Error, l.Topic} {
		dst = wire.AppendString(dst, text)
	}
	return wire.AppendBytes(wire.AppendInt(dst, l.Time.UnixNano()), l.Call)
}

func readLetter(r *wire.Reader) log.Letter {
	return log.Letter{
		Trigger: r.String(), Service: r.String(), Error: r.String(), Topic: r.String(), Time: time.Unix(0, r.Int()).UTC(), Call: r.Bytes(),
	}
}
