package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// StartInfluxDB starts Debian's InfluxDB 1 until the test ends, and gives its URL.
func StartInfluxDB(t testing.TB) string {
	t.Helper()
	program, dir, address := Program(t, "influxd"), t.TempDir(), fmt.Sprintf("127.0.0.1:%d", FreePort(t))
	config := filepath.Join(dir, "influxdb.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `
reporting-enabled = false
reporting-disabled = true
bind-address = "127.0.0.1:0"
[meta]
dir = %q
[data]
dir = %q
wal-dir = %q
[monitor]
store-enabled = false
[http]
bind-address = %q
`, filepath.Join(dir, "meta"), filepath.Join(dir, "data"), filepath.Join(dir, "wal"), address), 0o600))
	logPath := filepath.Join(dir, "log")
	p, running := StartServer(t, exec.Command(program, "-config", config), logPath, func(log string) bool {
		return strings.Contains(log, "Listening for signals")
	})
	t.Cleanup(func() { p.End(os.Kill) })
	if !running {
		t.Fatalf("InfluxDB did not start:\n%s", ReadLog(logPath))
	}
	return "http://" + address
}
