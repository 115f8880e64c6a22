package testbed

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// OAuth2Secret is that of the only client, sluice.
const OAuth2Secret = "open+sesame/4711"

// OAuth2 is an authorization server for the client credentials grant (RFC 6749, 4.4).
type OAuth2 struct {
	// URL gives out tokens.
	URL string

	mu     sync.Mutex
	valid  []string
	scopes []string
}

// StartOAuth2 starts a server that ends with the test.
func StartOAuth2(t testing.TB) *OAuth2 {
	t.Helper()
	o := &OAuth2{}
	server := httptest.NewServer(http.HandlerFunc(o.issue))
	t.Cleanup(server.Close)
	o.URL = server.URL + "/token"
	return o
}

func (o *OAuth2) issue(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	id, secret, _ := r.BasicAuth()
	if id != "sluice" || secret != url.QueryEscape(OAuth2Secret) || r.PostFormValue("grant_type") != "client_credentials" {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": "invalid_client", "error_description": %q}`, "wrong secret "+secret+r.PostFormValue("client_secret"))
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	token := rand.Text()
	o.valid, o.scopes = append(o.valid, token), append(o.scopes, r.PostFormValue("scope"))
	fmt.Fprintf(w, `{"access_token": %q, "token_type": "bearer", "expires_in": 3600}`, token)
}

// Issued gives the scope of each token so far.
func (o *OAuth2) Issued() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.scopes)
}

// Expire ends all tokens so far.
func (o *OAuth2) Expire() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.valid = nil
}

// Guard answers 401 to a request with no valid token, and hands the others to next.
func (o *OAuth2) Guard(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		valid := slices.Contains(o.valid, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		o.mu.Unlock()
		if valid {
			next(w, r)
		} else {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
}
