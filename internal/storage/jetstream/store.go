// Package jetstream is the log.Backend of a cluster. It keeps logs, dead letters and
// metadata in NATS JetStream, which does the replication and consensus. It also
// gives package placement the table of leases and the messages between nodes.
//
// Every append states the sequence number that it follows. So if two nodes both
// believe that they own a log, one of them fails with log.ErrFenced.
package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/setting"
	"sluice/internal/storage/log"
)

// requestTimeout bounds one request. The caller retries one that was lost with a server.
const requestTimeout = 2 * time.Second

// Errors of JetStream for which the client has no names.
const (
	codeNoPeers        = 10005
	codeNoStorage      = 10047
	codeAccountFull    = 10002
	codeStoreFailed    = 10077
	codeStreamTooLarge = 10122
	codeNoLeader       = 10008
	codeNotClustered   = 10074
)

// errReplicating means that the leader has refused a write for the sake of another
// that it has proposed and not yet committed. Asking again tells the outcome.
var errReplicating = errors.New("an earlier write is still being replicated; most NATS servers must be running")

// ErrLost means that the streams which this node was using no longer exist.
var ErrLost = errors.New("NATS has lost this cluster's streams; bring back its store_dir if you can, and restart every node")

// Store is this node's connection to NATS. It is a log.Backend.
type Store struct {
	config *Config
	fenced func(name string)
	conn   *nats.Conn
	js     jetstream.JetStream
	packer log.Packer
	cache  log.Cache
	plain  *regexp.Regexp

	// stop ends the goroutines in background.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	// preparing guards common until it is set.
	preparing     sync.Mutex
	common        *common
	metadataCache metadataCache

	mu      sync.Mutex
	refusal error
	trims   map[*Log]struct{}
	tallies map[string]log.Tally
}

// common is the streams that all logs share.
type common struct {
	leases                    jetstream.KeyValue
	metadata, letters, chunks jetstream.Stream
	// counted is a second handle on letters, for Info, which changes its handle.
	counted  jetstream.Stream
	counting sync.Mutex
}

// Connect does not wait for NATS: until that answers, every use of the cluster
// gives an error that says so. fenced is told of each log that has met another
// writer, and so must be opened anew.
func Connect(cfg *Config, node string, logger *slog.Logger, fenced func(name string)) (*Store, error) {
	s := &Store{config: cfg, fenced: fenced, trims: map[*Log]struct{}{}, plain: regexp.MustCompile(`[^A-Za-z0-9_/]`)}
	s.metadataCache.values = map[string][]byte{}
	refused := func(_ *nats.Conn, err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.refusal = err
	}
	options := []nats.Option{
		nats.Name("sluice " + node), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond), nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// What is sent while disconnected must fail, and not arrive much later.
		nats.ReconnectBufSize(-1),
		nats.ReconnectErrHandler(refused), nats.DisconnectErrHandler(refused),
		nats.ReconnectHandler(func(conn *nats.Conn) { refused(conn, nil) }),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { refused(conn, err) }),
	}
	// NATS asks for these at each connect, and refuses the empty secret that stands for an unreadable file.
	read := func(credential setting.Credential) string {
		secret, err := credential.Read()
		if err != nil {
			logger.Error("cannot sign in to NATS", "error", err)
		}
		return secret
	}
	if cfg.Username != "" || cfg.Password.Given() {
		options = append(options, nats.UserInfoHandler(func() (string, string) { return cfg.Username, read(cfg.Password) }))
	}
	if cfg.Token.Given() {
		options = append(options, nats.TokenHandler(func() string { return read(cfg.Token) }))
	}
	if cfg.Credentials != "" {
		options = append(options, nats.UserCredentials(cfg.Credentials))
	}
	if cfg.TLS != nil {
		secure, err := cfg.TLS.Client("")
		if err != nil {
			return nil, fmt.Errorf("cluster: %w", err)
		}
		options = append(options, nats.Secure(secure))
	}
	var err error
	if s.conn, err = nats.Connect(strings.Join(cfg.NATS, ","), options...); err != nil {
		return nil, fmt.Errorf("cluster: %s; check its settings", setting.Redact(err.Error()))
	}
	if s.js, err = jetstream.New(s.conn, jetstream.WithDefaultTimeout(requestTimeout),
		jetstream.WithPublishAsyncTimeout(requestTimeout)); err != nil {
		s.conn.Close()
		return nil, fmt.Errorf("cluster: %w", err)
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.background.Go(s.purgeLoop)
	return s, nil
}

