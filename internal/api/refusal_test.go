package api

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/storage/sqlite"
	"sluice/internal/testing/testbed"
)

func TestEachKindOfFailureHasItsStatus(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	text := fmt.Sprintf("connections: {up: {url: '%s'}, down: {url: 'mqtt://127.0.0.1:%d'}}",
		testbed.StartMosquitto(t, "retain_available false").URL, testbed.FreePort(t))
	cfg, err := config.Parse(filepath.Join(dir, "sluice.yaml"), []byte(text), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	e, err := engine.New(t.Context(), cfg, engine.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if err := os.WriteFile(filepath.Join(dir, sqlite.File), make([]byte, 100_000), 0o600); err != nil {
		t.Fatal(err)
	}
	_, damaged := sqlite.Open(t.Context(), dir)
	retained := message.Publication{Topic: "a", QoS: 1, Retain: true}

	for _, row := range []struct {
		name string
		err  error
		want int
	}{
		{"an unknown name", e.Publish(t.Context(), "other", retained), 404},
		{"a refused message", e.Publish(t.Context(), "up", retained), 422},
		{"a broker that is down", e.Publish(t.Context(), "down", retained), 503},
		{"no answer in time", context.DeadlineExceeded, 503},
		{"a damaged store", damaged, 500},
	} {
		if got, ok := errors.AsType[huma.StatusError](refusal(row.err)); !ok || got.GetStatus() != row.want {
			t.Errorf("%s (%v) does not give %d", row.name, row.err, row.want)
		}
	}
}
