package api

import (
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

const csrfHeader = "X-Csrf-Token"

// contentPolicy lets a page load and reach only Sluice itself, and keeps its
// scripts from turning any text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// guard lets a request through if it has the token, a session that may go
// there, or is a sign-in.
func (s *Server) guard(next http.Handler) http.Handler {
	forgery := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, known := s.signedIn(r)
		caller := session.Caller
		switch {
		case bears(r, s.token):
			caller = Caller{Admin: true}
		case bears(r, s.readToken):
			if r.URL.Path != "/metrics" && r.URL.Path != Prefix+"/status" {
				refuse(w, http.StatusForbidden, readTokenFile+" reaches only /metrics and "+Prefix+"/status; use "+tokenFile)
				return
			}
			caller = Caller{}
		case !s.ownHost(r.Host):
			refuse(w, http.StatusForbidden, "the console is not served under this name; use localhost or its address, or set console.behind_proxy")
			return
		case forgery.Check(r) != nil:
			refuse(w, http.StatusForbidden, "a page of another site sent this request; use the console's own pages, or the token")
			return
		case r.Method == http.MethodPost && r.URL.Path == Prefix+sessionRoute:
		case !known:
			w.Header().Set("WWW-Authenticate", `Bearer realm="sluice"`)
			refuse(w, http.StatusUnauthorized, "the token is missing or wrong; it is in "+tokenFile+
				" in the data directory, and is sent as Authorization: Bearer TOKEN. In a browser, sign in")
			return
		case !onlyLooks(r) && !sameSecret(r.Header.Get(csrfHeader), session.csrf):
			refuse(w, http.StatusUnauthorized, "the header "+csrfHeader+" is missing or wrong; sign in again, and send the csrf of the answer in it")
			return
		case !caller.Admin && !forUsers(r.URL.Path):
			refuse(w, http.StatusForbidden, "only the admin may do this; a user has only their own devices")
			return
		}
		next.ServeHTTP(w, r.WithContext(withCaller(r.Context(), caller)))
	})
}

func bears(r *http.Request, want string) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && sameSecret(strings.TrimSpace(token), want)
}

func sameSecret(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// onlyLooks reports whether the cookie alone is enough for a request. Browsers
// send a cookie to every port of its host, so another program there may get it.
func onlyLooks(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path != Prefix+backupRoute
}

func (s *Server) signedIn(r *http.Request) (pass, bool) {
	p, ok := s.sessions.find(s.sessionSecret(r.Header))
	if ok && !p.Admin {
		user, exists := s.engine.Devices().Users.Get(p.User)
		ok = exists && user.PasswordSet.Equal(p.passwordSet)
	}
	return p, ok
}

// ownHost keeps out a site that has pointed its own name at loopback (DNS
// rebinding). With TLS, here or in a proxy, the certificate does that.
func (s *Server) ownHost(host string) bool {
	c := &s.engine.Config().Console
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	_, notAddress := netip.ParseAddr(name)
	return c.TLS != nil || c.BehindProxy || notAddress == nil || name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// forUsers names the nouns whose routes see to ownership themselves. Every
// other route, present or future, is the admin's.
func forUsers(path string) bool {
	rest, inAPI := strings.CutPrefix(path, Prefix+"/")
	noun, _, _ := strings.Cut(rest, "/")
	return inAPI && slices.Contains([]string{"session", "devices", "users"}, noun)
}

func refuse(w http.ResponseWriter, status int, why string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, why)) // fails only if the client has gone
}
