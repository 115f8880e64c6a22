//go:build linux

package campaign_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
)

// These are the first bytes of packets, less the DUP and RETAIN flags of a PUBLISH.
const publishQoS2, pubrec, pubrel = 0x34, 0x50, 0x62

// umpire stands before Mosquitto, and keeps from Sluice just what MQTT-4.3.3-6
// forbids: a PUBLISH that is sent again after its PUBREL. A receiver must take
// that for a new message, so such doubles would hide any of Sluice's own.
// docs/reliability.md says when Mosquitto sends them.
type umpire struct {
	address string
	fouls   atomic.Int64

	mu   sync.Mutex
	sent map[flight]progress
}

type flight struct {
	client string
	id     [2]byte
}

type progress struct {
	payload  string
	released bool
}

func startUmpire(t *testing.T, broker string) *umpire {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	u := &umpire{address: listener.Addr().String(), sent: map[flight]progress{}}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go func() {
				defer near.Close()
				if far, err := new(net.Dialer).DialContext(t.Context(), "tcp", broker); err == nil {
					u.relay(near, far)
				}
			}()
		}
	}()
	return u
}

// relay writes whole packets, so that its own answers land between them.
func (u *umpire) relay(near, far net.Conn) {
	defer far.Close()
	up, down := bufio.NewReader(near), bufio.NewReader(far)
	connect, _ := nextPacket(up)
	client := string(regexp.MustCompile(`sluice\w+`).Find(connect))
	go func() {
		defer far.Close()
		for packet := connect; packet != nil; packet, _ = nextPacket(up) {
			_, _ = far.Write(packet) // The other direction meets the same end.
		}
	}()
	for packet, body := nextPacket(down); packet != nil; packet, body = nextPacket(down) {
		if id, foul := u.judge(client, packet[0], body); foul {
			u.fouls.Add(1)
			_, _ = far.Write([]byte{pubrec, 2, id[0], id[1]})
		} else {
			_, _ = near.Write(packet)
		}
	}
}

func (u *umpire) judge(client string, kind byte, body []byte) (id [2]byte, foul bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case kind&^0b1001 == publishQoS2:
		id = [2]byte(body[2+binary.BigEndian.Uint16(body):])
		// No two messages are alike. What lies between id and payload may vary.
		payload := string(body[bytes.LastIndexByte(body, '{'):])
		if u.sent[flight{client, id}] == (progress{payload, true}) {
			return id, true
		}
		u.sent[flight{client, id}] = progress{payload, false}
	case kind == pubrel:
		f := flight{client, [2]byte(body)}
		u.sent[f] = progress{u.sent[f].payload, true}
	}
	return id, false
}

// nextPacket gives nil at the end of the stream.
func nextPacket(r *bufio.Reader) (packet, body []byte) {
	kind, err := r.ReadByte()
	if err != nil {
		return nil, nil
	}
	length, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, nil
	}
	body = make([]byte, length)
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, nil
	}
	return append(binary.AppendUvarint([]byte{kind}, length), body...), body
}
