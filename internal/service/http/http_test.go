package http

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/service"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

// seen is a request as the server got it.
type seen struct {
	*http.Request
	body string
}

type server struct {
	*httptest.Server
	requests chan seen
}

func newServer(t *testing.T, answer http.HandlerFunc) *server {
	t.Helper()
	s := &server{requests: make(chan seen, 100)}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if s.requests <- (seen{r, string(body)}); answer != nil {
			answer(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func serve(t *testing.T, answer http.HandlerFunc) *server {
	t.Helper()
	s := newServer(t, answer)
	s.Start()
	return s
}

func (s *server) next(t *testing.T) seen {
	t.Helper()
	return testbed.Receive(t, "a request", s.requests)
}

// open makes a service and calls for it. HOST in yaml is the server's address.
func (s *server) open(t *testing.T, yaml string, values ...string) (*Service, []message.Call) {
	t.Helper()
	c := servicetest.Configure[Config](t, "", strings.ReplaceAll(yaml, "HOST", s.Listener.Addr().String()))
	return servicetest.Closing(t, New(c, 1, nil)), servicetest.NewStream("hot", 35, c.Placeholders()).Calls(t, values...)
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRequest(t *testing.T) {
	t.Parallel()
	far := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "thanks") })
	s, calls := far.open(t, `{url: "http://HOST/lines/{{ value.d }}?of={{ value.d }}&a=b c", method: put, token: k, headers: {x-line: "{{ levels[1] }}", Host: erp}}`,
		`{"d":"a/b?c&d#"}`, `{"d":2}`)
	servicetest.Deliver(t, s, calls)
	r := far.next(t)
	expect(t, r.Method+" "+r.RequestURI+" "+r.body, `PUT /lines/a%2Fb%3Fc%26d%23?of=a%2Fb%3Fc%26d%23&a=b%20c {"d":"a/b?c&d#"}`)
	expect(t, fmt.Sprint(r.Host, r.Header["X-Line"], r.Header["Authorization"], r.Header["Idempotency-Key"], r.Header["Content-Type"]),
		"erp[a] [Bearer k] [z-1] [application/json]")
	expect(t, far.next(t).RemoteAddr, r.RemoteAddr) // the connection was kept
}

func TestContentType(t *testing.T) {
	t.Parallel()
	unchanged := func(form message.Form, payload string, props mqtt.Properties) *message.Call {
		return &message.Call{Unchanged: true, Value: message.Datum{Form: form}, Message: message.Message{Payload: []byte(payload), Props: props}}
	}
	expect(t, typeOf(unchanged(message.Bytes, `{"a":1}`, nil)), "application/json")
	expect(t, typeOf(unchanged(message.JSON, "\xa1aa\x01", nil)), "application/octet-stream")
	expect(t, typeOf(unchanged(message.JSON, "\xa1aa\x01", mqtt.Properties{}.AddText(mqtt.ContentType, "application/cbor"))), "application/cbor")
	expect(t, typeOf(&message.Call{Value: message.Datum{Form: message.Text}}), "text/plain; charset=utf-8")
}

func TestValuesStayData(t *testing.T) {
	t.Parallel()
	far := serve(t, nil)
	s, calls := far.open(t, `{url: "http://HOST/{{ raw(value.p) }}", headers: {A: "{{ value.h }}", B: "{{ raw(value.r) }}"}}`,
		`{"p":"a","h":"x\r\nC: y","r":1}`, `{"p":"a","h":1,"r":"x\ny"}`, `{"p":"%zz","h":1,"r":1}`, `{"h":1,"r":1}`, `{"p":"/other/@x","h":1,"r":1}`)
	if rejected := servicetest.Drain(t, s, calls); len(rejected) != 4 {
		t.Errorf("rejected %v", rejected)
	}
	expect(t, far.next(t).RequestURI, "//other/@x")
}

func TestRetryAfterAndTheSameID(t *testing.T) {
	t.Parallel()
	var n atomic.Int32
	far := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "5")
		w.WriteHeader([]int{400, 429, 200}[n.Add(1)-1])
	})
	s, calls := far.open(t, `url: http://HOST`, "1", "2")
	servicetest.Failed(t, servicetest.Try(t, s, calls[:1]).Err, message.IsRejection)
	if f := message.Sort(servicetest.Try(t, s, calls[1:]).Err); f.Severity != message.IsOutage || f.RetryAfter != 5*time.Second {
		t.Errorf("got %+v", f)
	}
	servicetest.Deliver(t, s, calls[1:])
	for _, want := range []string{"z-1", "z-2", "z-2"} {
		expect(t, far.next(t).Header.Get("Idempotency-Key"), want)
	}
}

