package oauth

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"

	"sluice/internal/phrase"
	"sluice/internal/setting"
)

// longestMargin is the most time by which a token is renewed ahead of its expiry.
const longestMargin = time.Minute

// forbiddenAge is the age from which a token is renewed after a 403. Some gateways answer so to an expired
// token, and a right that was granted meanwhile is only in a new one. A younger token would be refused again.
const forbiddenAge = 5 * time.Minute

// Error is a failure to get a token. Its text has the remedy, and no secret.
type Error struct{ text string }

func (e *Error) Error() string { return e.text }

// Tokens keeps the access token that concurrent requests share.
type Tokens struct {
	config *Config

	// lock guards the fields below. It is held during a fetch, and a waiting request can time out.
	lock *semaphore.Weighted
	// client remembers whether the server wants the secret in a header or in the form.
	client clientcredentials.Config
	token  string
	// renewAt and expiresAt are zero if the server stated no lifetime.
	renewAt, expiresAt time.Time
	fetchedAt          time.Time
}

// NewTokens fetches nothing until the first request.
func NewTokens(c *Config) *Tokens {
	t := &Tokens{config: c, lock: semaphore.NewWeighted(1)}
	t.client.TokenURL, t.client.ClientID, t.client.Scopes = c.url.String(), c.ClientID, c.Scopes
	t.client.EndpointParams = url.Values{}
	for _, p := range c.Params {
		t.client.EndpointParams.Set(p.Name, p.Value)
	}
	return t
}

// Over gives a transport that adds the token to every request, whatever its host.
// After a 401, or a 403 to an old token, it sends the request once more with a new token.
func (t *Tokens) Over(next http.RoundTripper) http.RoundTripper { return transport{t, next} }

type transport struct {
	tokens *Tokens
	next   http.RoundTripper
}

// CloseIdleConnections is what an http.Client calls by that name.
func (t transport) CloseIdleConnections() { (&http.Client{Transport: t.next}).CloseIdleConnections() }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	for refused := ""; ; {
		token, age, err := t.tokens.get(r, t.next, refused)
		if err != nil {
			return nil, err
		}
		signed := r.Clone(r.Context())
		signed.Header.Set("Authorization", "Bearer "+token)
		if refused != "" && r.GetBody != nil {
			if signed.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err := t.next.RoundTrip(signed)
		if err != nil || refused != "" || !wantsNewToken(response.StatusCode, age) {
			return response, err
		}
		_ = response.Body.Close()
		refused = token
	}
}

func wantsNewToken(status int, age time.Duration) bool {
	return status == http.StatusUnauthorized && age > 0 || status == http.StatusForbidden && age >= forbiddenAge
}

// get gives a token for r in place of refused, and its age, which is 0 only if this call fetched it.
func (t *Tokens) get(r *http.Request, next http.RoundTripper, refused string) (token string, age time.Duration, err error) {
	if err := t.lock.Acquire(r.Context(), 1); err != nil {
		return "", 0, t.config.explain(err, "")
	}
	defer t.lock.Release(1)
	if t.token == refused {
		t.token = ""
	}
	if t.token != "" && (t.renewAt.IsZero() || time.Now().Before(t.renewAt)) {
		return t.token, max(time.Since(t.fetchedAt), 1), nil
	}
	if t.config.TLS != nil || !strings.EqualFold(t.config.url.Hostname(), r.URL.Hostname()) {
		secure, err := t.config.TLS.Client("")
		if err != nil {
			return "", 0, &Error{"oauth2: " + err.Error()}
		}
		next = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true}
	}
	err = t.fetch(r.Context(), next)
	if err != nil && t.token != "" && time.Now().Before(t.expiresAt) {
		// The old token is still good. The next try comes halfway to its expiry.
		t.renewAt = time.Now().Add(time.Until(t.expiresAt) / 2)
		return t.token, max(time.Since(t.fetchedAt), 1), nil
	}
	return t.token, 0, err
}

func (t *Tokens) fetch(ctx context.Context, via http.RoundTripper) (err error) {
	if t.client.ClientSecret, err = t.config.ClientSecret.Read(); err != nil {
		return &Error{"oauth2: " + err.Error()}
	}
	// A redirect could carry the secret to another server.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	asked := time.Now()
	token, err := t.client.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: via, CheckRedirect: stay}))
	if err == nil && !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		err = errors.New("the token holds a control character")
	}
	if err != nil {
		return t.config.explain(err, t.client.ClientSecret)
	}
	t.token, t.fetchedAt, t.expiresAt, t.renewAt = token.AccessToken, asked, token.Expiry, time.Time{}
	if !token.Expiry.IsZero() {
		t.renewAt = token.Expiry.Add(-min(token.Expiry.Sub(asked)/4, longestMargin))
	}
	return nil
}

// explain words a failed fetch. It quotes only the error fields of an answer, since the rest may hold a token.
func (c *Config) explain(err error, secret string) error {
	peer := phrase.Peer{Noun: "server", Address: "token_url", TLS: "oauth2.tls"}
	said, remedy := phrase.WithoutAddresses(err), "check token_url, and that its server is running"
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		said = fmt.Sprint("HTTP ", refusal.Response.Status, " ", refusal.ErrorCode, " ", refusal.ErrorDescription)
		switch code := refusal.Response.StatusCode; {
		case refusal.ErrorCode == "invalid_scope":
			remedy = "check scopes"
		case refusal.ErrorCode != "" && code < 500, code == http.StatusUnauthorized, code == http.StatusForbidden:
			remedy = "check client_id, client_secret and scopes, and that this client may use the client credentials grant"
		}
	} else if text := peer.Unreachable(err); text != "" {
		said, remedy, _ = strings.Cut(text, "; ")
	} else if errors.Is(err, context.DeadlineExceeded) {
		said = "no answer in time"
	}
	escaped := url.QueryEscape(secret)
	basic := base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ClientID) + ":" + escaped))
	said = setting.Secrets{secret, escaped, basic}.Excerpt([]byte(said))
	return &Error{fmt.Sprintf("no OAuth2 token from %s://%s: %s; %s", c.url.Scheme, c.url.Host, said, remedy)}
}
