package opcua

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"
)

// sessionTimeout is how long a server is asked to keep the session and its
// subscriptions without a word from Sluice. After a crash they take up the server's
// few places for that long.
const sessionTimeout = time.Minute

// login is a session as the server knows it. It can outlive a connection.
type login struct {
	token       *ua.NodeID
	timeout     time.Duration
	certificate []byte
	// nonce is the server's challenge for the next activation.
	nonce []byte
}

// signIn opens a channel, and on it resumes the former session, or else makes a new one.
func (c *client) signIn(ctx context.Context, former *session) (*session, error) {
	config := &uasc.Config{SecurityMode: c.server.mode(), RequestTimeout: c.server.Timeout}
	secured := config.SecurityMode != ua.MessageSecurityModeNone
	if secured && c.identity == nil {
		own, err := ownIdentity(c.dataDir)
		if err != nil {
			return nil, fmt.Errorf("cannot keep Sluice's OPC UA certificate: %w; check data_dir, or set cert and key", err)
		}
		c.identity = own
	}
	way, err := c.server.discover(ctx)
	if err != nil {
		return nil, err
	}
	config.SecurityPolicyURI = way.policy
	if secured {
		config.Certificate, config.LocalKey = c.identity.chain, c.identity.key
		config.RemoteCertificate, config.Thumbprint = way.certificate, uapolicy.Thumbprint(way.certificate)
	}
	if c.server.user != nil {
		config.UserKey = c.server.user.key
	}
	ch, err := dial(ctx, c.server.URL, config)
	if err != nil {
		return nil, c.explainRefusal(err)
	}

	s := &session{channel: ch}
	if former != nil && !errors.Is(context.Cause(former.alive), errSessionOver) {
		s.login = former.login
		s.namespaces.Store(former.namespaces.Load())
		err = c.activate(ctx, s, way)
		if err != nil && ch.alive.Err() != nil && !timedOut(err) {
			return c.signIn(ctx, nil) // Some servers hang up when asked for a session that they do not have.
		}
		if err != nil {
			s = &session{channel: ch}
		}
	}
	if s.login == nil {
		s.login, err = c.create(ctx, ch, way)
		if err != nil {
			ch.close()
			return nil, c.explainRefusal(err)
		}
		err = c.activate(ctx, s, way)
	}
	if err == nil {
		err = s.learn(ctx)
	}
	if err != nil {
		s.signOut()
		return nil, c.explainSignIn(err)
	}
	return s, nil
}

// create makes a session (Part 4, 5.6.2).
func (c *client) create(ctx context.Context, ch *channel, way endpoint) (*login, error) {
	request := &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{
			ApplicationURI: "urn:sluice", ProductURI: "urn:sluice",
			ApplicationName: ua.NewLocalizedText("Sluice"), ApplicationType: ua.ApplicationTypeClient,
		},
		EndpointURL: c.server.URL, SessionName: "Sluice " + rand.Text()[:8],
		ClientNonce: make([]byte, 32), RequestedSessionTimeout: float64(sessionTimeout.Milliseconds()),
	}
	rand.Read(request.ClientNonce)
	if c.identity != nil {
		request.ClientCertificate, request.ClientDescription.ApplicationURI = c.identity.chain, c.identity.leaf.URIs[0].String()
	}
	answer, err := exchange[*ua.CreateSessionResponse](ctx, ch, nil, ch.timeout, request)
	if err != nil {
		return nil, err
	}
	created := &login{
		token: answer.AuthenticationToken, timeout: milliseconds(answer.RevisedSessionTimeout),
		certificate: slices.Clip(answer.ServerCertificate), nonce: answer.ServerNonce,
	}
	if c.identity == nil {
		if len(created.certificate) == 0 {
			created.certificate = slices.Clip(way.certificate)
		}
		return created, nil
	}
	// The password is encrypted for the certificate in this answer, so that one must be trusted too.
	err = c.server.verify(created.certificate)
	if err != nil {
		return nil, err
	}
	return created, ch.secure.VerifySessionSignature(created.certificate, request.ClientNonce, answer.ServerSignature.Signature)
}

