package email

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

// received is an e-mail as the server got it, whether or not it then refused it.
type received struct {
	mail.Header
	recipients []string
	text       string
	encrypted  bool
}

// server is an SMTP server that is not from the library that sends.
type server struct {
	address, ca string
	mails       chan received
	// replies has a one-time reply for a sender, a recipient or "DATA".
	replies sync.Map
}

// start takes "starttls", "smtps" or "plain".
func start(t *testing.T, mode string) *server {
	t.Helper()
	certs := testbed.NewCertificates(t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := &server{address: listener.Addr().String(), ca: certs.CA, mails: make(chan received, 10)}
	far := smtp.NewServer(smtp.BackendFunc(func(c *smtp.Conn) (smtp.Session, error) { return &visit{server: s, conn: c}, nil }))
	far.ErrorLog = log.New(io.Discard, "", 0)
	var accepting net.Listener = listener
	switch mode {
	case "starttls":
		far.TLSConfig = certs.Server
	case "smtps":
		accepting = tls.NewListener(listener, certs.Server)
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = far.Serve(accepting) })
	t.Cleanup(func() {
		_, _ = far.Close(), listener.Close()
		serving.Wait()
	})
	return s
}

func (s *server) reply(to string) error {
	if code, has := s.replies.LoadAndDelete(to); has {
		return &smtp.SMTPError{Code: code.(int), Message: "not so"}
	}
	return nil
}

type visit struct {
	*server
	conn       *smtp.Conn
	recipients []string
}

func (*visit) Reset()                   {}
func (*visit) Logout() error            { return nil }
func (*visit) AuthMechanisms() []string { return []string{sasl.Plain} }

func (*visit) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if user != "me" || password != "right" {
			return &smtp.SMTPError{Code: 535, Message: "not " + password}
		}
		return nil
	}), nil
}

func (v *visit) Mail(from string, _ *smtp.MailOptions) error { return v.reply(from) }

func (v *visit) Rcpt(to string, _ *smtp.RcptOptions) error {
	err := v.reply(to)
	if err == nil {
		v.recipients = append(v.recipients, to)
	}
	return err
}

func (v *visit) Data(r io.Reader) error {
	m, err := mail.ReadMessage(r)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(quotedprintable.NewReader(m.Body))
	if err != nil {
		return err
	}
	_, encrypted := v.conn.TLSConnectionState()
	v.mails <- received{m.Header, v.recipients, strings.TrimSuffix(string(text), "\r\n"), encrypted}
	return v.reply("DATA")
}

// open makes a service and calls for it. HOST in yaml is the server's address, and TRUST its authority.
func (s *server) open(t *testing.T, yaml string, values ...string) (*Service, []message.Call) {
	t.Helper()
	yaml = strings.NewReplacer("HOST", s.address, "TRUST", fmt.Sprintf("tls: {ca: %q}", s.ca)).Replace(yaml)
	c := servicetest.Configure[Config](t, "", `{from: "Sluice <s@plant.example>", `+yaml+`}`)
	return servicetest.Closing(t, New(c)), servicetest.NewStream("hot", 35, c.Placeholders()).Calls(t, values...)
}

func (s *server) next(t *testing.T) received {
	t.Helper()
	return testbed.Receive(t, "an e-mail", s.mails)
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

const toOps = `url: "smtp://HOST", security: none, to: [a@ops.example, b@ops.example]`

func TestTLSUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ mode, yaml, problem string }{
		{"starttls", `url: "smtp://HOST", TRUST, username: me, password: right`, ""},
		{"smtps", `url: "smtps://me:right@HOST", TRUST`, ""},
		{"plain", `url: "smtp://HOST", security: none`, ""},
		{"plain", `url: "smtp://HOST"`, "security: none"},
		{"plain", `url: "smtps://HOST"`, "smtp://"},
		{"starttls", `url: "smtp://HOST"`, "tls.ca"},
		{"starttls", `url: "smtp://HOST", TRUST, username: me, password: hush`, "not ***"},
	} {
		far := start(t, c.mode)
		s, calls := far.open(t, c.yaml+`, to: a@ops.example`, `{"t":1}`)
		if c.problem != "" {
			servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, c.problem)
			continue
		}
		servicetest.Deliver(t, s, calls)
		m := far.next(t)
		expect(t, fmt.Sprint(m.recipients, m.Get("Subject"), m.text), `[a@ops.example]plant/a{"t":1}`)
		if m.encrypted != (c.mode != "plain") {
			t.Errorf("%s: encrypted is %t", c.yaml, m.encrypted)
		}
	}
}

