package http

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sluice/internal/message"
	"sluice/internal/phrase"
	"sluice/internal/service/oauth"
	"sluice/internal/setting"
)

const maxRedirects = 5

// unreachable explains a request that got no response, which is an outage.
func (c *Config) unreachable(r request, err error) error {
	if _, is := errors.AsType[*oauth.Error](err); is {
		return err
	}
	if said := (phrase.Peer{Noun: "server", Address: "url", TLS: "tls"}).Unreachable(err); said != "" {
		return fmt.Errorf("%s: %s", r, said)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s: no response in time (%w); check the server, or raise timeout", r, context.DeadlineExceeded)
	}
	said := c.secrets.Excerpt([]byte(phrase.WithoutAddresses(err)))
	return &message.Failure{Err: fmt.Errorf("%s: %s; check that the server is running, and see its log", r, said), Symptom: "hang-up"}
}

// refused sorts a response that is no success.
func (c *Config) refused(r request, response *http.Response, body []byte, earlier tries) error {
	f := &message.Failure{RetryAfter: retryAfter(response.Header, time.Now())}
	var remedy string
	f.Severity, remedy = sortStatus(response.StatusCode, response.Header.Get("Retry-After") != "", earlier)
	if f.RetryAfter == 0 && !asksToWait(response.StatusCode) {
		f.Symptom = status(response.StatusCode)
	}
	said := c.secretsOf(response).Excerpt(body)
	if said != "" {
		said = ": " + said
	}
	f.Err = fmt.Errorf("%s: %s%s; %s", r, status(response.StatusCode), said, remedy)
	return f
}

// secretsOf adds the credentials that were sent for response, which the config may not hold.
func (c *Config) secretsOf(response *http.Response) setting.Secrets {
	_, sent, _ := strings.Cut(response.Request.Header.Get("Authorization"), " ")
	_, password, _ := response.Request.BasicAuth()
	return slices.Concat(c.secrets, setting.Secrets{sent, password})
}

func status(code int) string {
	return strings.TrimSpace("HTTP " + strconv.Itoa(code) + " " + http.StatusText(code))
}

// retryAfter reads seconds or a date (RFC 9110, 10.2.3). A date counts from the
// server's own clock, if it gives that.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return max(until.Sub(now), 0)
}

// follow gives the request to send after a redirect, or the failure that it is.
func (c *Config) follow(r request, response *http.Response, target *url.URL, redirects int) (request, error) {
	code := response.StatusCode
	shown := url.URL{Scheme: target.Scheme, Host: target.Host, Path: target.Path, RawPath: target.RawPath}
	said := fmt.Sprintf("%s: %s, a redirect to %s", r, status(code), c.secretsOf(response).Excerpt([]byte(shown.String())))
	switch {
	case r.method != http.MethodGet && code != http.StatusTemporaryRedirect && code != http.StatusPermanentRedirect:
		// A server that has processed the call answers so (RFC 9110, 15.4.4), and so
		// does a sign-in page that has not. Sending it again could only do harm.
		return r, message.Rejection(fmt.Errorf("%s; %s, or else check url and the credentials", said, ifSuccess(code)))
	case target.Scheme != "https" && target.Scheme != r.url.Scheme:
		return r, message.Fault(fmt.Errorf("%s, which is not as secure; if that is the right address, put it in url", said))
	case redirects == maxRedirects:
		return r, message.Fault(fmt.Errorf("%s, after too many others; put the final address in url", said))
	}
	if target.Scheme != r.url.Scheme || !strings.EqualFold(target.Host, r.url.Host) {
		// Any configured header may be a key that is meant for one server alone.
		kept := http.Header{}
		for _, name := range []string{"Content-Type", "Content-Encoding", "Idempotency-Key", "User-Agent"} {
			kept[name] = r.header[name]
		}
		r.header, r.elsewhere = kept, true
	}
	r.url = target
	return r, nil
}
