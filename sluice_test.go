package sluice_test

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice"
	"sluice/internal/testing/testbed"
)

func open(t *testing.T, services map[string]sluice.Func) (*sluice.Engine, error) {
	t.Helper()
	cfg, err := sluice.Parse(filepath.Join(t.TempDir(), "sluice.yaml"), []byte(`
console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers: {all: {topic: a, decode: string, service: mine}}
services: {mine: {go: {}, retry: {attempts: 1}}}
`))
	if err != nil {
		t.Fatal(err)
	}
	return sluice.Open(t.Context(), cfg, sluice.Options{Services: services, Logger: slog.New(slog.DiscardHandler)})
}

func TestErrorsDecideHowOftenACallIsTried(t *testing.T) {
	t.Parallel()
	calls := make(chan sluice.Call, 20)
	outages := 2
	e, err := open(t, map[string]sluice.Func{"mine": func(_ context.Context, c sluice.Call) error {
		calls <- c
		switch cause := errors.New("no"); string(c.Payload) {
		case "reject":
			return sluice.Reject(cause)
		case "panic":
			panic(cause)
		case "outage":
			if outages--; outages >= 0 {
				return cause
			}
		}
		return sluice.Fault(nil)
	}})
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- e.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	for _, payload := range []string{"reject", "panic", "outage", "last"} {
		if err := e.Publish(t.Context(), "local", "a", []byte(payload)); err != nil {
			t.Fatal(err)
		}
	}
	var tried []string
	ids := map[string]bool{}
	for !slices.Contains(tried, `"last"`) {
		c := testbed.Receive(t, "a call", calls)
		tried, ids[c.ID] = append(tried, string(c.Value)), true
	}
	if got, want := strings.Join(tried, " "), `"reject" "panic" "panic" "outage" "outage" "outage" "last"`; got != want || len(ids) != 4 {
		t.Errorf("tried %s under %d ids, want %s under 4", got, len(ids), want)
	}
}

func TestOpenWantsEveryFunction(t *testing.T) {
	t.Parallel()
	if _, err := open(t, nil); err == nil || !strings.Contains(err.Error(), "no function is registered") {
		t.Errorf("got %v", err)
	}
}
