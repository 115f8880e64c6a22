package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/engine"
	"sluice/internal/testing/testbed"
)

func TestASessionThatATriggerLeavesIsShownUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.StartMosquitto(t).URL)
	head := fmt.Sprintf("connections: {old: {url: '${BROKER}'}, new: {url: '%s'}}\n", testbed.StartMosquitto(t).URL) + out
	on := func(connection string) string {
		return head + "triggers: {hot: {connection: " + connection + ", topic: a, qos: 2, decode: string, service: out}}"
	}
	noticed := func(connection string) {
		t.Helper()
		s.ready()
		s.await("hot", "the notice", func(t engine.TriggerStatus) bool {
			return t.State && strings.Contains(t.Notice, "on connection "+connection) && strings.Contains(t.Notice, "forget hot")
		})
	}
	s.start(on("old"))
	s.ready()
	s.start(on("new"))
	noticed("old")
	s.publish("old", "a", "kept")
	s.reload(on("old"))
	s.expect("kept")
	noticed("new")

	s.publish("new", "a", "forgotten")
	check(t, s.Control(t.Context(), "hot", "forget"))
	if status := s.Status().Triggers["hot"]; status.Notice != "" || status.Received != 1 {
		t.Fatalf("the status is %+v", status)
	}
	s.reload(on("new"))
	noticed("old")
	s.publish("new", "a", "fresh")
	s.expect("kept", "fresh")
}

func TestForgettingAnOldNameSparesTheSessionThatWasTakenOver(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.StartMosquitto(t).URL)
	s.start(outside + hot + out)
	s.ready()
	s.start(outside + out + "triggers: {warm: {topic: a/+, qos: 2, decode: string, client_id: edge_hot, service: out}}")
	s.ready()
	check(t, s.Control(t.Context(), "warm", "disable"))
	s.publish("plant", "a/1", "queued")
	check(t, s.Control(t.Context(), "hot", "forget"))
	check(t, s.Control(t.Context(), "warm", "enable"))
	s.expect("queued")
}

func TestARenamedConnectionLeavesNoSessionBehind(t *testing.T) {
	t.Parallel()
	s := newSite(t, testbed.StartMosquitto(t).URL)
	s.start(outside + hot + out)
	s.ready()
	s.reload(strings.Replace(outside, "plant", "site", 1) + hot + out)
	if s.ready(); s.Status().Triggers["hot"].Notice != "" || s.Control(t.Context(), "hot", "forget") == nil {
		t.Fatalf("the status is %+v", s.Status().Triggers["hot"])
	}
}
