package engine_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// erpSite has a server that forbids the order 0, and answers any other with ten times its number.
func erpSite(t *testing.T, rest string) (*site, string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "0" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = fmt.Fprintf(w, `{"lot": %s0}`, body)
	}))
	t.Cleanup(server.Close)
	s, text := newSite(t, server.URL), `
broker: {listen: ["mqtt://127.0.0.1:0"]}
services:
  erp: {http: {url: "${BROKER}"}, retry: {attempts: 1, delay: 1ms, max_delay: 10ms}}
  out: {go: {}}
triggers:
  orders: {topic: orders, decode: json, service: erp}
`+rest
	s.start(text)
	s.ready()
	return s, text
}

func TestEachReplyFiresOneEventAcrossRestarts(t *testing.T) {
	t.Parallel()
	s, text := erpSite(t, `  lots: {on: "services.*.replied", map: "[value.name, value.call, value.reply.lot]", service: out}`)
	var want []string
	for n := 1; n <= 12; n++ {
		s.publish("local", "orders", fmt.Sprint(n))
		want = append(want, fmt.Sprintf(`["erp",%d,%d0]`, n, n))
		if n%4 == 0 {
			s.start(text)
			s.ready()
		}
	}
	s.expect(want...)
}

func TestAForbiddenCallIsGivenUpAndFiresDead(t *testing.T) {
	t.Parallel()
	s, text := erpSite(t, `  pager: {on: triggers.orders.dead, map: '[value.id, value.service, value.error contains "403"]', service: out}`)
	s.publish("local", "orders", "0", "1")
	s.expect(`[1,"erp",true]`)
	s.start(text)
	s.ready()
	s.publish("local", "orders", "{")
	s.expect(`[1,"erp",true]`, `[2,null,false]`)
}

func TestSkipCallTakesTheHeadOfTheQueue(t *testing.T) {
	t.Parallel()
	s, _ := erpSite(t, "")
	if _, err := s.SkipCall(t.Context(), "erp", ""); err == nil || !strings.Contains(err.Error(), "none to skip") {
		t.Errorf("with no call waiting: %v", err)
	}
	s.publish("local", "orders", "0")
	s.await("orders", "the outage", func(ts engine.TriggerStatus) bool { return ts.Services["erp"].Error != "" })
	skipped, err := s.SkipCall(t.Context(), "erp", "")
	check(t, err)
	letters, err := s.Letters(t.Context(), log.Query{})
	check(t, err)
	if skipped.Trigger != "orders" || len(letters) != 1 || !strings.Contains(letters[0].Error, "skipped by an operator, after: ") {
		t.Errorf("skipped %+v, and the letters are %+v", skipped, letters)
	}
	testbed.Eventually(t, "the service to work", func() bool { return s.Status().Services["erp"].State })
}

func TestAWildcardHearsPointsThatAReloadAdds(t *testing.T) {
	t.Parallel()
	s, text := erpSite(t, "  all: {on: points.*.changed, map: topic, service: out}\npoints:\n  a: {}\n")
	check(t, s.SetPointBy(t.Context(), "a test", "a", value.Int(1)))
	s.reload(text + "  b: {}\n")
	check(t, s.SetPointBy(t.Context(), "a test", "b", value.Int(1)))
	s.expect("points.a.changed", "points.b.changed")
}
