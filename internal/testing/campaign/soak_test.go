//go:build linux

package campaign_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"
)

// TestSoak keeps one process under every fault but a kill, and checks that what
// it holds does not grow.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("it needs a length, as in -soak 20m")
	}
	c := newCampaign(t, true)
	gauges := []struct {
		name    string
		read    func() float64
		slack   float64
		samples []float64
	}{
		{name: "resident MiB", read: func() float64 { return c.metric("process_resident_memory_bytes") / (1 << 20) }, slack: 6},
		{name: "goroutines", read: func() float64 { return c.metric("go_goroutines") }, slack: 5},
		{name: "open files", read: func() float64 { return c.metric("process_open_fds") }, slack: 4},
		{name: "data directory MiB", read: func() float64 { return float64(dirSize(t, c.sluice.Data)) / (1 << 20) }, slack: 3},
	}
	for end := time.Now().Add(*soak); time.Now().Before(end); {
		c.suffer(pick(c.random, faults()...), false)
		c.waitReady()
		c.sleep(4 * time.Second)
		for i := range gauges {
			gauges[i].samples = append(gauges[i].samples, gauges[i].read())
		}
	}
	c.verify()
	c.report()
	for _, g := range gauges {
		var medians [4]float64
		for i := range medians {
			quarter := slices.Sorted(slices.Values(g.samples[i*len(g.samples)/4 : (i+1)*len(g.samples)/4]))
			medians[i] = quarter[len(quarter)/2]
		}
		t.Logf("%s: the medians of the four quarters are %.1f, and the most is %.1f", g.name, medians, slices.Max(g.samples))
		// The first quarter is for caches to fill.
		if medians[3] > medians[1]+g.slack {
			t.Errorf("%s grew", g.name)
		}
	}
}

func (s *site) metric(name string) float64 {
	s.t.Helper()
	_, body := s.sluice.Get("/metrics")
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(body)
	if found == nil {
		s.t.Fatalf("no %s in %s", name, body)
	}
	value, err := strconv.ParseFloat(string(found[1]), 64)
	must(s.t, err)
	return value
}

func dirSize(t *testing.T, dir string) (size int64) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}
