package opcua

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"sluice/internal/phrase"
	"sluice/internal/setting"
)

// trust is the key `trust`. The zero value trusts no server.
type trust struct {
	fingerprint  []byte
	certificates []*x509.Certificate
}

func (s *Server) checkTrust(k *setting.Checker) {
	if s.Trust == "" {
		return
	}
	digits, prefixed := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s.Trust)), "sha256:")
	sum, err := hex.DecodeString(strings.NewReplacer(":", "", " ", "").Replace(digits))
	if err == nil && len(sum) == sha256.Size {
		s.trust.fingerprint = sum
		return
	}
	if prefixed || (err == nil && len(sum) == sha1.Size) {
		k.Errorf(s.At("trust"), "this is not a SHA-256 fingerprint, which has 64 hex digits; "+
			"remove trust, and `sluice browse` shows the server's")
		return
	}
	file, err := k.ReadFile(s.Node(), s.Trust)
	if err == nil {
		s.trust.certificates, err = parseCertificates(file)
	}
	if err != nil {
		k.Errorf(s.At("trust"), "%v; give the server's certificate file, "+
			"or remove trust, and `sluice browse` shows a fingerprint to use", err)
	}
}

// verify checks the certificate chain that a server shows. A certificate that the
// config names is trusted whatever its dates and host names: those of controllers
// are often wrong, and they add nothing to knowing the key.
func (s *Server) verify(chain []byte) error {
	certs, err := parseCertificates(chain)
	if err != nil {
		return fmt.Errorf("the server's certificate cannot be read: %w; make a new one on the server", err)
	}
	leaf := certs[0]
	sum := sha256.Sum256(leaf.Raw)
	if bytes.Equal(sum[:], s.trust.fingerprint) || slices.ContainsFunc(s.trust.certificates, leaf.Equal) {
		return nil
	}
	why := "is unknown"
	if s.Trust != "" {
		why = "is not the one that trust names"
	}
	if len(s.trust.certificates) > 0 {
		err = s.verifyIssuer(certs)
		var invalid x509.CertificateInvalidError
		switch {
		case err == nil:
			return nil
		case errors.As(err, new(x509.HostnameError)):
			why = "is not for the host in url"
		case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
			why = "has expired or is not valid yet"
		}
	}
	return fmt.Errorf("the server's certificate %s (%s, thumbprint %X); "+
		"if the server itself shows that thumbprint, set trust: \"sha256:%x\"",
		why, phrase.Printable(leaf.Subject.CommonName), sha1.Sum(leaf.Raw), sum)
}

func (s *Server) verifyIssuer(chain []*x509.Certificate) error {
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, cert := range s.trust.certificates {
		options.Roots.AddCert(cert)
	}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	if err != nil {
		return err
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	return chain[0].VerifyHostname(u.Hostname())
}
