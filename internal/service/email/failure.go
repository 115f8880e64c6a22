package email

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/textproto"
	"regexp"
	"strings"

	"sluice/internal/message"
	"sluice/internal/setting"
)

// step is a part of an SMTP session. Only the last two depend on the call.
type step int

const (
	connecting step = iota
	signingIn
	sender
	recipient
	content
)

// asksToWait matches the text of a temporary reply that a policy gave (RFC 3463, 3.8).
var asksToWait = regexp.MustCompile(`(?i)^4\.7\.|gr[ae]ylist`)

// explain sorts the error of a step, and adds its remedy. A reply of 4xx is temporary and one
// of 5xx permanent (RFC 5321, 4.2.1), but a permanent one that every call would get is an outage.
func (s *session) explain(err error, at step) error {
	if s.ctx.Err() != nil {
		return fmt.Errorf("no answer in time (%w); check the server, and whether its port wants smtps://, or raise timeout", s.ctx.Err())
	}
	f, remedy := &message.Failure{}, "check that the server is running, and the host and port in url"
	reply, answered := errors.AsType[*textproto.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case untrusted:
		remedy = "set tls.ca to the authority that signed the server's certificate, or tls.server_name to the name in it"
	case notTLS:
		remedy = "this port may want smtp:// in url"
	case !answered:
		if at == content {
			f.Symptom = "hang-up"
		}
	case reply.Code/100 == 4:
		remedy = "Sluice tries again; see the server's log if this lasts"
		// Greylisting and rate limits pass by themselves, and so must not count against the call.
		if at >= recipient && reply.Code != 421 && !asksToWait.MatchString(reply.Msg) {
			f.Symptom = fmt.Sprint("SMTP ", reply.Code)
		}
	case at == signingIn, reply.Code == 530, reply.Code == 534, reply.Code == 535, reply.Code == 538: // RFC 4954, 6
		remedy = "check username and password, and whether the server wants TLS"
	case strings.HasPrefix(reply.Msg, "5.4.5"):
		remedy = "the account's quota is used up; set rate to stay within it"
	case at == connecting:
		remedy = "let this machine use the server"
	case at == sender:
		remedy = "set from to an address that this user may send as"
	case at == recipient:
		f.Severity, remedy = message.IsRejection, "check to, and that the server relays for this user"
	default:
		f.Severity, remedy = message.IsRejection, "change subject or text to suit the server"
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	secrets := setting.Secrets{s.password, encode(s.password), encode("\x00" + s.username + "\x00" + s.password)}
	f.Err = fmt.Errorf("%s; %s", secrets.Excerpt([]byte(err.Error())), remedy)
	return f
}
