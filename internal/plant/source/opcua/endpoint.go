package opcua

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uasc"

	"sluice/internal/phrase"
)

// endpoint is the way into a server that suits the config.
type endpoint struct {
	policy      string
	certificate []byte
	user        *ua.UserTokenPolicy
}

// discover asks the server for its endpoints, and checks the certificate of the one to
// use. The host that an endpoint names is ignored: behind NAT it is the wrong one.
func (s *Server) discover(ctx context.Context) (endpoint, error) {
	ch, err := dial(ctx, s.URL, &uasc.Config{
		SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone, RequestTimeout: s.Timeout,
	})
	if err != nil {
		return endpoint{}, s.explain(err)
	}
	defer ch.close()
	answer, err := exchange[*ua.GetEndpointsResponse](ctx, ch, nil, s.Timeout, &ua.GetEndpointsRequest{EndpointURL: s.URL})
	if err != nil {
		return endpoint{}, s.explain(err)
	}
	chosen, err := s.choose(answer.Endpoints)
	if err == nil && s.mode() != ua.MessageSecurityModeNone {
		err = s.verify(chosen.certificate)
	}
	return chosen, err
}

// policies lists the security policies that the config allows, best first.
func (s *Server) policies() []string {
	switch {
	case s.mode() == ua.MessageSecurityModeNone:
		return []string{ua.SecurityPolicyURINone}
	case s.Policy != "":
		return []string{ua.SecurityPolicyURIPrefix + s.Policy}
	}
	return []string{ua.SecurityPolicyURIAes256Sha256RsaPss, ua.SecurityPolicyURIAes128Sha256RsaOaep, ua.SecurityPolicyURIBasic256Sha256}
}

func (s *Server) userType() ua.UserTokenType {
	switch {
	case s.user != nil:
		return ua.UserTokenTypeCertificate
	case s.Username != "":
		return ua.UserTokenTypeUserName
	}
	return ua.UserTokenTypeAnonymous
}

func (s *Server) choose(offered []*ua.EndpointDescription) (endpoint, error) {
	var users []string
	for _, policy := range s.policies() {
		for _, e := range offered {
			if e.SecurityMode != s.mode() || e.SecurityPolicyURI != policy {
				continue
			}
			if user := s.chooseUser(e); user != nil {
				return endpoint{policy: policy, certificate: e.ServerCertificate, user: user}, nil
			}
			for _, user := range e.UserIdentityTokens {
				users = append(users, describeUser(user.TokenType))
			}
		}
	}
	if len(users) > 0 {
		return endpoint{}, fmt.Errorf("the server does not take %s with security: %s; it takes %s",
			describeUser(s.userType()), s.Security, alternatives(users))
	}
	var ways []string
	for _, e := range offered {
		ways = append(ways, describeSecurity(e))
	}
	return endpoint{}, fmt.Errorf("the server does not offer security: %s with a policy that the config allows; "+
		"enable that on the server, or write %s",
		s.Security, alternatives(ways))
}

// chooseUser gives the best of an endpoint's ways to sign in, or nil. The list of
// endpoints is not signed, so it cannot make Sluice send a readable password unless
// the config says security: none.
func (s *Server) chooseUser(e *ua.EndpointDescription) *ua.UserTokenPolicy {
	preferred := []string{
		ua.SecurityPolicyURIAes256Sha256RsaPss, ua.SecurityPolicyURIAes128Sha256RsaOaep, ua.SecurityPolicyURIBasic256Sha256,
		"", ua.SecurityPolicyURIBasic256, ua.SecurityPolicyURIBasic128Rsa15,
	}
	if s.mode() != ua.MessageSecurityModeNone {
		preferred = slices.Insert(preferred, 0, e.SecurityPolicyURI, "")
	}
	if s.mode() != ua.MessageSecurityModeSign || s.Username == "" {
		preferred = append(preferred, ua.SecurityPolicyURINone)
	}
	for _, policy := range preferred {
		for _, user := range e.UserIdentityTokens {
			if user.TokenType == s.userType() && user.SecurityPolicyURI == policy {
				return user
			}
		}
	}
	return nil
}

func describeUser(kind ua.UserTokenType) string {
	switch kind {
	case ua.UserTokenTypeAnonymous:
		return "an anonymous user"
	case ua.UserTokenTypeUserName:
		return "username and password"
	case ua.UserTokenTypeCertificate:
		return "user_cert and user_key"
	}
	return "an issued token, which Sluice cannot give"
}

func describeSecurity(e *ua.EndpointDescription) string {
	policy := phrase.Printable(strings.TrimPrefix(e.SecurityPolicyURI, ua.SecurityPolicyURIPrefix))
	switch e.SecurityMode {
	case ua.MessageSecurityModeSignAndEncrypt:
		return "`security: encrypt, policy: " + policy + "`"
	case ua.MessageSecurityModeSign:
		return "`security: sign, policy: " + policy + "`"
	}
	return "`security: none`"
}

func alternatives(all []string) string {
	if len(all) == 0 {
		return "another url, since this one has no endpoints"
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " or ")
}
