package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

// A feed is a stream on its way to a program. Senders send every message below
// the limit, which the run raises as the program keeps up.
type feed struct {
	stream
	window int // unacknowledged messages on each connection
	acked  atomic.Int64

	mu     sync.Mutex
	limit  int
	raised chan struct{} // closed when limit rises
}

func newFeed(s stream, window int) *feed {
	return &feed{stream: s, window: window, raised: make(chan struct{})}
}

func (f *feed) allow(limit int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if limit > f.limit {
		f.limit = limit
		close(f.raised)
		f.raised = make(chan struct{})
	}
}

func (f *feed) allowed() (int, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.limit, f.raised
}

// A link is one MQTT connection, from either end. It sends part of a feed, and
// acknowledges and keeps what is published to it.
type link struct {
	conn  net.Conn
	v5    bool
	feed  *feed
	inbox *inbox
	// check, if set, judges each message published to this end.
	check func(topic, payload []byte) error

	acked atomic.Int64
	freed chan struct{} // signalled when acked rises
}

func newLink(conn net.Conn, f *feed, in *inbox) *link {
	return &link{conn: conn, feed: f, inbox: in, freed: make(chan struct{}, 1)}
}

const writeSize = 64 << 10

// send sends messages first, first+stride, … until ctx ends. The stride divides
// the number of devices.
func (l *link) send(ctx context.Context, first, stride, window int) error {
	f := l.feed
	frames := make([]frame, 0, f.devices/stride)
	for device := first % f.devices; device < f.devices; device += stride {
		frames = append(frames, f.frame(device, l.v5))
	}
	var buf []byte
	composed := composer{stream: f.stream, v5: l.v5}
	for n, sent := first, 0; ; {
		limit, raised := f.allowed()
		free := window - (sent - int(l.acked.Load()))
		if f.qos == 0 {
			free = window
		}
		for buf = buf[:0]; n < limit && free > 0 && len(buf) < writeSize; n += stride {
			id := uint16(sent%65535 + 1)
			if f.compose != nil {
				buf = composed.append(buf, n, id)
			} else {
				buf = f.stamp(buf, &frames[sent%len(frames)], n, id)
			}
			sent++
			free--
		}
		if len(buf) > 0 {
			if _, err := l.conn.Write(buf); err != nil {
				return err
			}
			continue
		}
		if free <= 0 {
			raised = nil
		}
		select {
		case <-raised:
		case <-l.freed:
		case <-ctx.Done():
			return nil
		}
	}
}

// receive handles packets until the connection ends. Those that are not part
// of a message's exchange go to control, which returns their answer.
func (l *link) receive(control func(first byte, body []byte) ([]byte, error)) error {
	r := bufio.NewReaderSize(l.conn, writeSize)
	var replies, lines []byte
	for {
		replies, lines = replies[:0], lines[:0]
		var acked int64
		err := readPackets(r, func(first byte, body []byte) error {
			switch first {
			case puback, pubcomp, pubrec:
				if len(body) > 2 && body[2] >= 0x80 {
					return fmt.Errorf("a message was refused with reason %#x", body[2])
				}
				if first == pubrec {
					replies = append(replies, pubrel, 2, body[0], body[1])
				} else {
					acked++
				}
			case publish | 1<<1:
				topic, rest := cutString(body)
				replies = append(replies, puback, 2, rest[0], rest[1])
				rest = rest[2:]
				if l.v5 {
					rest = skipProperties(rest)
				}
				lines = append(append(lines, rest...), '\n')
				if l.check != nil {
					return l.check(topic, rest)
				}
			case pingreq:
				replies = append(replies, pingresp, 0)
			default:
				reply, err := control(first, body)
				replies = append(replies, reply...)
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
		if acked > 0 {
			l.acked.Add(acked)
			l.feed.acked.Add(acked)
			select {
			case l.freed <- struct{}{}:
			default:
			}
		}
		if len(lines) > 0 {
			l.inbox.add(lines)
		}
		if len(replies) > 0 {
			if _, err := l.conn.Write(replies); err != nil {
				return err
			}
		}
	}
}