// activate proves who Sluice and its user are, and ties the session to its channel (Part 4, 5.6.3).
func (c *client) activate(ctx context.Context, s *session, way endpoint) error {
	signature, algorithm, err := s.secure.NewSessionSignature(s.certificate, s.nonce)
	if err != nil {
		return err
	}
	request := &ua.ActivateSessionRequest{
		ClientSignature: &ua.SignatureData{Algorithm: algorithm, Signature: signature}, UserTokenSignature: &ua.SignatureData{},
	}
	switch way.user.TokenType {
	case ua.UserTokenTypeUserName:
		token := &ua.UserNameIdentityToken{PolicyID: way.user.PolicyID, UserName: c.server.Username}
		var password string
		password, err = c.server.Password.Read()
		if err != nil {
			return err
		}
		token.Password, token.EncryptionAlgorithm, err = s.secure.EncryptUserPassword(
			way.user.SecurityPolicyURI, password, s.certificate, s.nonce)
		request.UserIdentityToken = ua.NewExtensionObject(token)
	case ua.UserTokenTypeCertificate:
		proof := request.UserTokenSignature
		proof.Signature, proof.Algorithm, err = s.secure.NewUserTokenSignature(way.user.SecurityPolicyURI, s.certificate, s.nonce)
		request.UserIdentityToken = ua.NewExtensionObject(&ua.X509IdentityToken{
			PolicyID: way.user.PolicyID, CertificateData: c.server.user.leaf.Raw,
		})
	default:
		request.UserIdentityToken = ua.NewExtensionObject(&ua.AnonymousIdentityToken{PolicyID: way.user.PolicyID})
	}
	if err != nil {
		return err
	}
	answer, err := exchange[*ua.ActivateSessionResponse](ctx, s.channel, s.token, s.channel.timeout, request)
	if err != nil {
		return err
	}
	s.nonce = answer.ServerNonce
	return nil
}

// explainRefusal words a failure to open a secure channel or a session. Servers give no
// exact reason to a client that they do not trust, and some just hang up.
func (c *client) explainRefusal(err error) error {
	code, _ := statusIn(err)
	distrusted := hungUp(err) || code == ua.StatusBadSecurityChecksFailed || aboutCertificate(code)
	if c.identity == nil || !distrusted {
		return c.server.explain(err)
	}
	cause := "the server does not trust Sluice yet"
	switch {
	case hungUp(err):
		cause = "the server hung up on seeing Sluice's certificate, so it may not trust Sluice yet"
	case code != ua.StatusBadSecurityChecksFailed && code != ua.StatusBadCertificateUntrusted:
		cause = "the server refuses Sluice's certificate (" + statusName(code) + ")"
	}
	return fmt.Errorf("%s; add %s (%s, thumbprint %X) to the server's trusted certificates",
		cause, c.identity.file, c.identity.leaf.Subject.CommonName, sha1.Sum(c.identity.leaf.Raw))
}

func (c *client) explainSignIn(err error) error {
	code, _ := statusIn(err)
	switch code {
	case ua.StatusBadUserAccessDenied, ua.StatusBadIdentityTokenRejected,
		ua.StatusBadIdentityTokenInvalid, ua.StatusBadUserSignatureInvalid:
		switch c.server.userType() {
		case ua.UserTokenTypeUserName:
			return fmt.Errorf("the server refuses the user (%s); check username and password", statusName(code))
		case ua.UserTokenTypeCertificate:
			return fmt.Errorf("the server refuses the user (%s); add %s to the server's users", statusName(code), c.server.user.file)
		}
		return fmt.Errorf("the server refuses an anonymous user (%s); set username and password", statusName(code))
	}
	if aboutCertificate(code) || code == ua.StatusBadSecurityChecksFailed {
		return c.explainRefusal(err)
	}
	return c.server.explain(err)
}
