package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"time"
)

// tasks are what a person waits for at a terminal. Their rate counts items:
// triggers, tests or dead letters.
func tasks() []workload {
	task := func(name string, method func(*run) (sample, error), targets ...target) workload {
		return route(name, "tasks", func(w *workload) { w.method, w.alone = method, true }, targets...)
	}
	return []workload{
		task("check", func(r *run) (sample, error) { return r.offline("check", 1000*r.scale, "") }),
		task("test", func(r *run) (sample, error) { return r.offline("test", 1000*r.scale, "passed") }),
		task("dead-list", listLetters),
		task("dead-replay", replayLetters),
		task("idle", rest, writesNothing),
	}
}

// command runs Sluice in the run's folder to its end, and measures that process.
func (r *run) command(items int, args ...string) ([]byte, sample, error) {
	cmd := exec.CommandContext(r.ctx, r.program.path, args...)
	var out bytes.Buffer
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.dir, &out, &out
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, sample{}, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	// The peak that wait reports would include ours, from before the exec.
	var peak float64
	for ; len(ended) == 0; time.Sleep(time.Millisecond) {
		if used, err := usageOf(cmd.Process.Pid); err == nil {
			peak = max(peak, used.peak)
		}
	}
	if err := <-ended; err != nil {
		return nil, sample{}, fmt.Errorf("sluice %s: %w: %.500s", args[0], err, &out)
	}
	return out.Bytes(), sample{
		rate:   float64(items) / time.Since(start).Seconds(),
		cpu:    float64((cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Microseconds()) / float64(items),
		memory: peak / (1 << 20),
	}, nil
}

// offline runs a command on a config with n triggers, each with a test.
func (r *run) offline(command string, n int, want string) (sample, error) {
	var triggers, tests strings.Builder
	for i := range n {
		fmt.Fprintf(&triggers, "  t%d: {topic: plant/d%[1]d/telemetry, %s, %s, %s, service: out}\n", i, decodeJSON, whereHot, reshape)
		fmt.Fprintf(&tests, "  - name: hot%d\n    steps:\n      - publish: {topic: plant/d%[1]d/telemetry, payload: {device: d, seq: 1, temp: 30}}\n"+
			"      - expect: {service: out, value: {device: d, seq: 1, temp: 30}}\n", i)
	}
	config := "broker: {}\nservices: {out: {log: {}}}\ntriggers:\n" + triggers.String() + "tests:\n" + tests.String()
	if err := os.WriteFile(filepath.Join(r.dir, "sluice.yaml"), []byte(config), 0o644); err != nil {
		return sample{}, err
	}
	out, s, err := r.command(n, command)
	if err == nil && !bytes.Contains(out, []byte(want)) {
		err = fmt.Errorf("sluice %s printed %.500s", command, out)
	}
	return s, err
}

// mistake is in the stage that letters makes every message fail at.
const mistake = "value.status + "

// letters starts Sluice, and gives it dead letters.
func (r *run) letters() (c *consumer, total int, err error) {
	r.Stages = []string{decodeJSON, strings.Replace(whereHot, "value.", mistake+"value.", 1), reshape}
	c, err = r.consumer()
	if err != nil {
		return nil, 0, err
	}
	total = 100_000 * r.scale
	r.feed.allow(total)
	return c, total, r.await("dead letters", func() (int, bool, error) {
		var status struct{ Triggers map[string]struct{ Dead int } }
		out, _, err := r.command(1, "status", "--json")
		if err != nil {
			return 0, false, nil // The API is not up yet.
		}
		err = json.Unmarshal(out, &status)
		return status.Triggers["t0"].Dead, status.Triggers["t0"].Dead == total, err
	})
}

// listLetters gives the CPU time of Sluice and of the command together.
func listLetters(r *run) (sample, error) {
	c, total, err := r.letters()
	if err != nil {
		return sample{}, err
	}
	before, err := c.usage()
	if err != nil {
		return sample{}, err
	}
	out, s, err := r.command(total, "dead", "list", "--json")
	if listed := bytes.Count(out, []byte(`"error"`)); err == nil && listed != total {
		err = fmt.Errorf("%d of %d dead letters were listed", listed, total)
	}
	after, failure := c.usage()
	s.cpu += (after.cpu - before.cpu) * 1e6 / float64(total)
	return s, errors.Join(err, failure)
}

func replayLetters(r *run) (sample, error) {
	c, total, err := r.letters()
	if err != nil {
		return sample{}, err
	}
	path := filepath.Join(r.dir, "sluice.yaml")
	config, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, bytes.Replace(config, []byte(mistake), nil, 1), 0o644)
	}
	if err == nil {
		_, _, err = r.command(1, "reload")
	}
	if err != nil {
		return sample{}, err
	}
	return r.timed(c.process, func(func() (int, error)) (int, error) {
		_, _, err := r.command(total, "dead", "replay", "--all")
		return total, err
	}, c.output)
}

// rest measures Sluice with nothing to do after a burst. Its figures are for
// each second, not each message.
func rest(r *run) (sample, error) {
	const settling, resting = 3 * time.Second, 10 * time.Second
	c, err := r.consumer()
	if err == nil {
		_, err = r.flood(c.output.count)
	}
	if err != nil {
		return sample{}, err
	}
	time.Sleep(settling)
	before, err := c.usage()
	time.Sleep(resting)
	after, failure := c.usage()
	return sample{
		cpu: (after.cpu - before.cpu) * 1e6 / resting.Seconds(), written: (after.written - before.written) / resting.Seconds(),
	}, errors.Join(err, failure)
}

func writesNothing(_ results, own *result) (verdict, bool) {
	s := own.median()
	return verdict{"writes nothing", fmt.Sprintf("%.0f bytes and %.1f ms of CPU a second", s.written, s.cpu/1000), s.written == 0}, true
}