// HangUp makes every request fail at once, so that a stop need not wait for NATS.
func (s *Store) HangUp() { s.conn.Close() }

// Close ends the connection.
func (s *Store) Close() {
	s.stop()
	s.conn.Close()
	s.background.Wait()
}

// token escapes a name so that it can stand in a subject, a key or a stream's
// name. A prefix of the name gives a prefix of the token.
func (s *Store) token(name string) string {
	return strings.ReplaceAll(s.plain.ReplaceAllStringFunc(name, func(r string) string { return fmt.Sprintf("=%X=", r) }), "/", "-")
}

func (s *Store) subject(parts ...string) string {
	return "sluice." + s.config.Name + "." + strings.Join(parts, ".")
}

func (s *Store) streamName(token string) string { return "sluice-" + s.config.Name + "-" + token }

// prepare gives the common streams, and opens or creates them the first time.
func (s *Store) prepare(ctx context.Context) (*common, error) {
	s.preparing.Lock()
	defer s.preparing.Unlock()
	if s.common != nil {
		return s.common, nil
	}
	var made common
	var err error
	if made.chunks, err = s.stream(ctx, "chunks", s.subject("chunks", "*"), jetstream.StreamConfig{}); err == nil {
		made.letters, err = s.stream(ctx, "dead", s.subject("dead", ">"), jetstream.StreamConfig{Duplicates: duplicateWindow})
	}
	if err == nil {
		made.counted, err = s.js.Stream(ctx, s.streamName("dead"))
	}
	if err == nil {
		made.metadata, err = s.stream(ctx, "notes", s.subject("notes", ">"), jetstream.StreamConfig{MaxMsgsPerSubject: 1})
	}
	if err == nil {
		made.leases, err = s.leaseBucket(ctx)
	}
	if err == nil {
		_, err = s.count(ctx, &made)
	}
	if err != nil {
		return nil, s.Explain(err)
	}
	s.common = &made
	return s.common, nil
}

// conflicted reports whether a write was refused because it did not follow the
// message that it named.
func conflicted(err error) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (e.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence ||
		e.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// Explain puts a failure of NATS into words, with the remedy.
func (s *Store) Explain(err error) error {
	if err == nil || errors.Is(err, log.ErrFenced) || errors.Is(err, ErrLost) || errors.Is(err, context.Canceled) {
		return err
	}
	s.mu.Lock()
	refusal := s.refusal
	s.mu.Unlock()
	apiError, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case !s.conn.IsConnected():
		err = cmp.Or(refusal, s.conn.LastError(), err)
		return fmt.Errorf("NATS cannot be reached (%s); check the servers of cluster.nats, and the credentials", setting.Redact(err.Error()))
	case !answered && errors.Is(refusal, nats.ErrPermissionViolation):
		return fmt.Errorf("NATS refuses this user (%w); allow it sluice.>, _INBOX.>, $JS.API.> and $KV.>", refusal)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return ErrLost
	case answered && (apiError.ErrorCode == codeNotClustered || apiError.ErrorCode == codeNoPeers):
		return fmt.Errorf("JetStream cannot keep %d copies (%s); start more NATS servers, or lower cluster.replicas",
			s.config.Replicas, apiError.Description)
	case answered && (apiError.ErrorCode == codeNoStorage || apiError.ErrorCode == codeAccountFull ||
		apiError.ErrorCode == codeStreamTooLarge):
		return fmt.Errorf("JetStream has too little storage (%s); give its account more, or lower cluster.stream_size",
			apiError.Description)
	case answered && apiError.ErrorCode == codeStoreFailed && strings.Contains(apiError.Description, "maximum bytes"):
		return errors.New("a JetStream stream is full; let the backlog drain, purge dead letters, or raise cluster.stream_size")
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrNoStreamResponse),
		answered && apiError.ErrorCode == codeNoLeader:
		return fmt.Errorf("JetStream does not answer (%w); it must be on, with most of its servers running", err)
	}
	return fmt.Errorf("JetStream: %w", err)
}
