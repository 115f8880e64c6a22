package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// A result is all runs of one program in one workload.
type result struct {
	workload workload
	program  program
	samples  []sample
	failed   bool
}

func (r *result) ok() bool { return !r.failed && len(r.samples) > 0 }

type results []*result

// find returns nil unless the program has done the workload without failing.
func (all results) find(workload, program string) *result {
	for _, r := range all {
		if r.workload.name == workload && r.program.name == program && r.ok() {
			return r
		}
	}
	return nil
}

func percentile[T cmp.Ordered](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*p/100]
}

func over[T cmp.Ordered](samples []sample, p int, field func(sample) T) T {
	values := make([]T, len(samples))
	for i, s := range samples {
		values[i] = field(s)
	}
	return percentile(values, p)
}

func rate(s sample) float64 { return s.rate }

// median takes the median of each figure on its own.
func (r *result) median() sample {
	return sample{
		rate:       over(r.samples, 50, rate),
		cpu:        over(r.samples, 50, func(s sample) float64 { return s.cpu }),
		memory:     over(r.samples, 50, func(s sample) float64 { return s.memory }),
		written:    over(r.samples, 50, func(s sample) float64 { return s.written }),
		syncs:      over(r.samples, 50, func(s sample) float64 { return s.syncs }),
		median:     over(r.samples, 50, func(s sample) time.Duration { return s.median }),
		p99:        over(r.samples, 50, func(s sample) time.Duration { return s.p99 }),
		sync:       over(r.samples, 50, func(s sample) time.Duration { return s.sync }),
		took:       over(r.samples, 50, func(s sample) time.Duration { return s.took }),
		subscribed: over(r.samples, 50, func(s sample) time.Duration { return s.subscribed }),
	}
}

// figure writes three significant digits, and nothing for what was not measured.
func figure(x float64) string {
	switch {
	case x == 0:
		return ""
	case x < 100:
		return fmt.Sprintf("%.3g", x)
	}
	unit := math.Pow10(int(math.Log10(x)) - 2)
	return humanize.Comma(int64(math.Round(x/unit) * unit))
}

// writeTables writes the figures and the verdicts as Markdown.
func (all results) writeTables(w io.Writer) {
	const columns = "| %-24s | %-9s | %10s | %22s | %6s | %5s | %10s |\n"
	fmt.Fprintf(w, columns, "workload", "program", "messages/s", "slowest to fastest run", "CPU µs", "MiB", "disk bytes")
	fmt.Fprintf(w, columns, "---", "---", "--:", "--:", "--:", "--:", "--:")
	for _, r := range all {
		if !r.ok() {
			fmt.Fprintf(w, columns, r.workload.name, r.program.name, "failed", "", "", "", "")
			continue
		}
		s, spread := r.median(), ""
		if len(r.samples) > 1 && s.rate > 0 {
			spread = figure(over(r.samples, 0, rate)) + " to " + figure(over(r.samples, 100, rate))
		}
		fmt.Fprintf(w, columns, r.workload.name, r.program.name, figure(s.rate), spread,
			figure(s.cpu), figure(math.Round(s.memory)), figure(math.Round(s.written)))
	}

	fmt.Fprint(w, "\n| workload | target | measured | met |\n| --- | --- | --- | --- |\n")
	for _, r := range all {
		if r.program.name != sluice || !r.ok() {
			continue
		}
		for _, judge := range r.workload.targets {
			if v, ok := judge(all, r); ok {
				fmt.Fprintf(w, "| %s | %s | %s | %s |\n", r.workload.name, v.aim, v.measured, map[bool]string{true: "yes", false: "**no**"}[v.met])
			}
		}
	}
}
