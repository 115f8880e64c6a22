package jetstream

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/setting"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

func TestRefusedTokenIsReadAgain(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "token")
	write := func(token string) {
		if err := os.WriteFile(path, []byte(token), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("expired")
	urls := natstest.Start(t, 1, "authorization {token: renewed}").URLs
	store := connect(t, Config{NATS: urls, Name: "test", Token: setting.Credential{File: path}}, "a")
	testbed.Eventually(t, "the refusal", func() bool {
		_, err := store.Log(t.Context(), "a")
		return err != nil && strings.Contains(strings.ToLower(err.Error()), "authorization")
	})
	write("renewed")
	openLog(t, store)
}
