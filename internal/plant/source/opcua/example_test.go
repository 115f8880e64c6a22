package opcua_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/testing/testbed"
)

// testExample runs examples/opcua-plc.yaml between the server, PostgreSQL and Mosquitto's clients.
func (s site) testExample(t *testing.T) {
	example, err := os.ReadFile("../../../../examples/opcua-plc.yaml")
	must(t, err)
	database, port := testbed.StartPostgres(t), strconv.Itoa(testbed.FreePort(t))
	mosquitto := func(program string, args ...string) string {
		output, err := exec.Command(testbed.Program(t, program), append(args, "-h", "127.0.0.1", "-p", port)...).Output()
		must(t, err)
		return string(output)
	}
	sluice := s.sluice(t, strings.Replace(string(example), ":1883", ":"+port, 1))
	sluice.Env = []string{"PLC=" + s.address, "PLC_TRUST=" + s.certificate, "PLC_PASSWORD=open-sesame", "DATABASE=" + database.URL}
	sluice.Start()
	sluice.WaitReady()
	const topic = "acme/north/l1/press/"
	awaitTopic := func(name, text string) {
		testbed.Eventually(t, fmt.Sprint(name, " to have ", text), func() bool {
			return strings.Contains(mosquitto("mosquitto_sub", "-t", topic+name, "-C", "1", "-W", "30"), text)
		})
	}
	awaitTopic("force", `"value":12.5,"quality":"good"`)

	s.do(t, "set", "Count", 7, "Good", "2026-03-01T06:00:00Z")
	awaitTopic("count", `"at":"2026-03-01T06:00:00Z","value":7`)
	mosquitto("mosquitto_pub", "-t", topic+"setpoint/set", "-q", "1", "-m", "65.5")
	awaitTopic("setpoint", `"value":65.5`)
	expect(t, "the server's Setpoint", s.do(t, "get", "Setpoint"), "65.5")
	testbed.Eventually(t, "the table", func() bool { return strings.Contains(database.Query(t, "SELECT to_regclass('readings')"), "readings") })
	testbed.Eventually(t, "the rows", func() bool {
		rows := database.Query(t, "SELECT name, value FROM readings WHERE value = 65.5 OR at = '2026-03-01T06:00:00Z' ORDER BY at")
		return strings.TrimSpace(rows) == "count|7\nsetpoint|65.5"
	})
}
