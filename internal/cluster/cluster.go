// Package cluster owns what Sluice keeps in NATS JetStream: replicated logs and
// dead letters as a log.Backend, the leases that say which node does which
// work, and the questions that nodes ask each other. Replication and consensus
// are JetStream's.
//
// A lease only elects. The log fences: every append states the sequence number
// that it follows, so of two nodes that both think they own a log, one fails.
package cluster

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

const (
	// patience bounds one request. One that is lost with a server is tried again.
	patience = 2 * time.Second
	// format is the version of what is kept in JetStream, in each stream's metadata.
	format    = "1"
	formatKey = "sluice.format"
)

// Errors of JetStream for which the client has no names.
const (
	codeNoPeers      = 10005
	codeNoLeader     = 10008
	codeNotClustered = 10074
)

// errUnderWay means that the leader has refused a write for the sake of another
// that it has proposed and not yet committed. Asking again tells the outcome.
var errUnderWay = errors.New("an earlier write is still being replicated; most NATS servers must be running")

var errLost = errors.New("NATS has lost this cluster's streams; bring back its store_dir if you can, and restart every node")

// Cluster is this node's connection to NATS. It is a log.Backend.
type Cluster struct {
	config *Config
	node   string
	logger *slog.Logger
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
	preparing sync.Mutex
	common    *common
	notebook  notebook

	mu      sync.Mutex
	refusal error
	trims   map[*Log]struct{}
	tallies map[string]log.Tally
}

// common is what the whole cluster shares in JetStream.
type common struct {
	leases                 jetstream.KeyValue
	notes, letters, chunks jetstream.Stream
	// counted is a second handle on letters, for Info, which changes its handle.
	counted  jetstream.Stream
	counting sync.Mutex
}

// Connect does not wait for NATS: until that answers, every use of the cluster
// gives an error that says so. fenced is told of each log that has met another
// writer, and so must be opened anew.
func Connect(cfg *Config, node string, logger *slog.Logger, fenced func(name string)) (*Cluster, error) {
	c := &Cluster{config: cfg, node: node, logger: logger, fenced: fenced, trims: map[*Log]struct{}{}, plain: regexp.MustCompile(`[^A-Za-z0-9_/]`)}
	c.notebook.notes = map[string][]byte{}
	refused := func(_ *nats.Conn, err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.refusal = err
	}
	options := []nats.Option{
		nats.Name("sluice " + node), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond), nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// What is sent while disconnected must fail, and not arrive much later.
		nats.ReconnectBufSize(-1),
		nats.ReconnectErrHandler(refused), nats.DisconnectErrHandler(refused), nats.ReconnectHandler(func(conn *nats.Conn) { refused(conn, nil) }),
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
	if c.conn, err = nats.Connect(strings.Join(cfg.NATS, ","), options...); err != nil {
		return nil, fmt.Errorf("cluster: %s; check its settings", setting.Redact(err.Error()))
	}
	if c.js, err = jetstream.New(c.conn, jetstream.WithDefaultTimeout(patience), jetstream.WithPublishAsyncTimeout(patience)); err != nil {
		c.conn.Close()
		return nil, fmt.Errorf("cluster: %w", err)
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.background.Go(c.tidyLoop)
	return c, nil
}

// HangUp fails every request at once, and all later ones.
func (c *Cluster) HangUp() { c.conn.Close() }

// Close ends the connection.
func (c *Cluster) Close() {
	c.stop()
	c.conn.Close()
	c.background.Wait()
}

// token spells a name so that it can stand in a subject, a key or a stream's
// name. A prefix of the name gives a prefix of the token.
func (c *Cluster) token(name string) string {
	return strings.ReplaceAll(c.plain.ReplaceAllStringFunc(name, func(s string) string { return fmt.Sprintf("=%X=", s) }), "/", "-")
}

func (c *Cluster) subject(parts ...string) string {
	return "sluice." + c.config.Name + "." + strings.Join(parts, ".")
}

func (c *Cluster) streamName(token string) string { return "sluice-" + c.config.Name + "-" + token }

// stream opens a stream, or makes it from want and what all streams have alike.
// None allows direct reads, so only its leader answers them.
func (c *Cluster) stream(ctx context.Context, token, subject string, want jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := c.js.Stream(ctx, c.streamName(token))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		want.Name, want.Subjects, want.Metadata = c.streamName(token), []string{subject}, map[string]string{formatKey: format}
		// At a limit of the server or account, an append must fail and not push out older records.
		want.Replicas, want.Storage, want.Discard = c.config.Replicas, jetstream.FileStorage, jetstream.DiscardNew
		stream, err = c.js.CreateStream(ctx, want)
	}
	if err != nil {
		return nil, err
	}
	if found := stream.CachedInfo().Config.Metadata[formatKey]; found != format {
		return nil, fmt.Errorf("the stream %s has format %q, and this Sluice knows %s; run the newer Sluice that wrote it", c.streamName(token), found, format)
	}
	return stream, nil
}

