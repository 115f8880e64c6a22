package api_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/engine"
)

func TestTheReadTokenReachesOnlyTheStatusAndTheMetrics(t *testing.T) {
	r := start(t, editable)
	token, err := os.ReadFile(filepath.Join(r.dataDir, "read.token"))
	r.must(err)
	r.token = strings.TrimSpace(string(token))
	r.expect(200, "GET /metrics", "")
	r.expect(200, "GET /api/v1/status", "")
	for _, request := range []string{
		"GET /config", "GET /backup", "GET /dead", "GET /session", "GET /devices", "GET /status/../config",
		"POST /links", "POST /reload", "POST /session", "POST /triggers/hot/disable",
	} {
		r.expect(403, strings.Replace(request, " ", " /api/v1", 1), "")
	}
}

func TestAReloadRunsTheTestsUnlessForced(t *testing.T) {
	r := start(t, editable)
	hash := func() string { return answer[engine.Status](r, "GET /api/v1/status", "").Config.Hash }
	first := hash()
	r.must(os.WriteFile(r.path, []byte("# Only a comment.\n\n"+editable), 0o600))
	r.expect(200, "POST /api/v1/reload", "")
	r.must(os.WriteFile(r.path, []byte(strings.Replace(editable, "value > 20", "value > 10", 1)), 0o600))
	if got := r.expect(422, "POST /api/v1/reload", ""); !strings.Contains(got, `warm is not hot\" fails at step 2`) {
		t.Errorf("got %s", got)
	}
	r.await("GET /metrics", "sluice_problems 1\n")
	r.await("GET /metrics", `sluice_config_info{hash="`+first+`"} 1`)

	r.expect(200, "POST /api/v1/reload?force=true", "")
	r.await("GET /metrics", "sluice_problems 0\n")
	if hash() == first {
		t.Errorf("the hash is still %s", first)
	}
}

func TestHeldPublishersFailEveryCheck(t *testing.T) {
	r := start(t, strings.Replace(plant, "a: {topic: a,", "a: {backlog: {disk: 1KiB}, topic: a,", 1))
	r.expect(204, "POST /api/v1/triggers/a/suspend", "")
	r.await("GET /readyz", "ok")
	r.publish("a", asJSON(incompressible(4<<10)))
	r.await("GET /metrics", "sluice_ready 0\n")
	r.await("GET /metrics", `sluice_trigger_up{trigger="a"} 0`)
	r.expect(503, "GET /readyz", "")
	r.expect(204, "POST /api/v1/triggers/a/resume", "")
	r.await("GET /metrics", "sluice_problems 0\n")
	r.expect(200, "GET /readyz", "")
}

func incompressible(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}
