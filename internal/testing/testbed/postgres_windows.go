package testbed

import "os/exec"

// On Windows the server runs as the user of the tests.
func unprivileged(*exec.Cmd) {}

func handOver(...string) error { return nil }
