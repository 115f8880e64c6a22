// Package http owns the service that sends calls as HTTP requests.
package http

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/oauth"
)

const (
	// maxDrain is how much of a response nobody wants is read to keep its connection.
	maxDrain = 64 << 10
	// longestDrain is how long that may take.
	longestDrain = time.Second
	// maxHeaders bounds the headers of a response.
	maxHeaders = 256 << 10
)

// Service sends a request for each call, or for each batch.
type Service struct {
	config      *Config
	concurrency int
	reply       service.Reply
	// tokens is nil without oauth2.
	tokens  *oauth.Tokens
	retries retries

	mu        sync.Mutex
	transport *http.Transport
}

// New makes the service, which keeps up to concurrency connections alive.
// reply may be nil, and is not used for batches.
func New(c *Config, concurrency int, reply service.Reply) *Service {
	if c.Batch > 0 {
		reply = nil
	}
	s := &Service{config: c, concurrency: max(concurrency, 1), reply: reply, retries: retries{started: time.Now()}}
	if c.OAuth2 != nil {
		s.tokens = oauth.NewTokens(c.OAuth2)
	}
	return s
}

// Deliver sends one request, for the first call or a batch from the front.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	earlier := s.retries.of(&calls[0])
	if earlier.calls > 0 {
		calls = calls[:min(len(calls), earlier.calls)] // the same batch, and so the same key
	}
	r, n, err := s.config.request(calls)
	if err != nil {
		return message.Report{Err: err}
	}
	code, err := s.exchange(ctx, r, &calls[0], &earlier)
	if err != nil && message.Sort(err).Severity != message.IsRejection {
		s.retries.failed(calls[0].ID, earlier, n, code)
	} else if earlier.calls > 0 {
		s.retries.forget(calls[0].ID)
	}
	if err != nil {
		return message.Report{Err: err}
	}
	return message.Report{Done: n}
}

// exchange sends r and follows its redirects. code is the last status, or 0 if none came.
func (s *Service) exchange(ctx context.Context, r request, call *message.Call, earlier *tries) (code int, err error) {
	transport, err := s.connect()
	if err != nil {
		return 0, err
	}
	var resent atomic.Bool
	for redirects := 0; ; redirects++ {
		var via http.RoundTripper = transport
		if s.tokens != nil && !r.elsewhere {
			via = s.tokens.Over(transport)
		}
		response, err := via.RoundTrip(r.build(ctx, &resent))
		if err != nil {
			if s.config.TLS != nil {
				s.disconnect() // so that renewed certificates are read
			}
			return 0, s.config.unreachable(r, err)
		}
		code = response.StatusCode
		if code/100 == 2 || slices.Contains(s.config.Success, code) {
			return code, s.accept(ctx, r, response, call)
		}
		// The status says it all; the body only adds to the error.
		var body bytes.Buffer
		drain(&body, response)
		_ = response.Body.Close()
		if code == http.StatusMisdirectedRequest {
			s.disconnect() // RFC 9110, 15.5.20: the retry needs another connection
		}
		if resent.Load() {
			earlier.unanswered()
		}
		target, err := response.Location()
		if code/100 != 3 || err != nil {
			return code, s.config.refused(r, response, body.Bytes(), *earlier)
		}
		if r, err = s.config.follow(r, response, target, redirects); err != nil {
			return code, err
		}
	}
}

// accept finishes a request that succeeded.
func (s *Service) accept(ctx context.Context, r request, response *http.Response, call *message.Call) error {
	defer response.Body.Close()
	if s.reply == nil {
		drain(io.Discard, response) // The call has arrived, whatever becomes of the rest of the response.
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, service.MaxResponse+1))
	if err != nil {
		return s.config.unreachable(r, err)
	}
	if len(body) > service.MaxResponse {
		return message.Rejection(fmt.Errorf("%s succeeded, but its response is above %d MiB, the most for a reply; make it send less",
			r, service.MaxResponse>>20))
	}
	return s.reply(service.WithContentType(ctx, response.Header.Get("Content-Type")), call, body)
}

// drain copies the start of a response's body, and does not wait long for it.
func drain(to io.Writer, response *http.Response) {
	if response.Body == http.NoBody {
		return
	}
	impatient := time.AfterFunc(longestDrain, func() { _ = response.Body.Close() })
	defer impatient.Stop()
	_, _ = io.CopyN(to, response.Body, maxDrain)
}

func (s *Service) connect() (*http.Transport, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.transport != nil {
		return s.transport, nil
	}
	// With no server name, the transport takes that of each request.
	secure, err := s.config.TLS.Client("")
	if err != nil {
		return nil, err
	}
	s.transport = &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:        secure,
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost:    s.concurrency,
		IdleConnTimeout:        90 * time.Second,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaders,
	}
	return s.transport, nil
}

func (s *Service) disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.transport != nil {
		s.transport.CloseIdleConnections()
		s.transport = nil
	}
}

// Close ends the kept connections.
func (s *Service) Close() error {
	s.disconnect()
	return nil
}
