package config_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/config"
)

func TestAFileThatTheConfigReadsIsWatchedAndInTheFingerprint(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		save := func(name, text string) {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		path := filepath.Join(dir, "sluice.yaml")
		fingerprint := func() string {
			c, err := config.Load(path, config.Options{})
			if err != nil {
				t.Fatal(err)
			}
			return c.Services[0].Value.Fingerprint()
		}
		save("sluice.yaml", `services: {s: {log: {text: '{{ decode(payload, {protobuf: {file: "a.proto", message: "B"}}) }}'}}}`)
		save("a.proto", `syntax = "proto3"; import "b.proto";`)
		save("b.proto", `syntax = "proto3"; message B {}`)
		before, changes, watcher := fingerprint(), make(chan bool, 9), config.NewWatcher(path, config.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go watcher.Run(ctx, func() { changes <- true })
		save("b.proto", `syntax = "proto3"; message B { int32 n = 1; }`)
		time.Sleep(time.Minute)
		if len(changes) != 1 || fingerprint() == before {
			t.Errorf("the edit was seen %d times, and the fingerprint went from %s to %s", len(changes), before, fingerprint())
		}
	})
}
