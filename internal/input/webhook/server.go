package webhook

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"sluice/internal/input"
	"sluice/internal/memory"
	"sluice/internal/message"
)

const (
	// maxConnections bounds the open connections. Further ones wait to be accepted.
	maxConnections = 2048
	// maxHeaders also keeps each header within the length of an MQTT property.
	maxHeaders = 32 << 10
	// headerTimeout and requestTimeout bound the reading of a request.
	headerTimeout, requestTimeout = 10 * time.Second, time.Minute
	// stopGrace is how long the requests under way may take at a stop.
	stopGrace = 3 * time.Second
)

// Options is what a Server takes from the engine.
type Options struct {
	// Post returns nil once the message is in the trigger's journal.
	Post   func(ctx context.Context, trigger string, m *message.Message) error
	Memory *memory.Pool
	Logger *slog.Logger
}

// Routes is what a Server does under one config.
type Routes struct {
	hooks map[string]*hook
	tls   *tls.Config
	limit int64
}

// NewRoutes finds the webhooks among the inputs, which go by their triggers' names. It gives
// nil if there is none. limit is limits.message.
func NewRoutes(l *Listener, inputs map[string]input.Kind, limit int64) (r *Routes, err error) {
	r = &Routes{hooks: map[string]*hook{}, limit: limit}
	for trigger, kind := range inputs {
		if c, ok := kind.(*Config); ok {
			r.hooks[c.Path] = &hook{trigger: trigger, config: c}
		}
	}
	if len(r.hooks) == 0 {
		return nil, nil
	}
	if l.TLS != nil {
		r.tls, err = l.TLS.Server()
	}
	return r, err
}

// Server is the listener of all webhooks. It keeps its port across reloads.
type Server struct {
	options    Options
	listener   net.Listener
	address    string
	routes     atomic.Pointer[Routes]
	complaints rate.Sometimes
}

// Listen takes the port. Follow it with Route and Run, or with Close.
func Listen(ctx context.Context, address string, o Options) (*Server, error) {
	s := &Server{options: o, complaints: rate.Sometimes{Interval: time.Minute}}
	if err := s.listen(ctx, address); err != nil {
		return nil, err
	}
	s.address = s.listener.Addr().String()
	return s, nil
}

func (s *Server) listen(ctx context.Context, address string) error {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("webhooks: %w; free that port, or change webhooks.listen", err)
	}
	s.listener = netutil.LimitListener(l, maxConnections)
	return nil
}

// Reopen takes the same port again after Close, so that Run can follow once more.
func (s *Server) Reopen(ctx context.Context) error { return s.listen(ctx, s.address) }

// Addr is the address that the server is bound to.
func (s *Server) Addr() string { return s.address }

// Route changes the routes for the requests to come.
func (s *Server) Route(r *Routes) { s.routes.Store(r) }

// Close frees the port.
func (s *Server) Close() { _ = s.listener.Close() }

// Run serves until ctx ends, and then answers the requests that are under way.
func (s *Server) Run(ctx context.Context) error {
	server := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaders, ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout,
		ErrorLog: slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelDebug),
	}
	s.options.Logger.Info("webhooks are listening", "address", s.Addr())
	serving, failed := context.WithCancel(ctx)
	var stopping sync.WaitGroup
	stopping.Go(func() {
		<-serving.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
	})
	err := server.Serve(securing{s.listener, s})
	failed()
	stopping.Wait()
	return cmp.Or(ctx.Err(), fmt.Errorf("webhooks: %w", err))
}

// securing gives each new connection the TLS of the present routes, if they have any.
type securing struct {
	net.Listener
	server *Server
}

func (l securing) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if secure := l.server.routes.Load().tls; err == nil && secure != nil {
		conn = tls.Server(conn, secure)
	}
	return conn, err
}