func (c *Cluster) bucket(ctx context.Context, token string) (jetstream.KeyValue, error) {
	bucket, err := c.js.KeyValue(ctx, c.streamName(token))
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return c.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: c.streamName(token), Replicas: c.config.Replicas})
	}
	return bucket, err
}

// prepare gives the common parts, and makes them the first time.
func (c *Cluster) prepare(ctx context.Context) (*common, error) {
	c.preparing.Lock()
	defer c.preparing.Unlock()
	if c.common != nil {
		return c.common, nil
	}
	var made common
	var err error
	if made.chunks, err = c.stream(ctx, "chunks", c.subject("chunks", "*"), jetstream.StreamConfig{}); err == nil {
		made.letters, err = c.stream(ctx, "dead", c.subject("dead", ">"), jetstream.StreamConfig{Duplicates: letterMemory})
	}
	if err == nil {
		made.counted, err = c.js.Stream(ctx, c.streamName("dead"))
	}
	if err == nil {
		made.notes, err = c.stream(ctx, "notes", c.subject("notes", ">"), jetstream.StreamConfig{MaxMsgsPerSubject: 1})
	}
	if err == nil {
		made.leases, err = c.bucket(ctx, "leases")
	}
	if err == nil {
		_, err = c.count(ctx, &made)
	}
	if err != nil {
		return nil, c.explain(err)
	}
	c.common = &made
	return c.common, nil
}

// overtaken reports whether a write was refused because it did not follow the
// message that it named.
func overtaken(err error) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (e.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || e.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// explain puts a failure of NATS into words, with the remedy.
func (c *Cluster) explain(err error) error {
	if err == nil || errors.Is(err, log.ErrFenced) || errors.Is(err, context.Canceled) {
		return err
	}
	c.mu.Lock()
	refusal := c.refusal
	c.mu.Unlock()
	apiError, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case !c.conn.IsConnected():
		err = cmp.Or(refusal, c.conn.LastError(), err)
		return fmt.Errorf("NATS cannot be reached (%s); check the servers of cluster.nats, and the credentials", setting.Redact(err.Error()))
	case !answered && errors.Is(refusal, nats.ErrPermissionViolation):
		return fmt.Errorf("NATS refuses this user (%w); allow it sluice.>, _INBOX.>, $JS.API.> and $KV.>", refusal)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return errLost
	case answered && (apiError.ErrorCode == codeNotClustered || apiError.ErrorCode == codeNoPeers):
		return fmt.Errorf("JetStream cannot keep %d copies (%s); start more NATS servers, or lower cluster.replicas", c.config.Replicas, apiError.Description)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrNoStreamResponse),
		answered && apiError.ErrorCode == codeNoLeader:
		return fmt.Errorf("JetStream does not answer (%w); it must be on, with most of its servers running", err)
	}
	return fmt.Errorf("JetStream: %w", err)
}
