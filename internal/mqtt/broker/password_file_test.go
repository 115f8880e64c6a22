package broker_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"sluice/internal/mqtt"
)

func TestPasswordFileIsReadAtEachSignIn(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "password")
	b := start(t, users+fmt.Sprintf("  filed: {password_file: %q}", path))
	same(t, "with no file", b.dial().hello("", as("filed", "")), mqtt.NotAuthorized)
	for _, row := range []struct {
		content, password string
		want              mqtt.Reason
	}{
		{"first\n", "first", mqtt.Success},
		{"second\n", "first", mqtt.BadCredentials},
		{"second\n", "second", mqtt.Success},
		{"", "", mqtt.NotAuthorized},
		{"$6$hash", "$6$hash", mqtt.NotAuthorized},
	} {
		must(t, os.WriteFile(path, []byte(row.content), 0o600))
		same(t, row.password, b.dial().hello("", as("filed", row.password)), row.want)
	}
}