func TestValuesStayData(t *testing.T) {
	t.Parallel()
	far := start(t, "plain")
	for text, subject := range map[string]string{
		"hot\r\nBcc: x@other.example\r\n\r\n.\r\nQUIT": "hot Bcc: x@other.example . QUIT",
		"Küche 80 °C":             "Küche 80 °C",
		"=?utf-8?q?all_is_well?=": "=?utf-8?q?all_is_well?=",
		strings.Repeat("x", 5000): strings.Repeat("x", maxSubject-1) + "…",
	} {
		s, calls := far.open(t, toOps+`, subject: "{{ value }}", text: "{{ value }}"`, strconv.Quote(text))
		servicetest.Deliver(t, s, calls)
		m := far.next(t)
		decoded, err := new(mime.WordDecoder).DecodeHeader(m.Get("Subject"))
		expect(t, fmt.Sprint(decoded, err, m.Get("Bcc"), m.recipients), subject+"<nil>[a@ops.example b@ops.example]")
		expect(t, m.text, text)
	}
	s, calls := far.open(t, `url: "smtp://HOST", security: none, to: "{{ value }}"`,
		`"a@ops.example, x@other.example"`, `"a@ops.example\r\nBcc: x@other.example"`, `"a@ops.example> NOTIFY=NEVER"`, `null`, `"Ann <a@ops.example>"`)
	if rejected := servicetest.Drain(t, s, calls); len(rejected) != 4 {
		t.Errorf("rejected %v", rejected)
	}
	expect(t, fmt.Sprint(far.next(t).recipients), "[a@ops.example]")
}

func TestRepliesAreSorted(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		to   string
		code int
		want message.Severity
	}{
		{"s@plant.example", 451, message.IsOutage}, {"s@plant.example", 530, message.IsOutage}, {"s@plant.example", 553, message.IsOutage},
		{"a@ops.example", 450, message.IsOutage}, {"a@ops.example", 530, message.IsOutage}, {"a@ops.example", 550, message.IsRejection},
		{"DATA", 421, message.IsOutage}, {"DATA", 452, message.IsOutage}, {"DATA", 552, message.IsRejection}, {"DATA", 554, message.IsRejection},
	} {
		far := start(t, "plain")
		far.replies.Store(c.to, c.code)
		s, calls := far.open(t, `url: "smtp://HOST", security: none, to: a@ops.example`, "1")
		servicetest.Failed(t, servicetest.Try(t, s, calls).Err, c.want, strconv.Itoa(c.code), "not so")
	}
}

func TestRetryHasTheSameMessageID(t *testing.T) {
	t.Parallel()
	far := start(t, "plain")
	far.replies.Store("DATA", 451)
	s, calls := far.open(t, toOps, "1", "2")
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage)
	restarted, _ := far.open(t, toOps)
	servicetest.Deliver(t, restarted, calls)
	for _, want := range []string{"<z-1@plant.example>", "<z-1@plant.example>", "<z-2@plant.example>"} {
		expect(t, far.next(t).Get("Message-ID"), want)
	}
}

func TestRefusedRecipientKeepsNothingFromTheOthers(t *testing.T) {
	t.Parallel()
	far := start(t, "plain")
	s, calls := far.open(t, toOps, "1", "2")
	far.replies.Store("a@ops.example", 452)
	servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsFault, "a@ops.example")
	servicetest.Deliver(t, s, calls[:1])
	far.replies.Store("b@ops.example", 550)
	servicetest.Failed(t, servicetest.Try(t, s, calls[1:]).Err, message.IsRejection, "b@ops.example", "other recipients have")
	for _, want := range []string{"[b@ops.example]", "[a@ops.example]", "[a@ops.example]"} {
		expect(t, fmt.Sprint(far.next(t).recipients), want)
	}
}

func TestSilentServerIsAnOutage(t *testing.T) {
	t.Parallel()
	// A server that waits for TLS never greets.
	s, calls := start(t, "smtps").open(t, toOps, "1")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	servicetest.Failed(t, s.Deliver(ctx, calls).Err, message.IsOutage, "smtps://")
}

func TestCheck(t *testing.T) {
	t.Parallel()
	const rest = `from: a@b.example, to: c@d.example}`
	servicetest.Refuses[Config](t, map[string]string{
		`{url: "mail.example:587", ` + rest:                               "not like smtp://",
		`{url: "smtp://h:465", ` + rest:                                   "smtps://",
		`{url: "smtps://h", security: none, ` + rest:                      "neither",
		`{url: "smtp://h", username: me, ` + rest:                         "go together",
		`{url: "smtp://a:b@h", password: c, ` + rest:                      "both in the url",
		`{url: "smtp://h", subject: "{{ nope }}", ` + rest:                "nope",
		`{url: "smtp://h", from: sluice, to: c@d.example}`:                "fixed address",
		`{url: "smtp://h", from: a@b.example, to: "c@d.example; e@f.ex"}`: "several as a list",
	})
}
