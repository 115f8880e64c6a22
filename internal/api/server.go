// Package api owns Sluice's HTTP side: the health checks, the metrics, and the API
// with its guard. Each noun of the API has a file.
package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/console"
	"sluice/internal/engine"
	"sluice/internal/setting"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// lastRequests is how long a stop waits for requests that it has cancelled.
	lastRequests = time.Second
)

// Host is the process whose API a Server serves.
type Host interface {
	Engine() *engine.Engine
	// ConfigOptions says how the running config was read.
	ConfigOptions() config.Options
	// Reload reads the config again and changes to it, if it passes its tests or force is set.
	Reload(ctx context.Context, force bool) (warnings setting.Problems, err error)
}

// Server serves the API and the console's pages.
type Server struct {
	host     Host
	engine   *engine.Engine
	version  string
	logger   *slog.Logger
	listener net.Listener
	address  Address
	token    string
	// readToken reaches only the status and the metrics.
	readToken string
	markers   markers
	links     *passes
	sessions  *passes
	attempts  *attempts
	// saving is held from the check of a draft until it runs or is undone.
	saving    sync.Mutex
	backingUp sync.Mutex
}

// Listen takes the console's port. Follow it with Serve or Close.
func Listen(ctx context.Context, host Host, version string, logger *slog.Logger) (*Server, error) {
	s := &Server{
		host: host, engine: host.Engine(), version: version, logger: logger,
		links: newPasses(), sessions: newPasses(), attempts: newAttempts(),
	}
	cfg := s.engine.Config()
	var err error
	s.token, err = ensureToken(cfg.DataDir, tokenFile)
	if err == nil {
		s.readToken, err = ensureToken(cfg.DataDir, readTokenFile)
	}
	if err != nil {
		return nil, err
	}
	s.markers.key = s.token
	return s, s.listen(ctx, cfg)
}

func (s *Server) listen(ctx context.Context, cfg *config.Config) error {
	c := &cfg.Console
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("the console cannot listen: %w; stop what has that port, or set console.listen to another", err)
	}
	s.listener, s.address = l, addressOf(l.Addr(), c)
	if c.TLS != nil {
		var secure *tls.Config
		secure, err = c.TLS.Server()
		s.listener = tls.NewListener(l, secure)
	}
	if err == nil {
		err = s.address.write(cfg.DataDir)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("console: %w", err), l.Close())
	}
	return nil
}

// URL reaches the console from this machine.
func (s *Server) URL() string { return s.address.URL }

// Serve answers requests until ctx ends or the listener fails, and then closes the server.
func (s *Server) Serve(ctx context.Context) error {
	defer s.Close()
	server := &http.Server{
		Handler:           s.handler(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(s.logger.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = s.listener.Close() })()
	err := server.Serve(s.listener)
	if ctx.Err() != nil {
		err = nil
	} else {
		err = fmt.Errorf("console: %w", err)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastRequests)
	defer cancel()
	_ = server.Shutdown(last) // Close ends the requests that outlast it
	_ = server.Close()
	return err
}

// Close releases the port and removes the address file.
func (s *Server) Close() {
	_ = s.listener.Close()                                               // fails only if it is closed
	_ = os.Remove(filepath.Join(s.engine.Config().DataDir, addressFile)) // a stale one only fails to connect
}

func (s *Server) handler() http.Handler {
	// The API's schemas take a megabyte, so they are built at the first request.
	api := sync.OnceValue(func() *http.ServeMux {
		mux := http.NewServeMux()
		s.routeAPI(mux)
		return mux
	})
	guarded := http.NewServeMux()
	guarded.Handle("GET /metrics", s.metrics())
	guarded.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { api().ServeHTTP(w, r) })

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.alive)
	mux.HandleFunc("GET /readyz", s.ready)
	console.Route(mux)
	mux.Handle("/", s.guard(guarded))
	return withSafeHeaders(mux)
}
