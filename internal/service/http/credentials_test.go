package http

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"sluice/internal/message"
	"sluice/internal/service/servicetest"
	"sluice/internal/testing/testbed"
)

func hides(t *testing.T, err error, secret string) {
	t.Helper()
	if strings.Contains(err.Error(), secret) {
		t.Errorf("%q shows the secret", err)
	}
}

func TestSecretInAFileIsReadAgain(t *testing.T) {
	t.Parallel()
	far := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if sent := r.Header.Get("Authorization"); password != "renewed" && sent != "Bearer renewed" {
			http.Error(w, sent+password, http.StatusUnauthorized)
		}
	})
	for _, keys := range []string{"token_file", "username: me, password_file"} {
		path := filepath.Join(t.TempDir(), "secret")
		write := func(secret string) {
			if err := os.WriteFile(path, []byte(secret+"\n"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		s, calls := far.open(t, fmt.Sprintf(`{url: "http://HOST", %s: %q}`, keys, path), "1")
		servicetest.Failed(t, servicetest.Try(t, s, calls).Err, message.IsOutage, "_file")
		write("hush")
		err := servicetest.Try(t, s, calls).Err
		servicetest.Failed(t, err, message.IsOutage, "401")
		hides(t, err, "hush")
		write("renewed")
		servicetest.Deliver(t, s, calls)
	}
}

func oauth2Keys(issuer *testbed.OAuth2, secret string) string {
	return fmt.Sprintf(`{url: "http://HOST", oauth2: {token_url: %q, client_id: sluice, client_secret: %q, scopes: [read, write]}}`, issuer.URL, secret)
}

func TestOAuth2TokenExpiresDuringAnOutage(t *testing.T) {
	t.Parallel()
	issuer, down := testbed.StartOAuth2(t), make(chan bool, 1)
	far := serve(t, issuer.Guard(func(w http.ResponseWriter, r *http.Request) {
		if len(down) > 0 {
			http.Error(w, r.Header.Get("Authorization"), http.StatusServiceUnavailable)
		}
	}))
	s, calls := far.open(t, oauth2Keys(issuer, testbed.OAuth2Secret), servicetest.Readings(8)...)
	all := func() {
		var senders sync.WaitGroup
		for i := range calls {
			senders.Go(func() {
				if err := servicetest.Try(t, s, calls[i:]).Err; err != nil {
					t.Error(err)
				}
			})
		}
		senders.Wait()
	}
	all()
	down <- true
	err := servicetest.Try(t, s, calls).Err
	servicetest.Failed(t, err, message.IsOutage, "503", "Bearer ***")
	issuer.Expire()
	<-down
	all()
	expect(t, fmt.Sprint(issuer.Issued()), "[read write read write]")
	for len(far.requests) > 0 {
		if far.next(t).body == "" {
			t.Error("a request had no body")
		}
	}
}

func TestOAuth2WrongSecretIsAnOutage(t *testing.T) {
	t.Parallel()
	far := serve(t, nil)
	s, calls := far.open(t, oauth2Keys(testbed.StartOAuth2(t), "hush"), "1")
	err := servicetest.Try(t, s, calls).Err
	servicetest.Failed(t, err, message.IsOutage, "invalid_client", "client_secret")
	hides(t, err, "hush")
	if len(far.requests) > 0 {
		t.Error("a request went out with no token")
	}
}

func TestOAuth2TokenStaysWithItsServer(t *testing.T) {
	t.Parallel()
	other := serve(t, nil)
	far := &server{Server: httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))}
	defer far.Close()
	s, calls := far.open(t, oauth2Keys(testbed.StartOAuth2(t), testbed.OAuth2Secret), "1")
	servicetest.Deliver(t, s, calls)
	expect(t, other.next(t).Header.Get("Authorization"), "")
}
