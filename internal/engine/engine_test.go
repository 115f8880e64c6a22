package engine_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

const (
	outside = "connections: {plant: {url: '${BROKER}', client_id: edge}}\n"
	single  = "connections: {plant: {url: '${BROKER}', client_id: edge, single_session: true}}\n"
	local   = "broker: {listen: 'mqtt://127.0.0.1:0'}\n"
	out     = "services: {out: {go: {}, retry: {delay: 1ms, max_delay: 10ms}}}\n"
	hot     = "triggers: {hot: {topic: a/+, qos: 2, decode: string, service: out}}\n"
)

// everywhere runs a test with a session for each trigger, with a single one, and
// on the embedded broker.
func everywhere(t *testing.T, test func(s *site, head, connection string)) {
	t.Parallel()
	for name, head := range map[string]string{"own session": outside, "single session": single, "embedded": local} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if head == local {
				test(newSite(t, ""), head, "local")
			} else {
				broker := testbed.StartMosquitto(t, "log_type all")
				s := newSite(t, broker.URL)
				s.brokerLog = broker.Log
				test(s, head, "plant")
			}
		})
	}
}

func TestADisabledTriggerMissesNothingAndStaysDisabled(t *testing.T) {
	everywhere(t, func(s *site, head, connection string) {
		s.start(head + hot + out)
		s.ready()
		check(s.T, s.Control(s.Context(), "hot", "disable"))
		s.publish(connection, "a/1", "1", "2")
		s.start(head + hot + out)
		s.publish(connection, "a/1", "3")
		if status := s.Status().Triggers["hot"]; status.Mode != engine.Disabled || status.State || len(s.out.got()) > 0 || !s.Ready() {
			s.Fatalf("after a restart it has %+v, and made the calls %q", status, s.out.got())
		}
		if err := s.Control(s.Context(), "hot", "resume"); err == nil {
			s.Error("a disabled trigger was resumed")
		}
		check(s.T, s.Control(s.Context(), "hot", "enable"))
		s.expect("1", "2", "3")
	})
}

func TestASuspendedTriggerJournalsAndCallsNothing(t *testing.T) {
	everywhere(t, func(s *site, head, connection string) {
		s.start(head + hot + out)
		s.ready()
		check(s.T, s.Control(s.Context(), "hot", "suspend"))
		s.publish(connection, "a/1", "1", "2")
		if s.await("hot", "a backlog", func(t engine.TriggerStatus) bool { return t.Backlog == 2 }).Calls != 0 {
			s.Fatal("it made calls")
		}
		check(s.T, s.Control(s.Context(), "hot", "resume"))
		s.expect("1", "2")
	})
}

func TestAnOrphansOwnSessionKeepsItsMessagesUntilItIsForgotten(t *testing.T) {
	everywhere(t, func(s *site, head, connection string) {
		s.start(head + hot + out)
		s.ready()
		if err := s.Control(s.Context(), "hot", "forget"); err == nil {
			s.Error("a trigger of the config was forgotten")
		}
		s.start(head)
		var kept []string
		if head == outside {
			kept = append(kept, "kept")
		}
		s.publish(connection, "a/1", kept...)
		if status := s.Status().Triggers["hot"]; status.Mode != engine.Orphaned || !strings.Contains(status.Error, "forget hot") {
			s.Fatalf("the status is %+v", status)
		}
		s.reload(head + hot + out)
		s.expect(kept...)
		s.ready()

		s.reload(head)
		if head == single { // A reload does not wait for the broker.
			testbed.Eventually(s, "the unsubscription", func() bool {
				packets := s.brokerLog()
				return strings.LastIndex(packets, "Sending UNSUBACK") > strings.LastIndex(packets, "Sending SUBACK")
			})
		}
		s.publish(connection, "a/1", "forgotten")
		testbed.Eventually(s, "forget", func() bool { return s.Control(s.Context(), "hot", "forget") == nil })
		s.publish(connection, "a/1", "unsubscribed")
		if s.start(head); len(s.Status().Triggers) > 0 {
			s.Fatalf("there is still %+v", s.Status().Triggers)
		}
		s.reload(head + hot + out)
		s.ready()
		s.publish(connection, "a/1", "new")
		s.expect(append(kept, "new")...)
		s.await("hot", "new counts", func(t engine.TriggerStatus) bool { return t.Received == 1 })
	})
}

