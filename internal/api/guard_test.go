package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sluice/internal/api"
	"sluice/internal/device"
)

const password = "correct horse battery"

func (r running) stranger() running {
	r.token, r.header = "", nil
	return r
}

func (r running) addUser(name string) {
	r.Helper()
	r.expect(200, "POST /api/v1/users", asJSON(api.Account{Name: name, Password: password}))
}

func (r running) linkCode() string {
	r.Helper()
	return strings.TrimPrefix(answer[api.Link](r, "POST /api/v1/links", "").Path, "/#link=")
}

// signIn gives a client that has a session, as a browser would, and its cookie.
func (r running) signIn(c api.Credentials) (running, *http.Cookie) {
	r.Helper()
	r.token = ""
	response := r.open("POST /api/v1/session", asJSON(c))
	defer response.Body.Close()
	var session api.Session
	if r.must(json.NewDecoder(response.Body).Decode(&session)); response.StatusCode != http.StatusOK {
		r.Fatalf("signing in gives %s", response.Status)
	}
	cookie := response.Cookies()[0]
	return r.with("Cookie", cookie.Name+"="+cookie.Value).with("X-Csrf-Token", session.CSRF), cookie
}

// routes gives every request of the OpenAPI document, about the element name.
func (r running) routes(name string) (requests []string) {
	r.Helper()
	document := answer[struct{ Paths map[string]map[string]any }](r, "GET /api/v1/openapi.json", "")
	fill := strings.NewReplacer("{name}", name, "{id}", "1", "{action}", "disable")
	for path, methods := range document.Paths {
		for method := range methods {
			requests = append(requests, strings.ToUpper(method)+" "+fill.Replace(path))
		}
	}
	if !slices.Contains(requests, "POST /api/v1/dead/purge") {
		r.Fatalf("the document has only %v", requests)
	}
	return append(requests, "GET /metrics", "GET /api/v1/openapi.json")
}

func TestNoRouteAnswersWithoutCredentials(t *testing.T) {
	r := start(t, plant)
	left, cookie := r.signIn(api.Credentials{Link: r.linkCode()})
	left.expect(204, "DELETE /api/v1/session", "")
	for _, client := range []running{
		r.stranger(), left,
		r.stranger().with("Authorization", "Bearer "+r.token[1:]),
		r.stranger().with("Cookie", cookie.Name+"="+r.token),
		r.stranger().with("Cookie", cookie.Name+"="+r.linkCode()),
	} {
		for _, request := range r.routes("a") {
			client.expect(401, request, "{}")
		}
		client.expect(200, "GET /", "")
		client.expect(200, "GET /healthz", "")
		client.await("GET /readyz", "ok")
	}
	info, err := os.Stat(filepath.Join(r.dataDir, "admin.token"))
	if r.must(err); info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("the token has mode %v", info.Mode())
	}
}

func TestAUserReachesNothingOfAnothers(t *testing.T) {
	r := start(t, plant)
	r.addUser("ann")
	r.addUser("bob")
	// One name fits every route: Bob's device is named bob too.
	r.expect(200, "POST /api/v1/devices", `{"name": "bob", "user": "bob", "kind": "actuator"}`)
	r.expect(200, "POST /api/v1/devices/bob/commands", `{"module": "m1", "value": 1, "ttl": "1h"}`)
	bobs := func() string {
		return r.expect(200, "GET /api/v1/devices?user=bob", "") + r.expect(200, "GET /api/v1/devices/bob/commands", "")
	}
	before := bobs()
	ann, _ := r.signIn(api.Credentials{User: "ann", Password: password})
	ann.expect(200, "POST /api/v1/devices", `{"name": "lamp", "user": "ann", "kind": "actuator"}`)
	ann.expect(200, "POST /api/v1/devices/lamp/commands", `{"module": "m1", "value": 1}`)

	// With these, only ownership stands between Ann and success.
	bodies := map[string]string{
		"POST /api/v1/devices":                     `{"name": "more", "user": "bob", "kind": "sensor"}`,
		"POST /api/v1/devices/bob/commands":        `{"module": "m1", "value": 0}`,
		"PUT /api/v1/devices/bob/modules/{module}": `{"label": "Mine"}`,
		"POST /api/v1/users":                       `{"name": "cy"}`,
		"PUT /api/v1/users/bob/password":           asJSON(api.PasswordChange{Current: password}),
	}
	for _, request := range r.routes("bob") {
		if strings.HasSuffix(request, "/api/v1/session") || request == "GET /api/v1/devices" {
			continue
		}
		if code, text := ann.send(request, bodies[request]); code != 403 && code != 404 {
			t.Errorf("%s gives %d %s", request, code, text)
		}
	}
	for _, request := range []string{"GET /api/v1/devices", "GET /api/v1/devices?user=bob"} {
		if items := answer[api.Page[device.Spec]](ann, request, "").Items; len(items) != 1 || items[0].Name != "lamp" {
			t.Errorf("%s gives %v", request, items)
		}
	}
	ann.expect(404, "GET /api/v1/devices/lamp/commands/1", "")
	ann.expect(403, "GET /api/v1/devices/../status", "")
	if after := bobs(); after != before {
		t.Errorf("Bob had %s, and has %s", before, after)
	}
}

