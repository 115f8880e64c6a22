package opcua

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"

	"sluice/internal/setting"
)

// identity is a certificate with its key.
type identity struct {
	leaf *x509.Certificate
	// chain is the leaf in DER, followed by any issuers.
	chain []byte
	key   *rsa.PrivateKey
	// file is the certificate to hand to a server's administrator.
	file string
}

// checkIdentity loads the files that a pair of keys names. It gives nil if there are none.
func (s *Server) checkIdentity(k *setting.Checker, certKey, certFile, keyKey, keyFile string) *identity {
	if certFile == "" && keyFile == "" {
		return nil
	}
	if certFile == "" || keyFile == "" {
		k.Errorf(s.Pos(), "%s and %s go together; give both", certKey, keyKey)
		return nil
	}
	cert, certErr := k.ReadFile(s.Node(), certFile)
	key, keyErr := k.ReadFile(s.Node(), keyFile)
	id, err := parseIdentity(cert, key)
	err = cmp.Or(certErr, keyErr, err)
	if err != nil {
		k.Errorf(s.At(certKey), "%v; check %s and %s", err, certKey, keyKey)
		return nil
	}
	id.file = k.Path(certFile)
	return id
}

func parseIdentity(certFile, keyFile []byte) (*identity, error) {
	certs, err := parseCertificates(certFile)
	if err != nil {
		return nil, err
	}
	der := derOf(keyFile, "PRIVATE KEY", "RSA PRIVATE KEY")
	key, err := x509.ParsePKCS1PrivateKey(der)
	if err != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(der)
		key, _ = parsed.(*rsa.PrivateKey)
	}
	if key == nil {
		return nil, errors.New("the key is not an RSA key without a passphrase")
	}
	if !key.PublicKey.Equal(certs[0].PublicKey) {
		return nil, errors.New("the key does not belong to the certificate")
	}
	return &identity{leaf: certs[0], chain: derOf(certFile, "CERTIFICATE"), key: key}, nil
}

// parseCertificates reads one or more, in DER or PEM.
func parseCertificates(file []byte) ([]*x509.Certificate, error) {
	certs, err := x509.ParseCertificates(derOf(file, "CERTIFICATE"))
	if err != nil {
		return nil, fmt.Errorf("it is not a certificate in DER or PEM (%w)", err)
	}
	if len(certs) == 0 {
		return nil, errors.New("it holds no certificate")
	}
	return certs, nil
}

// derOf joins a PEM file's blocks of the given types. Any other file is DER already.
func derOf(file []byte, types ...string) (der []byte) {
	block, rest := pem.Decode(bytes.TrimPrefix(file, []byte("\ufeff")))
	if block == nil {
		return file
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		for _, wanted := range types {
			if block.Type == wanted {
				der = append(der, block.Bytes...)
			}
		}
	}
	return der
}

// ownIdentity loads the certificate that Sluice keeps in the data directory, and makes
// it on first use. `sluice browse` and a running Sluice may both get here at once.
func ownIdentity(dataDir string) (*identity, error) {
	dir := filepath.Join(dataDir, "opcua")
	err := os.MkdirAll(dir, 0o700)
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	err = lock.Lock()
	if err != nil {
		return nil, err
	}
	defer lock.Close()

	private := filepath.Join(dir, "private.pem")
	both, err := os.ReadFile(private)
	if errors.Is(err, fs.ErrNotExist) {
		both, err = newIdentity()
		if err == nil {
			err = writeWhole(private, both)
		}
	}
	if err != nil {
		return nil, err
	}
	id, err := parseIdentity(both, both)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged, and is made anew if you delete it: %w", private, err)
	}
	id.file = filepath.Join(dir, "sluice.der")
	if public, _ := os.ReadFile(id.file); !bytes.Equal(public, id.leaf.Raw) {
		err = writeWhole(id.file, id.leaf.Raw)
	}
	return id, err
}

var notInHostName = regexp.MustCompile(`[^A-Za-z0-9.-]`)

// newIdentity makes an application instance certificate (Part 6, 6.2.2) and its key, in PEM.
func newIdentity() ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	host = cmp.Or(notInHostName.ReplaceAllString(host, "-"), "localhost")
	keyID := sha256.Sum256(x509.MarshalPKCS1PublicKey(&key.PublicKey))
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "Sluice@" + host, Organization: []string{"Sluice"}},
		URIs:     []*url.URL{{Scheme: "urn", Opaque: host + ":sluice"}},
		DNSNames: []string{host},
		// The clock of a controller, or of this machine, may never have been set.
		NotBefore: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:  time.Date(max(2049, time.Now().Year()+10), 12, 31, 0, 0, 0, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageContentCommitment | x509.KeyUsageKeyEncipherment |
			x509.KeyUsageDataEncipherment | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		SubjectKeyId:          keyID[:20],
		AuthorityKeyId:        keyID[:20],
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		return nil, err
	}
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return append(both, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})...), nil
}

// writeWhole leaves either the whole file or none after a power cut.
func writeWhole(path string, content []byte) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	err = errors.Join(err, f.Sync(), f.Close())
	if err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
