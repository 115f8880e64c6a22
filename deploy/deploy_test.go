//go:build unix

// Package deploy_test checks the three-node example.
package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.WithBinary(m)) }

func TestAPreparedFolderSuitsBothPrograms(t *testing.T) {
	t.Parallel()
	testbed.Program(t, "openssl")
	nats, err := natstest.Program()
	if err != nil {
		t.Fatal(err)
	}
	run := func(dir, want, program string, args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "NODE=b", "ADDRESS=127.0.0.2")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	folder := t.TempDir()
	run(".", "", "sh", "-n", "local.sh")
	run(".", "", "sh", "prepare.sh", folder, "b=127.0.0.2")
	machine := filepath.Join(folder, "b")
	for _, purpose := range []string{"sslclient", "sslserver"} {
		run(machine, "OK", "openssl", "verify", "-CAfile", "ca.pem", "-purpose", purpose, "-verify_ip", "127.0.0.2", "node.pem")
	}
	run(machine, "is valid", nats, "-t", "-c", "nats.conf")
	run(machine, "three readings", os.Getenv("SLUICE_BINARY"), "test")
}