func TestEditingEnabledOverridesACommand(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	off := local + out + "triggers: {hot: {topic: a/+, decode: string, service: out, enabled: false}, draft: {enabled: false}}"
	s.start(off)
	s.publish("local", "a/1", "never subscribed")
	if err := s.Control(t.Context(), "draft", "enable"); err == nil || !strings.Contains(err.Error(), "topic") {
		t.Errorf("enabling an incomplete trigger gave %v", err)
	}
	check(t, s.Control(t.Context(), "hot", "enable"))
	s.reload(off)
	s.publish("local", "a/1", "1")
	s.expect("1")
	s.reload(local + hot + out)
	if s.reload(off); s.Status().Triggers["hot"].Mode != engine.Disabled {
		t.Error("the command outlived the edit")
	}
}

func TestReloadsUnderLoadLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	broker := testbed.StartMosquitto(t)
	s := newSite(t, broker.URL)
	// Each edition changes a trigger, a service or both, and closes a buffer.
	edition := func(n int) string {
		return fmt.Sprintf(`
connections: {plant: {url: '${BROKER}', client_id: edge}, load: {url: '${BROKER}', client_id: load, lifetime: none}}
triggers:
  edited:    {connection: plant, topic: a/+, qos: 2, decode: integer, where: value > -%d, service: [edited, out]}
  untouched: {connection: plant, topic: a/+, qos: 2, decode: integer, service: untouched}
  buffered:  {connection: plant, topic: a/+, qos: 2, decode: string, buffer: {size: %d, wait: 1s, delimiter: ","}, service: buffered}
services:
  edited:    {file: {path: edited.jsonl}, timeout: %ds}
  untouched: {file: {path: untouched.jsonl}}
  buffered:  {file: {path: buffered.jsonl}}
  out:       {go: {}}`, 1+n-n/3, 1000+n, 30+n-(n+1)/3)
	}
	s.start(edition(0))
	s.ready()
	testbed.Eventually(t, "the publisher", func() bool { return s.Status().Connections["load"].State })

	var want []string
	var load sync.WaitGroup
	reloading, done := context.WithCancel(t.Context())
	load.Go(func() {
		for reloading.Err() == nil {
			want = append(want, fmt.Sprint(len(want)))
			if err := s.Publish(t.Context(), "load", message.Publication{Topic: "a/1", Payload: []byte(want[len(want)-1]), QoS: 2}); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for n := range 100 {
		seen := len(s.out.got())
		s.reload(edition(n + 1))
		testbed.Eventually(t, "traffic", func() bool { return len(s.out.got()) > seen })
	}
	done()
	load.Wait()
	s.expect(want...)
	for _, file := range []string{"edited.jsonl", "untouched.jsonl"} {
		testbed.Eventually(t, file, func() bool { return len(s.lines(file)) >= len(want) })
		if got := s.lines(file); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s has %d lines for %d messages", file, len(got), len(want))
		}
	}
	joined := func() string { return strings.ReplaceAll(strings.Join(s.lines("buffered.jsonl"), ","), `"`, "") }
	testbed.Eventually(t, "the last buffer", func() bool { return strings.Count(joined(), ",") >= len(want)-1 })
	if got := joined(); got != strings.Join(want, ",") {
		t.Errorf("the buffers of %d messages hold %s", len(want), got)
	}
	if connects := strings.Count(broker.Log(), " as edge_"); connects != 3 {
		t.Errorf("the three triggers connected %d times", connects)
	}
}

func TestAReloadClosesOnlyTheBuffersOfEditedTriggers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	edition := func(size int) string {
		return local + out + fmt.Sprintf(`triggers:
  untouched: {topic: a, buffer: {size: 3, forward: count}, map: "reason + string(value)", service: out} # %d
  forwards:  {topic: a, buffer: {size: %[1]d, forward: count}, map: "reason + string(value)", service: out}
  discards:  {topic: a, buffer: {size: %[1]d, forward: count, on_edit: discard}, service: out}`, size)
	}
	s.start(edition(8))
	s.publish("local", "a", "1", "2")
	for name := range s.Status().Triggers {
		s.await(name, "an open buffer", func(t engine.TriggerStatus) bool { return t.Buffered == 2 })
	}
	s.reload(edition(9))
	s.expect("edit2")
	s.await("discards", "a count of the discarded", func(t engine.TriggerStatus) bool { return t.Discarded == 2 && t.Buffered+t.Calls == 0 })
	s.publish("local", "a", "3")
	s.expect("edit2", "size3")
}