func TestRetryAfterForms(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-1": 0, "99999999999999999999999": (1<<32 - 1) * time.Second,
		"Sat, 02 Jan 2027 10:01:00 GMT": time.Minute, "Sat, 02 Jan 2027 09:00:00 GMT": 0,
	} {
		if got := retryAfter(http.Header{"Retry-After": {text}, "Date": {"Sat, 02 Jan 2027 10:00:00 GMT"}}, time.Now()); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestRedirectThatKeepsTheBody(t *testing.T) {
	t.Parallel()
	other := serve(t, nil)
	far := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, map[string]string{"/a": "/b", "/b": other.URL, "/loop": "/loop"}[r.URL.Path], http.StatusTemporaryRedirect)
	})
	s, calls := far.open(t, `{url: "http://HOST/a", token: t, headers: {X-Key: k}}`, "1")
	servicetest.Deliver(t, s, calls)
	describe := func(r seen) string { return r.body + r.Header.Get("Authorization") + r.Header.Get("X-Key") }
	expect(t, describe(far.next(t))+" "+describe(far.next(t))+" "+describe(other.next(t)), "1Bearer tk 1Bearer tk 1")

	s, calls = far.open(t, `url: http://HOST/loop`, "1")
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsFault, "too many")
}

func TestErrorsHoldNoSecret(t *testing.T) {
	t.Parallel()
	far := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprint(r.URL, password, r.Header["Authorization"], r.Header["X-Key"], r.Header["X-Sign"]), http.StatusBadRequest)
	})
	s, calls := far.open(t, `{url: "http://me:hush1@HOST/hush2hush2hush2hush2/{{ value }}?k=hush3hush3", headers: {X-Key: hush4hush4, X-Sign: "hush5hush5:{{ value }}"}}`, "1")
	refused := servicetest.Try(t, s, calls).Err
	servicetest.Failed(t, refused, message.IsRejection, "/***/1?k=***", "[Basic ***]")
	if _, password, _ := far.next(t).BasicAuth(); password != "hush1" {
		t.Errorf("sent the password %q", password)
	}
	far.Close()
	down := servicetest.Try(t, s, calls).Err
	servicetest.Failed(t, down, message.IsOutage, far.URL, "is running")
	_, wrong := servicetest.Check[Config]("", `url: "http://me:hush#1@host/"`)
	for _, err := range []error{refused, down, wrong} {
		if text := err.Error(); strings.Contains(text, "hush") || strings.Contains(text, "bWU6") {
			t.Error(text)
		}
	}
}

func TestTimeOutIsAnOutage(t *testing.T) {
	t.Parallel()
	s, calls := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).open(t, `url: http://HOST`, "1")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := s.Deliver(ctx, calls).Err
	if servicetest.Failed(t, err, message.IsOutage, "raise timeout"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("delivery cannot tell that %v is a time-out", err)
	}
}

func TestBatch(t *testing.T) {
	t.Parallel()
	far := serve(t, nil)
	s, calls := far.open(t, `{url: "http://HOST/{{ value.to }}", batch: 2}`, `{"to":1}`, `{"to":1}`, `{"to":1}`, `{}`, `{"to":1}`, `{"to":2}`)
	if rejected := servicetest.Drain(t, s, calls); len(rejected) != 1 || rejected[3] == nil {
		t.Errorf("rejected %v", rejected)
	}
	for _, want := range []string{`/1 z-1-2-2 [{"to":1},{"to":1}]`, `/1 z-3-3-1 [{"to":1}]`, `/1 z-5-5-1 [{"to":1}]`, `/2 z-6-6-1 [{"to":2}]`} {
		r := far.next(t)
		expect(t, r.RequestURI+" "+r.Header.Get("Idempotency-Key")+" "+r.body, want)
	}
}

