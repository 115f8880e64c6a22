//go:build linux

package campaign_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
)

func TestKillsLoseNoAcceptedRequestAndRepeatNoScheduledTime(t *testing.T) {
	heavy(t)
	certificates := testbed.NewCertificates(t)
	s := testbed.NewSluice(t, fmt.Sprintf(`
webhooks: {listen: "127.0.0.1:0", tls: {cert: %q, key: %q}}
triggers:
  orders: {webhook: {path: /orders, token: secret}, decode: integer, service: orders}
  ticks: {schedule: {every: 20ms}, map: value.time, service: ticks}
services:
  orders: {file: {path: orders.txt}}
  ticks: {file: {path: ticks.txt}}`, certificates.ServerCert, certificates.ServerKey))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: certificates.Client, MaxIdleConnsPerHost: 8}}
	var accepted sync.Map
	var sent, count atomic.Int64
	for kill := range int64(3) {
		s.Start()
		s.WaitReady()
		var status engine.Status
		s.Status(&status)
		var senders sync.WaitGroup
		for range 8 {
			senders.Go(func() {
				for range 2000 {
					body := fmt.Sprint(sent.Add(1))
					request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost,
						"https://"+status.Triggers["orders"].Address+"/orders", strings.NewReader(body))
					request.Header.Set("Authorization", "Bearer secret")
					answer, err := client.Do(request)
					if err != nil {
						return
					}
					_ = answer.Body.Close()
					if answer.StatusCode == http.StatusAccepted {
						accepted.Store(body, true)
						count.Add(1)
					}
				}
			})
		}
		testbed.Eventually(t, "requests", func() bool { return count.Load() > 300*(kill+1) })
		s.Kill()
		senders.Wait()
	}
	s.Start()
	lines := func(name string) []string {
		data, _ := os.ReadFile(filepath.Join(s.Dir, name))
		return slices.Sorted(slices.Values(strings.Fields(string(data))))
	}
	testbed.Eventually(t, "every accepted request", func() bool {
		got := lines("orders.txt")
		for body := range accepted.Range {
			if _, found := slices.BinarySearch(got, body.(string)); !found {
				return false
			}
		}
		return len(lines("ticks.txt")) > 3
	})
	s.Stop()
	for _, name := range []string{"orders.txt", "ticks.txt"} {
		if got := lines(name); len(slices.Compact(slices.Clone(got))) != len(got) {
			t.Errorf("%s has a line twice", name)
		}
	}
}
