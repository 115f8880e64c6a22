package oauth_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/service/oauth"
	"sluice/internal/service/servicetest"
)

// inMemory serves requests with no socket, so that a test can move the clock.
type inMemory http.HandlerFunc

func (serve inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	serve(w, r)
	return w.Result(), nil
}

func TestTokenIsRenewedBeforeItExpires(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		issued, down, sent := 0, false, ""
		c := servicetest.Configure[oauth.Config](t, "", `{token_url: "https://localhost/token", client_id: a, client_secret: b, params: {audience: erp}}`)
		via := oauth.NewTokens(c).Over(inMemory(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path != "/token":
				sent = r.Header.Get("Authorization")
			case down:
				w.WriteHeader(http.StatusBadGateway)
			default:
				issued++
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"access_token": "%s%d", "expires_in": 600}`, r.PostFormValue("audience"), issued)
			}
		}))
		for _, step := range []struct {
			after time.Duration
			down  bool
			want  string
		}{
			{0, false, "Bearer erp1"},
			{8 * time.Minute, false, "Bearer erp1"},
			{90 * time.Second, false, "Bearer erp2"},
			{570 * time.Second, true, "Bearer erp2"}, // the renewal fails, and the token is still good
			{time.Minute, true, "no OAuth2 token from https://localhost: HTTP 502"},
			{0, false, "Bearer erp3"},
		} {
			time.Sleep(step.after)
			down = step.down
			response, err := via.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "https://localhost/in", nil))
			if err != nil {
				sent = err.Error()
			} else {
				_ = response.Body.Close()
			}
			if !strings.HasPrefix(sent, step.want) {
				t.Errorf("got %q, want %q", sent, step.want)
			}
		}
	})
}

func TestAnOldTokenIsRenewedAfterA403(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		issued := 0
		c := servicetest.Configure[oauth.Config](t, "", `{token_url: "https://localhost/token", client_id: a, client_secret: b}`)
		via := oauth.NewTokens(c).Over(inMemory(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/token" {
				issued++
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprintf(w, `{"access_token": "t%d"}`, issued)
			} else if r.Header.Get("Authorization") != "Bearer t2" {
				w.WriteHeader(http.StatusForbidden)
			}
		}))
		for _, want := range []int{http.StatusForbidden, http.StatusForbidden, http.StatusOK} {
			response, err := via.RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "https://localhost/in", nil))
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
			if response.StatusCode != want {
				t.Errorf("got %d after %d tokens, want %d", response.StatusCode, issued, want)
			}
			time.Sleep(3 * time.Minute)
		}
	})
}
