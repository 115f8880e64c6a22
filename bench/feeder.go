package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/eclipse/paho.golang/packets"
)

// A feeder is the least MQTT server that a consumer can work against. A real
// broker would be the slowest part of every run.
type feeder struct {
	feed    *feed
	inbox   *inbox       // what the program publishes
	filters atomic.Int64 // subscribed so far
	first   int          // the message that a new connection starts at; a multiple of the devices
	fail    func(error)
}

// serve answers one client until it leaves or ctx ends.
func (f *feeder) serve(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	l := newLink(conn, f.feed, f.inbox)
	l.check = onDeviceTopic
	window, sending := f.feed.window, false
	err := l.receive(func(first byte, body []byte) ([]byte, error) {
		switch first {
		case connect:
			if _, rest := cutString(body); rest[0] != 5 {
				return []byte{connack, 2, 0, 0}, nil
			}
			l.v5 = true
			p := packets.Connect{Properties: &packets.Properties{}}
			if err := p.Unpack(bytes.NewBuffer(body)); err != nil {
				return nil, err
			}
			if most := p.Properties.ReceiveMaximum; most != nil {
				window = min(window, int(*most))
			}
			return []byte{connack, 3, 0, 0, 0}, nil
		case subscribe:
			reply, rest := []byte{body[0], body[1]}, body[2:]
			if l.v5 {
				reply, rest = append(reply, 0), skipProperties(rest)
			}
			filter, rest := cutString(rest)
			if len(rest) != 1 || rest[0]&3 < f.feed.qos {
				return nil, fmt.Errorf("the subscription to %s is not one filter at QoS %d", filter, f.feed.qos)
			}
			// A filter names all devices or one.
			device, stride := 0, 1
			if _, err := fmt.Sscanf(string(filter), "plant/d%d/", &device); err == nil {
				stride = f.feed.devices
			}
			if _, err := conn.Write(appendPacket(nil, suback, append(reply, f.feed.qos))); err != nil {
				return nil, err
			}
			if !sending { // eKuiper subscribes twice
				sending = true
				// A write fails only on a dead connection, which receive sees too.
				sender.Go(func() { _ = l.send(ctx, f.first+device, stride, window) })
				f.filters.Add(1)
			}
			return nil, nil
		case disconnect:
			return nil, io.EOF
		}
		return nil, unexpected(first)
	})
	// A client may come and go; the run notices when output is missing.
	var network *net.OpError
	if ctx.Err() == nil && !errors.Is(err, io.EOF) && !errors.As(err, &network) {
		f.fail(fmt.Errorf("feeder: %w", err))
	}
}

func unexpected(first byte) error {
	return fmt.Errorf("unexpected MQTT packet with first byte %#x", first)
}

// onDeviceTopic checks that a message is published on out/<its device>.
func onDeviceTopic(topic, payload []byte) error {
	device, ok := bytes.CutPrefix(topic, []byte("out/"))
	if at := bytes.Index(payload, device); !ok || at < 1 || payload[at-1] != '"' || !bytes.HasPrefix(payload[at+len(device):], []byte(`"`)) {
		return fmt.Errorf("%s was published on %s", payload, topic)
	}
	return nil
}
