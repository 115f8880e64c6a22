package plant_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"sluice/internal/testing/testbed"
)

func TestHTTPPointsShareAnOAuth2Token(t *testing.T) {
	t.Parallel()
	issuer := testbed.StartOAuth2(t)
	server := httptest.NewServer(issuer.Guard(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path[1:]) }))
	defer server.Close()
	r := run(t, openStore(t), fmt.Sprintf(`
points:
  a: {http: {url: "%[1]s/1", oauth2: {token_url: %[2]q, client_id: sluice, client_secret: %[3]q}}}
  b: {http: {url: "%[1]s/2", oauth2: {token_url: %[2]q, client_id: sluice, client_secret: %[3]q}}}
  c: {http: {url: "%[1]s/3", oauth2: {token_url: %[2]q, client_id: sluice, client_secret: wrong}}}`, server.URL, issuer.URL, testbed.OAuth2Secret))
	r.await("a", "1 good")
	r.await("b", "2 good")
	r.await("c", "null bad "+server.URL+": no OAuth2 token")
	if issued := issuer.Issued(); len(issued) != 1 {
		t.Errorf("%d tokens", len(issued))
	}
}
