package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
)

// fan measures a broker between publishers, which share the feed, and
// subscribers, which each get all of it. It counts messages as delivered.
func fan(publishers, subscribers int) func(*run) (sample, error) {
	return func(r *run) (sample, error) {
		p, address, err := r.broker("")
		if err != nil {
			return sample{}, err
		}
		outputs := make([]output, subscribers)
		for i := range outputs {
			in := &inbox{fields: messageFields}
			outputs[i] = in
			conn, err := r.dial(address, fmt.Sprint("sub", i), r.persistent, "plant/+/telemetry")
			if err != nil {
				return sample{}, err
			}
			r.listenTo(newLink(conn, r.feed, in))
		}
		for i := range publishers {
			if err := r.publisher(address, i, publishers); err != nil {
				return sample{}, err
			}
		}
		return r.timed(p, r.flood, outputs...)
	}
}

// publisher connects a client that sends its share of the feed.
func (r *run) publisher(address string, i, of int) error {
	conn, err := r.dial(address, fmt.Sprint("pub", i), r.persistent, "")
	if err != nil {
		return err
	}
	l := newLink(conn, r.feed, &inbox{})
	r.listenTo(l)
	// A write fails only on a dead connection, and then results are missing.
	r.helpers.Go(func() { _ = l.send(r.ctx, i, of, r.window) })
	return nil
}

// idle measures a broker's memory with many clients that each hold a subscription.
func idle(clients int) func(*run) (sample, error) {
	return func(r *run) (sample, error) {
		p, address, err := r.broker("")
		if err != nil {
			return sample{}, err
		}
		conns := make([]net.Conn, clients)
		for i := range conns {
			conns[i], err = r.dial(address, fmt.Sprint("idle", i), false, fmt.Sprint("cmd/d", i))
			if err != nil {
				return sample{}, err
			}
		}
		for _, conn := range conns { // all must still be there
			if err := exchange(conn, []byte{pingreq, 0}, []byte{pingresp, 0}); err != nil {
				return sample{}, err
			}
		}
		used, err := p.usage()
		return sample{memory: used.peak / (1 << 20)}, err
	}
}

// broker starts the program as a broker, and waits until it listens.
func (r *run) broker(target string) (*process, string, error) {
	port, err := freePort()
	if err != nil {
		return nil, "", err
	}
	j := job{workload: r.workload, Target: target, Broker: fmt.Sprint("127.0.0.1:", port)}
	p, err := r.program.start(r, j)
	if err != nil {
		return nil, "", err
	}
	return p, j.Broker, r.await("the broker to listen", func() (int, bool, error) {
		conn, err := net.Dial("tcp", j.Broker)
		if err != nil {
			return 0, false, nil
		}
		return 0, true, conn.Close()
	})
}

// dial connects by MQTT 3.1.1, and subscribes at QoS 1 if there is a filter.
func (r *run) dial(address, id string, persistent bool, filter string) (net.Conn, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(r.ctx, func() { _ = conn.Close() })
	flags := byte(2) // clean session
	if persistent {
		flags = 0
	}
	const keepAlive = 240 // seconds
	hello := appendString(append(appendString(nil, "MQTT"), 4, flags, 0, keepAlive), id)
	if err := exchange(conn, appendPacket(nil, connect, hello), []byte{connack, 2, 0, 0}); err != nil || filter == "" {
		return conn, err
	}
	request := append(appendString([]byte{0, 1}, filter), 1)
	return conn, exchange(conn, appendPacket(nil, subscribe, request), []byte{suback, 3, 0, 1, 1})
}

func exchange(conn net.Conn, request, want []byte) error {
	if _, err := conn.Write(request); err != nil {
		return err
	}
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("the broker answered % x, not % x", got, want)
	}
	return nil
}

// listenTo handles what the broker sends on a link. If the link ends early, the
// run finds results missing.
func (r *run) listenTo(l *link) {
	r.helpers.Go(func() {
		_ = l.receive(func(first byte, _ []byte) ([]byte, error) {
			if first != disconnect {
				r.fail(unexpected(first))
			}
			return nil, io.EOF
		})
	})
}