func TestALinkWorksOnceAndGivesASafeCookie(t *testing.T) {
	r := start(t, plant)
	link := api.Credentials{Link: r.linkCode()}
	admin, cookie := r.signIn(link)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure {
		t.Errorf("got %v", cookie)
	}
	admin.expect(204, "POST /api/v1/triggers/a/suspend", "")
	r.stranger().expect(401, "POST /api/v1/session", asJSON(link))
	if _, cookie := r.with("Origin", "https:"+strings.TrimPrefix(r.url, "http:")).signIn(api.Credentials{Link: r.linkCode()}); !cookie.Secure {
		t.Errorf("behind a proxy with TLS, got %v", cookie)
	}
}

func TestACookieAloneChangesNothing(t *testing.T) {
	r := start(t, plant)
	admin, _ := r.signIn(api.Credentials{Link: r.linkCode()})
	bare := admin.with("X-Csrf-Token", "")
	if session := answer[api.Session](bare, "GET /api/v1/session", ""); !session.Admin || session.CSRF != "" {
		t.Errorf("got %+v", session)
	}
	for _, request := range r.routes("a") {
		if !strings.HasPrefix(request, "GET ") {
			bare.expect(401, request, "{}")
			admin.with("Sec-Fetch-Site", "same-site").expect(403, request, "{}")
			admin.with("Origin", "http://127.0.0.1:1").expect(403, request, "{}")
		}
	}
	bare.expect(401, "GET /api/v1/backup", "")
}

func TestASessionIsServedOnlyUnderTheConsolesOwnNames(t *testing.T) {
	r := start(t, plant)
	admin, _ := r.signIn(api.Credentials{Link: r.linkCode()})
	for host, want := range map[string]int{"localhost:8480": 200, "[::1]:8480": 200, "rebound.example": 403, "localhost.example": 403} {
		admin.with("Host", host).expect(want, "GET /api/v1/status", "")
		r.with("Host", host).expect(200, "GET /api/v1/status", "")
	}
	r.stranger().with("Host", "rebound.example").expect(403, "POST /api/v1/session", asJSON(api.Credentials{Link: r.linkCode()}))

	proxied := serve(t, `console: {listen: "127.0.0.1:0", behind_proxy: true}`)
	admin, _ = proxied.with("Host", "sluice.example").signIn(api.Credentials{Link: proxied.linkCode()})
	admin.expect(200, "GET /api/v1/status", "")
}

func TestGuessesAtAPasswordAreLimited(t *testing.T) {
	r := start(t, plant)
	r.addUser("ann")
	r.addUser("bob")
	right := api.Credentials{User: "ann", Password: password}
	ann, _ := r.signIn(right)
	for guesses := 0; ; guesses++ {
		code, text := r.stranger().send("POST /api/v1/session", asJSON(api.Credentials{User: "ann", Password: fmt.Sprint(guesses)}))
		if code == 429 && guesses >= 5 {
			break
		}
		if code != 401 || guesses > 8 {
			t.Fatalf("guess %d gives %d %s", guesses, code, text)
		}
	}
	r.stranger().expect(429, "POST /api/v1/session", asJSON(right))
	ann.expect(429, "PUT /api/v1/users/ann/password", `{"current": "another guess"}`)
	r.signIn(api.Credentials{User: "bob", Password: password})
	r.signIn(api.Credentials{Link: r.linkCode()})
}

func TestASessionEndsWithItsPasswordOrUser(t *testing.T) {
	r := start(t, plant)
	r.addUser("ann")
	ann, _ := r.signIn(api.Credentials{User: " ann ", Password: password})
	ann.expect(403, "PUT /api/v1/users/ann/password", `{"current": "wrong"}`)
	account := answer[api.Account](ann, "PUT /api/v1/users/ann/password", asJSON(api.PasswordChange{Current: password}))
	ann.expect(401, "GET /api/v1/devices", "")

	ann, _ = r.signIn(api.Credentials{User: "ann", Password: account.Password})
	r.expect(200, "DELETE /api/v1/users/ann", "")
	r.addUser("ann")
	ann.expect(401, "GET /api/v1/devices", "")
}

func TestEveryAnswerHasTheContentPolicy(t *testing.T) {
	r := start(t, plant)
	for _, request := range []string{"GET /", "GET /pages/app.js", "GET /pages/icon.svg", "GET /api/v1/status"} {
		response := r.stranger().open(request, "")
		r.must(response.Body.Close())
		if policy := response.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has %q", request, policy)
		}
	}
}