func TestReplyAndEndlessResponse(t *testing.T) {
	t.Parallel()
	far := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, err := fmt.Fprint(w, "pong")
		for chunk := make([]byte, 1<<20); err == nil && r.URL.Path == "/endless"; {
			_, err = w.Write(chunk)
		}
	})
	s, calls := far.open(t, `url: "http://HOST/{{ value }}"`, `"ping"`, `"endless"`)
	servicetest.Deliver(t, s, calls)
	var replies string
	s.reply = func(ctx context.Context, call *message.Call, response []byte) error {
		replies += call.ID.String() + " " + string(response) + " " + service.ContentType(ctx)
		return nil
	}
	servicetest.Failed(t, servicetest.Drain(t, s, calls)[1], message.IsRejection, fmt.Sprint(service.MaxResponse>>20, " MiB"))
	expect(t, replies, "z-1 pong text/plain; charset=utf-8")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certs, far := testbed.NewCertificates(t), newServer(t, nil)
	far.TLS, far.EnableHTTP2 = certs.Server, true
	far.StartTLS()
	s, calls := far.open(t, `url: https://HOST`, "1")
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "tls.ca")
	s, calls = far.open(t, fmt.Sprintf(`{url: "https://HOST", tls: {ca: %q, cert: %q, key: %q}}`, certs.CA, certs.ClientCert, certs.ClientKey), "1")
	servicetest.Deliver(t, s, calls)
	if r := far.next(t); len(r.TLS.PeerCertificates) != 1 || r.ProtoMajor != 2 {
		t.Errorf("%s, with %d certificates", r.Proto, len(r.TLS.PeerCertificates))
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	servicetest.Refuses[Config](t, map[string]string{
		`url: "{{ value }}"`:                       "may not choose",
		`url: "http://host{{ value }}"`:            "may not choose",
		`url: "http://{{ value }}.example/"`:       "may not choose",
		`url: host/path`:                           "https://host/path",
		`url: "http://h/{{ nope }}"`:               "nope",
		`method: GET`:                              "url",
		`{url: "http://h", tls: {}}`:               "no effect",
		`{url: "http://h", method: GET, batch: 2}`: "no body",
		`{url: "http://a:b@h", token: c}`:          "several ways",
		`{url: "http://h", success: [3]}`:          "200 to 599",
		`{url: "http://h", token: c, oauth2: {token_url: "https://h", client_id: a, client_secret: b}}`: "several ways",
		`{url: "http://h", oauth2: {token_url: h, client_id: a, client_secret: b}}`:                     "token_url is not",
		`{url: "http://h", headers: {"a b": c}}`:                                                        "not a header's name",
		`{url: "http://h", headers: {a: "b\nc"}}`:                                                       "control character",
		`{url: "http://h", headers: {a: b, A: c}}`:                                                      "twice",
		`{url: "http://h", headers: {content-length: 1}}`:                                               "itself",
		`{url: "http://h", headers: {host: "{{ topic }}" }}`:                                            "may not choose",
	})
}

// BenchmarkDeliver sends 8 requests at a time. The server's work is in the figures too.
func BenchmarkDeliver(b *testing.B) {
	far := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer far.Close()
	for _, batch := range []int{0, 1000} {
		b.Run(fmt.Sprint("batch ", batch), func(b *testing.B) {
			s := servicetest.Closing(b, New(servicetest.Configure[Config](b, "", fmt.Sprintf("{url: %q, batch: %d}", far.URL, batch)), 8, nil))
			calls := servicetest.NewStream("hot", 1, nil).Calls(b, servicetest.Readings(max(batch, 1))...)
			var senders sync.WaitGroup
			var sent atomic.Int64
			b.ReportAllocs()
			b.ResetTimer()
			for range 8 {
				senders.Go(func() {
					for sent.Add(1) <= int64(b.N) {
						if err := s.Deliver(b.Context(), calls).Err; err != nil {
							b.Error(err)
						}
					}
				})
			}
			senders.Wait()
			b.ReportMetric(float64(b.N*len(calls))/b.Elapsed().Seconds(), "calls/s")
		})
	}
}
