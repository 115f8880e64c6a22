package email

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/mail"
	"os"
	"slices"
	"strings"
	"time"

	gomail "github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"
)

// quitPatience is how long the server may take to answer QUIT.
const quitPatience = time.Second

// session is one connection to the server, for one try.
type session struct {
	*smtp.Client
	ctx      context.Context // ends the connection
	conn     net.Conn
	stop     func() bool
	username string
	password string
}

// dial connects and signs in. It reads the certificates and the password each time.
func (c *Config) dial(ctx context.Context) (_ *session, err error) {
	s := &session{ctx: ctx, username: c.Username}
	if s.password, err = c.Password.Read(); err != nil {
		return nil, err
	}
	secure, err := c.TLS.Client(c.url.Hostname())
	if err != nil {
		return nil, err
	}
	if s.conn, err = new(net.Dialer).DialContext(ctx, "tcp", c.address()); err != nil {
		return nil, s.explain(err, connecting)
	}
	s.stop = context.AfterFunc(ctx, func() { _ = s.conn.Close() })
	if err := s.greet(c, secure); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) greet(c *Config, secure *tls.Config) (err error) {
	conn := s.conn
	if c.url.Scheme == "smtps" {
		conn = tls.Client(conn, secure)
	}
	if s.Client, err = smtp.NewClient(conn, c.url.Hostname()); err != nil {
		return s.explain(err, connecting)
	}
	name, _ := os.Hostname()
	if err := s.Hello(cmp.Or(name, "localhost")); err != nil {
		return s.explain(err, connecting)
	}
	if c.url.Scheme == "smtp" && c.Security != "none" {
		if offered, _ := s.Extension("STARTTLS"); !offered {
			return errors.New("the server does not offer STARTTLS; use its TLS port, or set security: none to send unencrypted")
		}
		if err := s.StartTLS(secure); err != nil {
			return s.explain(err, connecting)
		}
	}
	if s.username == "" {
		return nil
	}
	var auth smtp.Auth
	_, offered := s.Extension("AUTH")
	// The connection is encrypted by now, unless the config says otherwise.
	switch ways := strings.Fields(strings.ToUpper(offered)); {
	case slices.Contains(ways, "PLAIN"):
		auth = smtp.PlainAuth("", s.username, s.password, c.url.Hostname(), true)
	case slices.Contains(ways, "LOGIN"):
		auth = smtp.LoginAuth(s.username, s.password, c.url.Hostname(), true)
	case slices.Contains(ways, "CRAM-MD5"):
		auth = smtp.CRAMMD5Auth(s.username, s.password)
	default:
		return errors.New("the server offers no sign-in by PLAIN, LOGIN or CRAM-MD5; turn one on, or remove username and password")
	}
	if err := s.Auth(auth); err != nil {
		return s.explain(err, signingIn)
	}
	return nil
}

// transmit returns nil once the server has taken m over.
func (s *session) transmit(m *gomail.Msg) error {
	data, err := s.Data()
	if err != nil {
		return err
	}
	if _, err := m.WriteTo(data); err != nil {
		return err // Closing data would send a part of the e-mail.
	}
	return data.Close()
}

// close cannot fail a call, whose outcome is known by now.
func (s *session) close() {
	if s.Client != nil && s.conn.SetDeadline(time.Now().Add(quitPatience)) == nil {
		_ = s.Quit()
	}
	s.stop()
	_ = s.conn.Close()
}

// path is an address as MAIL and RCPT take it: with no name, and quoted where it must be.
func path(a *mail.Address) string { return (&mail.Address{Address: a.Address}).String() }
