//go:build unix

package campaign_test

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/testing/testbed"
)

func TestTheEmbeddedBrokersOfflineQueueSurvivesAKill(t *testing.T) {
	t.Parallel()
	port := strconv.Itoa(testbed.FreePort(t))
	client := func(name, input string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), testbed.Program(t, name), append([]string{"-h", "127.0.0.1", "-p", port, "-t", "a", "-q", "1"}, args...)...)
		cmd.Stdin = strings.NewReader(input)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", name, err, out)
		}
		return string(out)
	}
	var lines string
	for i := range 100 {
		lines += fmt.Sprintln(i)
	}
	s := testbed.StartSluice(t, "broker: {listen: ['mqtt://127.0.0.1:"+port+"']}")
	client("mosquitto_sub", "", "-i", "away", "-c", "-E")
	client("mosquitto_pub", lines, "-l")
	s.Kill()
	s.Start()
	s.WaitReady()
	if got := client("mosquitto_sub", "", "-i", "away", "-c", "-C", "100", "-W", "30"); got != lines {
		t.Errorf("the client got %q", got)
	}
}
