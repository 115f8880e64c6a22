package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// listeners accepts the broker's connections.
type listeners struct {
	broker      *Broker
	http        http.Handler
	certificate atomic.Pointer[tls.Config]
	connections admissions
	// updating lets one Update run at a time.
	updating sync.Mutex
	// all is guarded by the broker's lock.
	all []*listener
}

// listener is one bound address.
type listener struct {
	// address is as configured, and bound has the port that it was given.
	address
	bound    address
	loopback bool
	// socket is a net.Listener or a *net.UDPConn.
	socket io.Closer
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
	// slot is its share of limits.connections.
	slot *slot
	// crossOrigin means that a web page from another origin opened it.
	crossOrigin bool
	// secured is the TLS state of a WebSocket.
	secured *tls.ConnectionState
	// identified is set when the transport has already said who the client is.
	identified *identity
}

// commonName is that of the client's verified certificate, if any. A browser
// shows its certificate on behalf of any page, so another origin's has none.
func (l *link) commonName() string {
	state := l.secured
	if conn, ok := l.conn.(*tls.Conn); ok {
		state = new(conn.ConnectionState())
	}
	if state == nil || len(state.VerifiedChains) == 0 || l.crossOrigin {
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

// bind opens the listener's socket, on the port that it had before if it had one.
func (l *listener) bind(ctx context.Context) error {
	socket, local, err := listen(ctx, l.bound)
	if err != nil {
		if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err
		}
		return fmt.Errorf("broker: cannot listen on %s: %w; stop what is using that address, or change broker.listen",
			l.address, err)
	}
	if l.stop == nil {
		at, err := netip.ParseAddrPort(local.String())
		l.loopback, l.bound.port = err == nil && at.Addr().IsLoopback(), fmt.Sprint(at.Port())
	}
	l.socket, l.stop = socket, func() { _ = socket.Close() }
	return nil
}

func listen(ctx context.Context, a address) (io.Closer, net.Addr, error) {
	var config net.ListenConfig
	if a.transport == overUDP {
		conn, err := config.ListenPacket(ctx, "udp", a.hostPort())
		if err != nil {
			return nil, nil, err
		}
		return conn, conn.LocalAddr(), nil
	}
	stream, err := config.Listen(ctx, "tcp", a.hostPort())
	if err != nil {
		return nil, nil, err
	}
	return stream, stream.Addr(), nil
}

// unbind frees the port at once, which stop alone does not for MQTT-SN.
func (l *listener) unbind() {
	l.stop()
	_ = l.socket.Close()
}

func (l *listener) sharesPort(other *listener) bool {
	return l.bound.port == other.bound.port && (l.transport == overUDP) == (other.transport == overUDP)
}

// start serves l until it is stopped. It is called with the lock.
func (ls *listeners) start(l *listener) {
	b := ls.broker
	if packets, ok := l.socket.(*net.UDPConn); ok {
		ls.startGateway(l, packets)
		return
	}
	socket, _ := l.socket.(net.Listener)
	stream := net.Listener(&limitedListener{Listener: socket, broker: b})
	if l.secure {
		stream = tls.NewListener(stream, &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: ls.tlsConfig})
	}
	if l.transport == overTCP {
		b.tasks.Go(func() { ls.acceptAll(l, stream) })
		return
	}
	wait := b.config().Limits.ConnectTime
	server := &http.Server{
		Handler: ls.http, ReadHeaderTimeout: wait, IdleTimeout: time.Minute, MaxHeaderBytes: maxHeader,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ErrorLog: slog.NewLogLogger(b.log.Handler(), slog.LevelDebug),
	}
	if l.transport == overWebSocket {
		server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { ls.upgrade(l, w, r) })
	} else {
		server.ReadTimeout, server.WriteTimeout = time.Minute, time.Minute
	}
	if l.transport == overHTTP && !l.secure {
		stream = http09Listener{stream}
	}
	l.stop = func() {
		_ = socket.Close()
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
func (ls *listeners) tlsConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
	b := ls.broker
	if err := ls.loadTLS(b.config()); err != nil {
		b.warn("the broker keeps its old certificate", "error", err)
	}
	return ls.certificate.Load(), nil
}

func (ls *listeners) loadTLS(c *Config) error {
	config, err := c.TLS.Server()
	if err != nil {
		return err
	}
	pair, err := config.GetCertificate(nil)
	if err != nil {
		return err
	}
	config.Certificates, config.GetCertificate = []tls.Certificate{*pair}, nil
	ls.certificate.Store(config)
	return nil
}

func (ls *listeners) acceptAll(l *listener, stream net.Listener) {
	b := ls.broker
	for {
		conn, err := stream.Accept()
		if err != nil {
			return
		}
		raw := rawConn(conn)
		c := b.newClient(link{
			conn: conn, listener: l, host: hostOf(conn.RemoteAddr().String()), slot: raw.slot,
			abort: func() { _ = raw.Close() },
		})
		b.tasks.Go(c.serve)
	}
}

func hostOf(hostPort string) string { return (&url.URL{Host: hostPort}).Hostname() }

// connKey is the key of a request's net.Conn in its context.
type connKey struct{}

// upgrade serves MQTT over a WebSocket, on any path.
func (ls *listeners) upgrade(l *listener, w http.ResponseWriter, r *http.Request) {
	// Any origin may connect; crossOrigin decides what it may do without a password.
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt", "mqttv3.1"}, InsecureSkipVerify: true})
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	conn, _ := ctx.Value(connKey{}).(net.Conn)
	ls.broker.newClient(link{
		conn: websocket.NetConn(ctx, ws, websocket.MessageBinary), listener: l, host: hostOf(r.RemoteAddr),
		crossOrigin: isCrossOrigin(r, l), secured: r.TLS, slot: rawConn(conn).slot,
		abort: func() {
			cancel()
			_ = ws.CloseNow()
		},
	}).serve()
}

// isCrossOrigin reports whether a page from another origin made the request. A page
// whose own name was pointed at loopback matches the Host, and counts as another origin too.
func isCrossOrigin(r *http.Request, l *listener) bool {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	u, err := url.Parse(origin)
	return err != nil || !strings.EqualFold(u.Host, r.Host) || l.loopback && !isLoopback(u.Hostname())
}
