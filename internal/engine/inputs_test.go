package engine_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
)

const hooks = "webhooks: {listen: '127.0.0.1:0'}\n"

// post sends a body to a trigger's webhook with a token, and gives the status.
func (s *site) post(trigger, token string, body io.Reader, headers ...string) int {
	status := s.Status().Triggers[trigger]
	request, _ := http.NewRequestWithContext(s.Context(), http.MethodPost, "http://"+status.Address+status.Topics[0], body)
	request.Header.Set("Authorization", "Bearer "+token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Error(err)
		return 0
	}
	defer answer.Body.Close()
	return answer.StatusCode
}

func (s *site) posts(want int, token, body string, headers ...string) {
	s.Helper()
	if got := s.post("orders", token, strings.NewReader(body), headers...); got != want {
		s.Fatalf("%.20q got %d, want %d", body, got, want)
	}
}

func TestWebhookAnswers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	token := filepath.Join(s.dir, "token")
	check(t, os.WriteFile(token, []byte("first\n"), 0o600))
	s.start(hooks + out + `limits: {message: 100KiB}
triggers:
  orders:
    webhook: {path: /orders, token_file: token}
    decode: string
    map: '[topic, len(value), props["x-order"], props.authorization, props.cookie, props["x-api-key"]]'
    service: out`)
	s.ready()
	s.posts(202, "first", "a", "X-Order", "7", "Cookie", "c=1", "X-Api-Key", "k")
	s.posts(401, "wrong", "b")
	s.posts(401, "", "b")
	s.posts(413, "first", strings.Repeat("x", 100<<10+1))
	for size, want := range map[int]int{100 << 10: 202, 100<<10 + 1: 413} {
		if got := s.post("orders", "first", io.MultiReader(strings.NewReader(strings.Repeat("x", size)))); got != want {
			t.Fatalf("%d bytes in chunks got %d", size, got)
		}
	}
	check(t, os.WriteFile(token, []byte("second"), 0o600))
	s.posts(202, "second", "")
	s.posts(401, "first", "b")
	s.expect(`["/orders",1,"7",null,null,null]`, `["/orders",102400,null,null,null,null]`, `["/orders",null,null,null,null,null]`)
	check(t, s.Control(t.Context(), "orders", "disable"))
	s.posts(503, "second", "c")
}

func TestWebhookRefusesWhileItsBacklogIsFullAndKeepsWhatItTook(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	const config = hooks + out + "triggers: {orders: {webhook: {path: /o, token: t}, decode: string, map: 'value[0:4]', backlog: {disk: 64KiB}, service: out}}"
	s.start(config)
	s.ready()
	check(t, s.Control(t.Context(), "orders", "suspend"))
	var want []string
	testbed.Eventually(t, "a 503", func() bool {
		id := fmt.Sprintf("%04d", len(want))
		body := id
		for range 400 {
			body += rand.Text()
		}
		status := s.post("orders", "t", strings.NewReader(body))
		if status == 202 {
			want = append(want, id)
		}
		return status == 503
	})
	s.start(config)
	check(t, s.Control(t.Context(), "orders", "resume"))
	s.expect(want...)
}

func TestWebhooksMoveToAnotherAddressOnTheirPort(t *testing.T) {
	t.Parallel()
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer taken.Close()
	s, port := newSite(t, ""), testbed.FreePort(t)
	config := func(host string) string {
		return fmt.Sprintf("webhooks: {listen: '%s:%d'}\n%striggers: {orders: {webhook: {path: /o, token: t}, decode: string, service: out}}", host, port, out)
	}
	s.start(config("127.0.0.1"))
	s.ready()
	if err := s.Reload(t.Context(), s.parse(fmt.Sprintf("%s\nbroker: {listen: 'mqtt://%s'}", config("localhost"), taken.Addr()))); err == nil {
		t.Fatal("the broker took a port that is in use")
	}
	s.posts(202, "t", "after a refused reload", "Connection", "close")
	s.reload(config("localhost"))
	s.posts(202, "t", "after the move")
	s.expect("after a refused reload", "after the move")
}

func TestWebhookTakesEveryRequestAcrossReloads(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	config := func(edit int) string {
		return fmt.Sprintf("%s%striggers: {orders: {webhook: {path: /o, token: t}, decode: string, where: 'len(value) > -%d', service: out}}", hooks, out, edit)
	}
	s.start(config(0))
	s.ready()
	var want []string
	var senders sync.WaitGroup
	for sender := range 8 {
		from := len(want)
		for i := range 20 {
			want = append(want, fmt.Sprint(sender, "-", i))
		}
		bodies := slices.Clone(want[from:])
		senders.Go(func() {
			for _, body := range bodies {
				if status := s.post("orders", "t", strings.NewReader(body)); status != 202 {
					t.Errorf("%s got %d", body, status)
				}
			}
		})
	}
	for edit := range 5 {
		s.reload(config(edit + 1))
	}
	senders.Wait()
	s.expectInAnyOrder(want...)
}

func TestAnyNodeTakesAWebhookAndOneRunsASchedule(t *testing.T) {
	f := newFleet(t)
	const triggers = `sums: {webhook: {path: /n, token: t}, decode: integer, buffer: {size: 3, forward: sum}, service: out},
  ticks: {schedule: {every: 100ms}, map: value.time, service: out}}
webhooks: {listen: '127.0.0.1:0'`
	a, b := f.join("a", triggers), f.join("b", triggers)
	a.spread("sums", 1)
	b.spread("sums", 1)
	accepted := func(s *site, body string) {
		testbed.Eventually(t, "a 202", func() bool { return s.post("sums", "t", strings.NewReader(body)) == 202 })
	}
	accepted(a, "1")
	accepted(b, "2")
	b.await("ticks", "a tick", func(t engine.TriggerStatus) bool { return t.Received > 0 })
	a.stop()
	accepted(b, "4")
	ticks := b.await("ticks", "the takeover", func(t engine.TriggerStatus) bool { return slices.Equal(t.Nodes, []string{"b"}) }).Received
	b.await("ticks", "more ticks", func(t engine.TriggerStatus) bool { return t.Received > ticks+1 })
	testbed.Eventually(t, "the sum", func() bool { return slices.Contains(f.out.got(), "7") })
	if got := slices.Sorted(slices.Values(f.out.got())); len(slices.Compact(slices.Clone(got))) != len(got) {
		t.Fatalf("something came twice: %q", got)
	}
}
