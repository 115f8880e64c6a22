package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// acceptPause is the wait after a failed accept, as when no file is left to open.
const acceptPause = 100 * time.Millisecond

// listener is one bound address.
type listener struct {
	// address is as configured, and bound has the port that it was given.
	address
	bound    address
	loopback bool
	// Either stream or packets is set.
	stream  net.Listener
	packets *net.UDPConn
	// stop ends its serving. closed is guarded by the broker's lock.
	stop   func()
	closed bool
}

// link is a client's connection, whatever carries it.
type link struct {
	conn     net.Conn
	listener *listener
	// host is the peer's address, without the port.
	host string
	// abort closes conn at once. It may be called more than once.
	abort func()
	// foreign means that a web page from another origin opened it.
	foreign bool
	// secured is the TLS state of a WebSocket.
	secured *tls.ConnectionState
	// vouched is set when the transport has already said who the client is.
	vouched *identity
}

// commonName is that of the client's verified certificate, if any. A browser
// shows its certificate on behalf of any page, so another origin's has none.
func (l *link) commonName() string {
	state := l.secured
	if conn, ok := l.conn.(*tls.Conn); ok {
		state = new(conn.ConnectionState())
	}
	if state == nil || len(state.VerifiedChains) == 0 || l.foreign {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}

// hangUp tells the peer that nothing more is coming.
func (l *link) hangUp() {
	if conn, ok := l.conn.(interface{ CloseWrite() error }); !ok || conn.CloseWrite() != nil {
		_ = l.conn.Close()
	}
}

func (b *Broker) bind(ctx context.Context, a address) (*listener, error) {
	l := &listener{address: a, bound: a}
	var (
		config net.ListenConfig
		local  net.Addr
		err    error
	)
	if a.transport == overUDP {
		var conn net.PacketConn
		if conn, err = config.ListenPacket(ctx, "udp", a.hostPort()); err == nil {
			l.packets, _ = conn.(*net.UDPConn)
			local, l.stop = conn.LocalAddr(), func() { _ = conn.Close() }
		}
	} else if l.stream, err = config.Listen(ctx, "tcp", a.hostPort()); err == nil {
		local, l.stop = l.stream.Addr(), func() { _ = l.stream.Close() }
	}
	if err != nil {
		if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err
		}
		return nil, fmt.Errorf("broker: cannot listen on %s: %w; stop what is using that address, or change broker.listen", a, err)
	}
	at, err := netip.ParseAddrPort(local.String())
	l.loopback, l.bound.port = err == nil && at.Addr().IsLoopback(), fmt.Sprint(at.Port())
	return l, nil
}

// start serves l until it is stopped. It is called with the lock.
func (b *Broker) start(l *listener) {
	if l.packets != nil {
		b.startGateway(l)
		return
	}
	stream := net.Listener(&limitedListener{Listener: l.stream, broker: b})
	if l.secure {
		stream = tls.NewListener(stream, &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: b.tlsConfig})
	}
	if l.transport == overTCP {
		b.tasks.Go(func() { b.acceptAll(l, stream) })
		return
	}
	wait := b.config().Limits.ConnectTime
	server := &http.Server{
		Handler: b.http, ReadHeaderTimeout: wait, IdleTimeout: time.Minute, MaxHeaderBytes: maxHeader,
		ErrorLog: slog.NewLogLogger(b.log.Handler(), slog.LevelDebug),
	}
	if l.transport == overWebSocket {
		server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { b.upgrade(l, w, r) })
	} else {
		server.ReadTimeout, server.WriteTimeout = time.Minute, time.Minute
	}
	if l.transport == overHTTP && !l.secure {
		stream = bareListener{stream}
	}
	l.stop = func() {
		_ = l.stream.Close()
		b.tasks.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), linger)
			defer cancel()
			_ = server.Shutdown(ctx)
			_ = server.Close()
		})
	}
	b.tasks.Go(func() { _ = server.Serve(stream) })
}

// tlsConfig reads the files again, so that renewed ones need no reload. While
// they are half written or missing, the last good ones go on serving.
func (b *Broker) tlsConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
	if err := b.loadTLS(b.config()); err != nil {
		b.warn("the broker keeps its old certificate", "error", err)
	}
	return b.certificate.Load(), nil
}

func (b *Broker) loadTLS(c *Config) error {
	config, err := c.TLS.Server()
	if err != nil {
		return err
	}
	pair, err := config.GetCertificate(nil)
	if err != nil {
		return err
	}
	config.Certificates, config.GetCertificate = []tls.Certificate{*pair}, nil
	b.certificate.Store(config)
	return nil
}

func (b *Broker) acceptAll(l *listener, stream net.Listener) {
	for {
		conn, err := stream.Accept()
		if err != nil {
			return
		}
		raw := conn
		if secured, ok := conn.(*tls.Conn); ok {
			raw = secured.NetConn()
		}
		b.tasks.Go(b.newClient(link{conn: conn, listener: l, host: hostOf(conn.RemoteAddr().String()), abort: func() { _ = raw.Close() }}).serve)
	}
}

func hostOf(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }

// upgrade serves MQTT over a WebSocket, on any path.
func (b *Broker) upgrade(l *listener, w http.ResponseWriter, r *http.Request) {
	// Any origin may connect; foreign decides what it may do without a password.
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt", "mqttv3.1"}, InsecureSkipVerify: true})
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	b.newClient(link{
		conn: websocket.NetConn(ctx, ws, websocket.MessageBinary), listener: l, host: hostOf(r.RemoteAddr),
		foreign: isForeign(r, l), secured: r.TLS,
		abort: func() {
			cancel()
			_ = ws.CloseNow()
		},
	}).serve()
}

// isForeign reports whether a page from another origin made the request. A page
// whose own name was pointed at loopback matches the Host, and is foreign too.
func isForeign(r *http.Request, l *listener) bool {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	u, err := url.Parse(origin)
	return err != nil || !strings.EqualFold(u.Host, r.Host) || l.loopback && !isLoopback(u.Hostname())
}

// limitedListener keeps to limits.connections, and waits out failed accepts.
type limitedListener struct {
	net.Listener
	broker *Broker
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		switch tcp, _ := conn.(*net.TCPConn); {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil:
			l.broker.warn("the broker cannot accept a connection; check the limit on open files", "error", err)
			time.Sleep(acceptPause)
		case l.broker.admitConnection():
			return &countedConn{TCPConn: tcp, broker: l.broker}, nil
		default:
			_ = conn.Close()
		}
	}
}

// admitConnection counts one more connection, unless that would pass the limit.
func (b *Broker) admitConnection() bool {
	limit := b.config().Limits.Connections
	if b.connections.Add(1) <= int64(limit) {
		return true
	}
	b.connections.Add(-1)
	b.warn("the broker refused a connection; raise broker.limits.connections", "limit", limit)
	return false
}

type countedConn struct {
	*net.TCPConn
	broker *Broker
	once   sync.Once
}

func (c *countedConn) Close() error {
	c.once.Do(func() { c.broker.connections.Add(-1) })
	return c.TCPConn.Close()
}
