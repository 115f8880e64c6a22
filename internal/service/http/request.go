package http

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/service"
)

// maxBatchBody is the size at which a batch takes no more calls.
const maxBatchBody = 4 << 20

// request is what is sent, in a form that can be sent again after a redirect.
type request struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// elsewhere is set after a redirect to another server, which gets no credentials.
	elsewhere bool
}

// String names the request in errors. It leaves out the path and the query,
// which often hold a key.
func (r request) String() string { return r.method + " " + r.url.Scheme + "://" + r.url.Host }

// build makes the request to send. The transport sets resent if it sends the body again by itself.
func (r request) build(ctx context.Context, resent *atomic.Bool) *http.Request {
	built := http.Request{Method: r.method, URL: r.url, Header: r.header, Host: r.header.Get("Host")}
	if body := r.body; len(body) > 0 {
		// GetBody lets the transport try again when a kept connection proves dead.
		built.GetBody = func() (io.ReadCloser, error) {
			resent.Store(true)
			return io.NopCloser(bytes.NewReader(body)), nil
		}
		built.Body, built.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	return built.WithContext(ctx)
}

// request makes the request for calls from the front, and says how many it holds.
func (c *Config) request(calls []message.Call) (request, int, error) {
	call := &calls[0]
	r := request{method: c.Method, url: c.sample, header: make(http.Header, len(c.fixed)+len(c.names)+2)}
	filled, err := c.fill(nil, call)
	if err != nil {
		return r, 0, err
	}
	n, key, contentType := 1, call.ID.Append(make([]byte, 0, 64)), "application/json"
	if c.Batch > 0 {
		if r.body, n, err = c.gather(calls, filled); err != nil {
			return r, 0, err
		}
		// A batch that was halved holds other calls, and must have another key.
		key = fmt.Appendf(key, "-%d-%d", calls[n-1].ID.N, n)
	} else if c.Method != http.MethodGet {
		if r.body, err = c.Payload(call); err != nil {
			return r, 0, err
		}
		contentType = typeOf(call)
	}
	values := []string{string(key), contentType}
	r.header["Idempotency-Key"] = values[:1]
	if c.Method != http.MethodGet {
		r.header["Content-Type"] = values[1:]
	}
	maps.Copy(r.header, c.fixed)
	if c.Password.File != "" || c.Token.File != "" {
		r.header["Authorization"], err = c.authorization()
		if err != nil {
			return r, 0, err
		}
	}

	address, rest, _ := strings.Cut(string(filled), "\n")
	for _, name := range c.names {
		var text string
		text, rest, _ = strings.Cut(rest, "\n")
		r.header[name] = []string{text}
	}
	if address != "" {
		if r.url, err = parseURL(address); err != nil {
			return r, 0, message.Rejection(errors.New("the filled-in url is not valid; escape what goes through raw()"))
		}
		r.url.User = nil
	}
	return r, n, nil
}

// fill adds what varies of a request's head to dst: a line for the URL, which
// is empty if that is fixed, and one for each header in c.names.
func (c *Config) fill(dst []byte, call *message.Call) ([]byte, error) {
	var err error
	if c.templated {
		if dst, err = c.url.Fill(dst, call); err != nil {
			return dst, err
		}
	}
	for _, t := range c.values {
		if dst, err = t.Value.Fill(append(dst, '\n'), call); err != nil {
			return dst, err
		}
	}
	// Only raw() lets these through, and HTTP has no way to send them.
	lines := 0
	for _, b := range dst {
		if b == '\n' {
			lines++
		} else if b < ' ' && b != '\t' || b == 0x7f {
			return dst, errControl
		}
	}
	if lines != len(c.values) {
		return dst, errControl
	}
	return dst, nil
}

var errControl = message.Rejection(errors.New("a filled-in url or header holds a control character; remove it in the expression"))

// gather makes an array of the calls from the front that share the first's URL and headers.
func (c *Config) gather(calls []message.Call, first []byte) (body []byte, n int, err error) {
	if c.Encoding() != nil {
		return c.gatherEncoded(calls, first)
	}
	calls = calls[:min(len(calls), c.Batch)]
	body = append(make([]byte, 0, min(len(calls)*(len(calls[0].Value.Data)+8), maxBatchBody)), '[')
	var filled []byte
	for ; n < len(calls) && len(body) < maxBatchBody; n++ {
		if filled, err = c.fill(filled[:0], &calls[n]); err != nil || !bytes.Equal(filled, first) {
			break
		}
		longer, err := service.AppendJSON(body, calls[n].Value)
		if err != nil && n == 0 {
			return nil, 0, err
		} else if err != nil {
			break
		}
		body = append(longer, ',')
	}
	body[len(body)-1] = ']'
	return body, n, nil
}

// typeOf is the Content-Type of a call's body. An unchanged payload need not be
// in the form of its decoded value.
func typeOf(call *message.Call) string {
	if stated := mqtt.Properties(call.Message.Props).Text(mqtt.ContentType); call.Unchanged && stated != "" &&
		httpguts.ValidHeaderFieldValue(stated) {
		return stated
	}
	switch form := call.Value.Form; {
	case !call.Unchanged && form == message.JSON, call.Unchanged && json.Valid(call.Body()):
		return "application/json"
	case form == message.Text:
		return "text/plain; charset=utf-8"
	}
	return "application/octet-stream"
}
