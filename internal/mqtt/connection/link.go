package connection

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/mqtt"
)

const (
	// writeChunk is the step in which a long write shows that it is moving.
	writeChunk = 64 << 10
	// readAfterFailure is how long a link that cannot be written is still read, since
	// the broker may have said why.
	readAfterFailure = 250 * time.Millisecond
)

// link is one network connection of a session, from CONNECT to its end.
type link struct {
	stream  stream
	frames  mqtt.Reader
	address address
	version mqtt.Version
	connack mqtt.Connack
	// keepAlive is ours, or the broker's if it named one.
	keepAlive time.Duration
	began     time.Time
	// flagless means that the broker does not say whether it has kept the session.
	flagless bool
	// keepsWill means that an MQTT 5 DISCONNECT asks for the will to be published.
	keepsWill bool

	// alive ends with the link, and its cause says why.
	alive  context.Context
	cancel context.CancelCauseFunc

	writing sync.Mutex
	// heard and uploading are signs of life, which the watchdog clears.
	heard, uploading atomic.Bool
}

func newLink(s stream, a address, v mqtt.Version, payloadLimit int) *link {
	l := &link{stream: s, address: a, version: v, began: time.Now()}
	l.frames = mqtt.Reader{Source: l, Version: v, PayloadLimit: payloadLimit, Cut: true}
	l.alive, l.cancel = context.WithCancelCause(context.Background())
	return l
}

// end closes the link. The first reason given is the one that counts.
func (l *link) end(why error) {
	l.cancel(why)
	_ = l.stream.cut()
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.stream.Read(p)
	l.heard.Store(true)
	return n, err
}

// write sends whole packets, and reports whether it could. If not, the link ends.
func (l *link) write(packets []byte) bool {
	l.writing.Lock()
	defer l.writing.Unlock()
	for len(packets) > 0 {
		n, err := l.stream.Write(packets[:min(len(packets), writeChunk)])
		if err != nil {
			time.AfterFunc(readAfterFailure, func() { l.end(err) })
			return false
		}
		packets = packets[n:]
		if len(packets) > 0 {
			l.uploading.Store(true)
		}
	}
	return true
}

// disconnect says goodbye, and waits for the broker to hang up: closing a socket
// with unread input resets it, and the broker might lose our last acknowledgements.
// Someone must be reading.
func (l *link) disconnect() {
	var goodbye mqtt.Disconnect
	if l.keepsWill {
		goodbye.Reason = mqtt.DisconnectWithWill
	}
	if l.write(goodbye.Append(nil, l.version)) {
		select {
		case <-l.alive.Done():
		case <-time.After(time.Second):
		}
	}
	l.end(io.EOF)
}

// discardAndDisconnect is disconnect for a link that nobody reads.
func (l *link) discardAndDisconnect() {
	var reading sync.WaitGroup
	reading.Go(func() {
		_, _ = io.Copy(io.Discard, l)
		l.end(io.EOF)
	})
	l.disconnect()
	reading.Wait()
}

// resumed reports whether the broker may have queued messages for the link.
func (l *link) resumed() bool { return l.connack.SessionPresent || l.flagless }

func (l *link) steady() bool { return time.Since(l.began) > steady }

// pingEvery is the time between pings.
func (l *link) pingEvery() time.Duration { return l.keepAlive * 3 / 4 }

// offers reports whether the broker has a feature that MQTT 5 lets it lack.
func (l *link) offers(feature mqtt.Property) bool { return l.connack.Props.UintOr(feature, 1) == 1 }

func (l *link) maxQoS() byte { return byte(l.connack.Props.UintOr(mqtt.MaximumQoS, 2)) }

// reuse empties a buffer, and lets go of one that a large message has stretched.
func reuse(b []byte) []byte {
	if cap(b) > 1<<20 {
		return nil
	}
	return b[:0]
}
