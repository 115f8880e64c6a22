// Package http is the source that fetches a point's value from an HTTP server.
package http

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/phrase"
	"sluice/internal/plant/source"
	"sluice/internal/service/oauth"
	"sluice/internal/setting"
	"sluice/internal/value"
)

const (
	maxAnswer       = 1 << 20
	maxRedirects    = 5
	requestsPerHost = 8
)

// Address says how a point's value is fetched. Points that are due together and
// differ only in decode and value share one request.
type Address struct {
	setting.Place
	URL     string                      `yaml:"url" required:"true" doc:"The http or https address."`
	Method  string                      `yaml:"method" default:"GET" choice:"GET,POST" doc:"The request's method."`
	Headers setting.Map[setting.Secret] `yaml:"headers" doc:"The request's headers."`
	Body    string                      `yaml:"body" doc:"The request's body."`
	OAuth2  *oauth.Config               `yaml:"oauth2" doc:"Gets a bearer token with OAuth2 client credentials."`
	TLS     *setting.TLS                `yaml:"tls" doc:"Certificates for https."`
	Timeout time.Duration               `yaml:"timeout" default:"10s" min:"10ms" doc:"How long to wait for the whole answer."`

	format.Decoding `yaml:",inline"`

	Value *setting.Node `yaml:"value" doc:"An expression or chain that picks the point's value from the decoded answer, which is the default."`

	url   *url.URL
	value *expression.Program
}

// Check implements source.Address.
func (h *Address) Check(k *setting.Checker, _ source.Servers) source.Binding {
	var err error
	if h.url, err = url.Parse(h.URL); err != nil || h.url.Host == "" || h.url.Scheme != "http" && h.url.Scheme != "https" {
		k.Errorf(h.At("url"), "url is not an HTTP address; write http://HOST/PATH or https://HOST/PATH")
	}
	for _, header := range h.Headers {
		if !httpguts.ValidHeaderFieldName(header.Name) || !httpguts.ValidHeaderFieldValue(header.Value.Reveal()) {
			k.Errorf(header.Pos, "header %q has a character that HTTP does not allow; remove line ends, and spaces in its name", header.Name)
		}
		if h.OAuth2 != nil && strings.EqualFold(header.Name, "Authorization") {
			k.Errorf(header.Pos, "oauth2 sets the Authorization header; keep one of the two")
		}
	}
	h.TLS.Check(k)
	h.OAuth2.Check(k)
	h.CheckStateless(k, "json")
	h.value = expression.Compile(h.Value, expression.Options{Vars: expression.MessageVars, Value: h.Gives()}, k)
	binding := source.Binding{Server: request{h}}
	for _, key := range []string{"url", "method", "headers", "body", "oauth2", "tls", "timeout"} {
		binding.Key += h.Node().Get(key).Fingerprint()
	}
	return binding
}

// request is the source.Server of the points that share one request.
type request struct{ *Address }

// Check has nothing to add to that of the address.
func (request) Check(*setting.Checker) {}

// pool has the connections, and the OAuth2 token, that the points of one host share.
type pool struct{ http.Client }

func (p *pool) Close() error {
	p.CloseIdleConnections()
	return nil
}

func (h request) Open(env *source.Environment) source.Client {
	key := "http " + h.url.Scheme + h.url.Host + " " + h.Node().Get("tls").Fingerprint() + h.Node().Get("oauth2").Fingerprint()
	shared := source.Share(env, key, func() *pool {
		p := &pool{http.Client{CheckRedirect: sameServer, Transport: &http.Transport{
			DialTLSContext: h.dialTLS, IdleConnTimeout: 90 * time.Second,
			MaxConnsPerHost: requestsPerHost, MaxIdleConnsPerHost: requestsPerHost,
		}}}
		if h.OAuth2 != nil {
			p.Transport = oauth.NewTokens(h.OAuth2).Over(p.Transport)
		}
		return p
	})
	return &client{config: h.Address, pool: shared, env: env}
}

// dialTLS reads the certificates each time, so that renewing them needs no reload.
func (h *Address) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	config, err := h.TLS.Client(h.url.Hostname())
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: h.Timeout}, Config: config}).DialContext(ctx, network, address)
}

// sameServer keeps the headers, which may hold a key, from reaching another.
func sameServer(next *http.Request, via []*http.Request) error {
	if first := via[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(via) > maxRedirects {
		return fmt.Errorf("redirected to %s; set url to the final address", public(next.URL))
	}
	return nil
}

// public is an address without the parts that may hold a password or a key.
func public(u *url.URL) string { return u.Scheme + "://" + u.Host }

// client reads the points that share one request.
type client struct {
	config *Address
	pool   *pool
	env    *source.Environment
}

func (s *client) Read(ctx context.Context, addresses []source.Address, samples []source.Sample) error {
	answer, failure := s.fetch(ctx)
	now := time.Now().UnixNano()
	scope := expression.Scope{Message: &message.Message{Payload: answer}, Now: now, Time: now, Points: s.env.Points, Topics: s.env.Topics}
	var decodedAs string
	var undecoded error
	for i, address := range addresses {
		h, err := address.(*Address), failure
		if err == nil && h.DecodingFingerprint() != decodedAs {
			decodedAs, scope.Decoding = h.DecodingFingerprint(), &h.Decoding
			scope.Value, undecoded = h.NewDecoder(false).Decode(answer)
		}
		if err == nil && undecoded != nil {
			err = fmt.Errorf("the answer is not %s; check decode: %w", h.Decode.Name(), undecoded)
		}
		if err == nil {
			samples[i].Value, err = h.pick(&scope)
		}
		if err != nil {
			samples[i].Err = fmt.Errorf("%s: %w", public(s.config.url), err)
		}
	}
	return failure
}

func (h *Address) pick(scope *expression.Scope) (v value.Value, err error) {
	v = scope.Value
	if h.value != nil {
		v, err = h.value.Eval(scope)
	}
	if err == nil && v.IsNull() {
		err = errors.New("the answer has no value for this point; check `value` against what the server sends")
	}
	return v.Clone(), err
}

func (s *client) fetch(ctx context.Context) ([]byte, error) {
	h := s.config
	ctx, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, h.Method, h.URL, strings.NewReader(h.Body))
	if err != nil {
		return nil, s.explain(err)
	}
	for _, header := range h.Headers {
		req.Header.Set(header.Name, header.Value.Reveal())
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	res, err := s.pool.Do(req)
	if err != nil {
		return nil, s.explain(err)
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(res.Body, maxAnswer+1))
	switch {
	case res.StatusCode/100 != 2:
		return nil, fmt.Errorf("the server answers %d %s; check url and headers", res.StatusCode, http.StatusText(res.StatusCode))
	case err != nil:
		return nil, s.explain(err)
	case len(answer) > maxAnswer:
		return nil, errors.New("the answer is larger than 1 MiB; ask the server for less")
	}
	return answer, nil
}

// explain leaves out the URL, which may hold a password, and our own port, which
// would make the same failure look like a new one at every poll.
func (s *client) explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v; check the server, or raise timeout", s.config.Timeout)
	}
	peer := phrase.Peer{Noun: "server", Address: "url", TLS: "tls"}
	return errors.New(cmp.Or(peer.Unreachable(err), phrase.WithoutAddresses(err)))
}

// Close has nothing to do, because the pool owns the connections.
func (*client) Close() {}