func TestAReloadThatFailsChangesNothing(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer busy.Close()
	s := newSite(t, "")
	s.start(local + hot + out)
	s.ready()
	other := "triggers: {other: {topic: b, service: out}}\n"
	for want, text := range map[string]string{
		"in use":      "broker: {listen: 'mqtt://" + busy.Addr().String() + "'}\n" + other + out,
		"restart":     local + other + out + "data_dir: elsewhere",
		"no function": local + other + "services: {out: {go: {}}, unknown: {go: {}}}",
	} {
		err := s.Reload(t.Context(), s.parse(text))
		if status := s.Status(); err == nil || status.Config.State || !strings.Contains(status.Config.Error, want) || !status.Triggers["hot"].State {
			t.Errorf("want %q, got %v and %+v", want, err, status.Config)
		}
	}
	s.reload(local + hot + out)
	s.publish("local", "a/1", "1")
	if s.expect("1"); !s.Status().Config.State || len(s.Status().Triggers) != 1 {
		t.Errorf("the status is %+v", s.Status())
	}
}

func TestTheLargestBacklogWaitsFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.out.setDown(true)
	s.start(local + `limits: {disk: 20KiB}
triggers: {large: {topic: large, service: out}, small: {topic: small, decode: integer, service: file}}
services: {out: {go: {}, retry: {delay: 1ms, max_delay: 10ms}}, file: {file: {path: small.jsonl}}}`)
	sent := 0
	s.await("large", "the backlog to fill", func(status engine.TriggerStatus) bool {
		for range 20 {
			if s.Publish(t.Context(), "local", message.Publication{Topic: "large", Payload: []byte("x"), QoS: 1}) == nil {
				sent++
			}
		}
		return strings.Contains(status.Error, "limits.disk")
	})
	s.publish("local", "small", "1")
	testbed.Eventually(t, "the other trigger's line", func() bool { return len(s.lines("small.jsonl")) == 1 })
	s.out.setDown(false)
	s.await("large", "the backlog to drain", func(status engine.TriggerStatus) bool { return status.State && len(s.out.got()) == sent })
}

func TestRepliesGoOnlyWhereTheServiceAllows(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if string(body) == "bad" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = w.Write(append([]byte("re "), body...))
	}))
	defer server.Close()
	s := newSite(t, server.URL)
	s.start(local + `triggers:
  ask:    {topic: ask, service: erp}
  listen: {topic: [replies/#, valve], map: "string(correlation_data) + ' ' + text", service: out}
services: {out: {go: {}}, erp: {http: {url: '${BROKER}'}, reply: replies/#}}`)
	for _, request := range [][2]string{{"open", "valve"}, {"good", "replies/1"}, {"bad", "replies/1"}} {
		props := mqtt.Properties(nil).AddText(mqtt.ResponseTopic, request[1]).AddBytes(mqtt.CorrelationData, []byte("id"))
		check(t, s.Publish(t.Context(), "local", message.Publication{Topic: "ask", Payload: []byte(request[0]), QoS: 1, Props: props}))
	}
	testbed.Eventually(t, "two replies", func() bool { return len(s.out.got()) >= 2 })
	if got := s.out.got(); got[0] != "id re good" || !strings.HasPrefix(got[1], `id {"error":`) || !strings.Contains(got[1], "400") {
		t.Errorf("the replies are %q", got)
	}
}

func TestDeadLettersAreReplayedAndPurgedByIDAndTrigger(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.start(local + out + "triggers: {hot: {topic: a/+, decode: json, service: out}}")
	s.publish("local", "a/1", "p", "q", "r")
	s.await("hot", "three dead letters", func(t engine.TriggerStatus) bool { return t.Dead == 3 })
	letters, err := s.Letters(t.Context(), log.Query{Trigger: "hot"})
	check(t, err)
	if _, err := s.Letters(t.Context(), log.Query{Trigger: "hott"}); err == nil || !strings.Contains(err.Error(), "did you mean") {
		t.Errorf("an unknown trigger gave %v", err)
	}
	s.reload(local + hot + out)
	for _, q := range []log.Query{{ID: letters[1].ID}, {}} {
		if result, err := s.Replay(t.Context(), q, ""); err != nil || result.Replayed != 1 {
			t.Fatalf("%+v, %v", result, err)
		}
		if n, err := s.Purge(t.Context(), log.Query{ID: letters[0].ID}); (n == 1) != (q.ID != 0) || (err == nil) != (n == 1) {
			t.Fatalf("purged %d: %v", n, err)
		}
	}
	s.expect("q", "r")
}

func TestRunOnKeepsATriggerToItsNode(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.start(local + out + `node: edge1
triggers:
  here:  {topic: a, map: "'here'", service: out, run_on: edge1}
  there: {topic: a, map: "'there'", service: out, run_on: edge2}`)
	s.publish("local", "a", "1")
	s.expect("here")
	if status := s.Status().Triggers["there"]; !s.Ready() || status.Received != 0 || !strings.Contains(status.Error, "edge2") {
		t.Errorf("the status is %+v", status)
	}
}
