package opcua_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"sluice/internal/testing/testbed"
)

var loadSeconds = flag.Int("load", 0, "measure 10,000 points that change each second, for this many seconds")

// A trigger writes every change to a file, which shows that none is missed. Its work is in the measurement.
func TestTenThousandPointsChangeEachSecond(t *testing.T) {
	if *loadSeconds == 0 {
		t.Skip("give -load SECONDS")
	}
	const count = 10_000
	s := site{startPLC(t, map[string]any{"limits": false}), t.TempDir()}
	s.testTrust(t)
	s.do(t, "addTags", count)
	out := filepath.Join(t.TempDir(), "changes.txt")
	config := fmt.Appendf(nil, `
servers:
  press: {opcua: {url: %q, trust: %q}}
triggers:
  all: {on: points.*.changed, decode: json, map: 'value.name + " " + string(value.value)', service: out}
services:
  out: {file: {path: %q}}
points:
`, s.address, s.certificate, out)
	for i := range count {
		config = fmt.Appendf(config, "  tag%d: {opcua: {server: press, node: \"nsu=urn:press;s=tag%[1]d\"}}\n", i)
	}
	sluice := s.sluice(t, string(config))
	sluice.Start()
	sluice.WaitReady()
	var text []byte
	defer func() { t.Logf("the file has %d lines", bytes.Count(text, []byte("\n"))) }()
	awaitLines := func(lines int) {
		testbed.Eventually(t, fmt.Sprint(lines, " lines"), func() bool {
			time.Sleep(200 * time.Millisecond)
			text, _ = os.ReadFile(out)
			return bytes.Count(text, []byte("\n")) >= lines
		})
	}
	process, err := procfs.NewProc(sluice.PID())
	must(t, err)
	awaitLines(count)
	before, err := process.Stat()
	must(t, err)
	s.do(t, "countUp", count, *loadSeconds)
	time.Sleep(time.Duration(*loadSeconds) * time.Second)
	awaitLines(count * (*loadSeconds + 1))
	after, err := process.Stat()
	must(t, err)

	next := map[string]int{}
	for line := range strings.Lines(string(text)) {
		name, n, _ := strings.Cut(strings.Trim(line, "\"\n"), " ")
		if n != strconv.Itoa(next[name]) {
			t.Fatalf("%s is %s, want %d", name, n, next[name])
		}
		next[name]++
	}
	cores := (after.CPUTime() - before.CPUTime()) / float64(*loadSeconds)
	t.Logf("%d changes, none missed, in %.3f of a core and %d MiB", count**loadSeconds, cores, after.ResidentMemory()>>20)
	if cores >= 0.25 {
		t.Error("want under a quarter of a core")
	}
}
