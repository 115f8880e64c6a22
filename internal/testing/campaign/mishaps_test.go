//go:build linux

package campaign_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/testing/testbed"
)

var fullSize = flag.Bool("full-size", false, "give TestALargeMessageStaysWithinTheMemoryLimit 7.9 MB and 512 MiB")

// startWithBroker runs a config on the embedded broker, and connects a client to that.
func startWithBroker(t *testing.T, config string) (*testbed.Sluice, paho.Client) {
	t.Helper()
	address := fmt.Sprint("127.0.0.1:", testbed.FreePort(t))
	sluice := testbed.StartSluice(t, fmt.Sprintf(
		"broker: {listen: ['mqtt://%s']}\nservices: {out: {file: {path: out.jsonl}}}\n%s", address, config))
	client := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://" + address))
	connected := client.Connect()
	connected.Wait()
	must(t, connected.Error())
	t.Cleanup(func() { client.Disconnect(0) })
	return sluice, client
}

func TestALargeMessageStaysWithinTheMemoryLimit(t *testing.T) {
	t.Parallel()
	items, limit := 200_000, 192
	if *fullSize {
		items, limit = 987_000, 512
	}
	config := fmt.Sprintf("limits: {memory: %dMiB}\ntriggers:\n", limit)
	for i := range 10 {
		config += fmt.Sprintf("  t%d: {topic: big, decode: json, map: 'len(value)', service: out}\n", i)
	}
	sluice, client := startWithBroker(t, config)
	client.Publish("big", 1, false, "["+strings.Repeat(`{"v":1},`, items-1)+`{"v":1}]`).Wait()
	testbed.Eventually(t, "every trigger's result", func() bool {
		out, _ := os.ReadFile(filepath.Join(sluice.Dir, "out.jsonl"))
		return strings.Count(string(out), fmt.Sprint(items)) >= 10
	})
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", sluice.PID()))
	must(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var peak int
	_, err = fmt.Sscan(line, &peak)
	must(t, err)
	t.Logf("the peak was %d MiB", peak>>10)
	if peak>>10 > limit {
		t.Errorf("that is above the limit of %d MiB", limit)
	}
}

func TestALargeMessageForTenTriggersIsStoredOnce(t *testing.T) {
	t.Parallel()
	config := "triggers:\n"
	for i := range 10 {
		config += fmt.Sprintf("  t%d: {topic: big, where: 'false', service: out}\n", i)
	}
	sluice, client := startWithBroker(t, config+"  whole: {topic: big, map: 'toBase64(value)[-8:]', service: out}\n")
	payload := make([]byte, 1<<20)
	_, _ = rand.Read(payload)
	copy(payload[len(payload)-4:], "ends")
	client.Publish("big", 2, false, payload).Wait()
	testbed.Eventually(t, "the end of the payload", func() bool {
		out, _ := os.ReadFile(filepath.Join(sluice.Dir, "out.jsonl"))
		return strings.Contains(string(out), "ZW5kcw==")
	})
	var stored int64
	for _, name := range []string{"sluice.db", "sluice.db-wal"} {
		info, err := os.Stat(filepath.Join(sluice.Data, name))
		must(t, err)
		stored += info.Size()
	}
	if stored > 8<<20 {
		t.Errorf("the store takes %d MiB", stored>>20)
	}
}

func TestARescuedStoreIsNotLeftBehind(t *testing.T) {
	t.Parallel()
	sluice, client := startWithBroker(t, "triggers: {all: {topic: t, service: out}}")
	sluice.Command("trigger", "suspend", "all")
	client.Publish("t", 1, false, "acknowledged").Wait()
	must(t, os.RemoveAll(sluice.Data))
	client.Publish("t", 1, false, "refused")
	testbed.Eventually(t, "the rescue", func() bool { return strings.Contains(sluice.Log(), "-rescued/") })
	client.Disconnect(0)
	if _, stderr, _ := sluice.Try("status"); !strings.Contains(stderr, "-rescued/") {
		t.Errorf("status says %q", stderr)
	}
	sluice.Kill()
	if _, stderr, code := sluice.Try("run"); code != 1 || !strings.Contains(stderr, "-rescued/") {
		t.Fatalf("run ended with %d and %q", code, stderr)
	}
	rescued, err := filepath.Glob(sluice.Data + "-rescued/*")
	must(t, err)
	must(t, os.MkdirAll(sluice.Data, 0o700))
	must(t, os.Rename(rescued[0], filepath.Join(sluice.Data, "sluice.db")))
	sluice.Start()
	sluice.WaitReady()
	sluice.Command("trigger", "resume", "all")
	testbed.Eventually(t, "the message", func() bool {
		out, _ := os.ReadFile(filepath.Join(sluice.Dir, "out.jsonl"))
		return strings.Count(string(out), "\n") == 1
	})
}

func TestNothingIsAcknowledgedWhileTheDataDirectoryIsAway(t *testing.T) {
	t.Parallel()
	sluice, client := startWithBroker(t, "triggers: {all: {topic: t, service: out}}")
	client.Publish("t", 1, false, "before").Wait()
	must(t, os.Rename(sluice.Data, sluice.Data+".moved"))
	during := client.Publish("t", 1, false, "during")
	testbed.Eventually(t, "the reason", func() bool { return strings.Contains(sluice.Log(), "the store takes no commits") })
	if during.WaitTimeout(time.Millisecond) {
		t.Fatalf("the message was answered, with %v", during.Error())
	}
	must(t, os.Rename(sluice.Data+".moved", sluice.Data))
	testbed.Eventually(t, "the message", func() bool {
		out, _ := os.ReadFile(filepath.Join(sluice.Dir, "out.jsonl"))
		return strings.Count(string(out), "\n") == 2 && during.WaitTimeout(time.Millisecond)
	})
}
