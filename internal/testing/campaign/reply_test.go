//go:build linux

package campaign_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/internal/testing/testbed"
)

// A kill makes a call go to the server again, but its reply fires one event, and so does each dead letter.
func TestRepliesAndDeadLettersFireOneEventEachAcrossKills(t *testing.T) {
	t.Parallel()
	const calls = 600
	var requests atomic.Int64
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		if strings.HasSuffix(string(body), "0") {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = w.Write(body)
	}))
	defer web.Close()
	out := filepath.Join(t.TempDir(), "out")
	s := testbed.StartSluice(t, fmt.Sprintf(`
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  orders: {topic: in, decode: json, each: value, service: erp}
  outcomes: {on: [services.erp.replied, triggers.orders.dead], map: 'value.reply ?? -value.id', service: out}
services:
  erp: {http: {url: %q}, rate: 1000/s}
  out: {file: {path: %q}}`, web.URL, out))
	var orders, want []string
	for n := 1; n <= calls; n++ {
		orders = append(orders, fmt.Sprint(n))
		if n%10 == 0 {
			want = append(want, fmt.Sprint(-n/10))
		} else {
			want = append(want, fmt.Sprint(n))
		}
	}
	s.Command("pub", "in", "["+strings.Join(orders, ",")+"]")
	for _, at := range []int64{100, 300, 500} {
		testbed.Eventually(t, "more requests", func() bool { return requests.Load() >= at })
		s.Kill()
		s.Start()
	}
	var got []string
	testbed.Eventually(t, "an event for each call", func() bool {
		data, _ := os.ReadFile(out)
		got = strings.Fields(string(data))
		return slices.Contains(got, fmt.Sprint(-calls/10)) && slices.Contains(got, fmt.Sprint(calls-1))
	})
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("%d events for %d calls: %v", len(got), calls, got)
	}
}
