package phrase

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Peer says how a config names the far end of a connection, for the remedies of Unreachable.
type Peer struct {
	// Noun is what it is, such as "server". Address and TLS are the keys of its address and TLS settings.
	Noun, Address, TLS string
}

// Unreachable words a failure to find, reach or trust a peer, as "cause; remedy". It is
// empty for any other error, and for a time-out, whose limit only the caller knows.
func (p Peer) Unreachable(err error) string {
	op, _ := errors.AsType[*net.OpError](err)
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return "the name " + lookup.Name + " does not resolve; check the " + p.Address + " and the machine's DNS"
	}
	switch {
	case is[x509.UnknownAuthorityError](err):
		return "its certificate is from an unknown authority; set " + p.TLS + ".ca to the file of that authority"
	case is[x509.HostnameError](err):
		return WithoutAddresses(err) + "; use that name in the " + p.Address + ", or set " + p.TLS + ".server_name"
	case is[*tls.CertificateVerificationError](err):
		return WithoutAddresses(err) + "; check the " + p.Noun + "'s certificate and this machine's clock"
	case is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch):
		return "it does not speak TLS on this port; use the " + p.Noun + "'s TLS port, or connect without TLS"
	case op != nil && op.Op == "remote error":
		return "the " + p.Noun + " refused the TLS handshake (" + WithoutAddresses(err) + "); check " +
			p.TLS + ".cert, " + p.TLS + ".key and " + p.TLS + ".alpn"
	case op != nil && op.Op != "read" && op.Op != "write" && !op.Timeout():
		return strings.TrimPrefix(WithoutAddresses(err), "connect: ") +
			"; check that the " + p.Noun + " is running, and the host and port in the " + p.Address
	}
	return ""
}

// WithoutAddresses gives the text of a network error without them: a URL may hold
// a secret, and a local port would make each retry look like a new failure.
func WithoutAddresses(err error) string {
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e.Err.Error()
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err.Error()
	}
	return err.Error()
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
