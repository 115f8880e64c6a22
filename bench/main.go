// Bench measures the real Sluice binary beside a hand-written baseline and its
// peers, on Linux. Programs take turns, and a run counts only if its output is
// exactly what the stream must cause. See README.md in this folder.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	runs     int
	duration time.Duration
	patience time.Duration
	seed     uint64
	backlog  int // MiB
	scale    int
	recorded int // messages
	keys     int
	pace     bool
	dir      string
	profile  string
	postgres postgres
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := bench(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func bench(ctx context.Context) (err error) {
	var o options
	flag.IntVar(&o.runs, "runs", 3, "runs of each program in each workload")
	seconds := flag.Float64("seconds", 3, "how long each run feeds messages")
	flag.DurationVar(&o.patience, "patience", 20*time.Second, "fail a run that makes no progress for this long")
	flag.Uint64Var(&o.seed, "seed", 1, "of the first run's stream; each further run takes the next")
	flag.IntVar(&o.backlog, "backlog", 2048, "`MiB` of messages in the drain workload")
	flag.IntVar(&o.recorded, "recorded", 10_000_000, "`messages` in the history workloads")
	flag.IntVar(&o.keys, "keys", 1_000_000, "in the keys workloads")
	flag.BoolVar(&o.pace, "pace", false, "keep the feed only a little ahead of Sluice's output, as it is for other programs")
	flag.IntVar(&o.scale, "scale", 1, "multiplies the size of the tasks")
	flag.StringVar(&o.dir, "dir", "/var/tmp", "a `folder` on the disk to measure")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of Sluice's last run to this `file`")
	svg := flag.String("svg", "", "write a chart to this `file`")
	only := flag.String("programs", "", "run only these, as in sluice,baseline (default: all that have a path)")
	known := programs()
	for i := range known {
		switch p := &known[i]; p.name {
		case sluice, baseline:
			flag.StringVar(&p.path, p.name, "", "`path` of the program (default: build it)")
		case mosquitto:
			installed, _ := exec.LookPath(mosquitto)
			flag.StringVar(&p.path, p.name, installed, "`path` of the program")
		case former:
			flag.StringVar(&p.path, p.name, "", "`path` of another build of Sluice, to compare with")
		case bare:
		default:
			flag.StringVar(&p.path, p.name, "", "`path` of the peer")
		}
	}
	flag.Parse()
	o.duration = time.Duration(*seconds * float64(time.Second))
	if o.runs < 1 || o.duration < 100*time.Millisecond {
		return errors.New("-runs must be at least 1, and -seconds at least 0.1")
	}
	work, err := pick(flag.Args())
	if err != nil {
		return err
	}
	if o.profile != "" {
		o.profile, err = filepath.Abs(o.profile)
		if err != nil {
			return err
		}
	}
	o.dir, err = filepath.Abs(o.dir)
	if err != nil {
		return err
	}
	o.postgres.parent = o.dir
	o.dir, err = os.MkdirTemp(o.dir, "sluice-bench")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.postgres.stop(), os.RemoveAll(o.dir)) }()
	chosen, err := prepare(ctx, known, *only, o.dir)
	if err != nil {
		return err
	}

	all := compare(ctx, &o, work, chosen)
	all.writeTables(os.Stdout)
	if *svg != "" {
		if err := os.WriteFile(*svg, all.chart(), 0o644); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(all, func(r *result) bool { return r.failed }) {
		return errors.New("some runs failed")
	}
	return ctx.Err()
}

// prepare returns the programs to run, each with an absolute path. It builds
// ours into dir unless they were given.
func prepare(ctx context.Context, known []program, only, dir string) ([]program, error) {
	names := strings.FieldsFunc(only, func(c rune) bool { return c == ',' || c == ' ' })
	for _, name := range names {
		if !slices.ContainsFunc(known, func(p program) bool { return p.name == name }) {
			return nil, fmt.Errorf("-programs: no program %q", name)
		}
	}
	sources := map[string]string{sluice: "sluice/cmd/sluice", baseline: "sluice/bench/baseline"}
	var chosen []program
	for _, p := range known {
		var err error
		switch {
		case len(names) > 0 && !slices.Contains(names, p.name):
			continue
		case p.name == bare:
		case p.path != "":
			p.path, err = filepath.Abs(p.path)
		case sources[p.name] != "":
			p.path = filepath.Join(dir, p.name)
			err = build(ctx, sources[p.name], p.path)
		case len(names) > 0:
			err = fmt.Errorf("give its path with -%s", p.name)
		default:
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		chosen = append(chosen, p)
	}
	return chosen, nil
}

func build(ctx context.Context, source, path string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, source)
	if !strings.HasPrefix(source, "sluice/bench/") {
		cmd.Dir = ".." // Sluice is built with its own module's dependencies
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return cmd.Run()
}

// compare goes through all workloads and programs once for each run, so that a slow
// spell of the machine falls on all that are compared. One that fails a run is out
// of that workload.
func compare(ctx context.Context, o *options, work []workload, programs []program) results {
	var all results
	for _, w := range work {
		for _, p := range programs {
			if p.does(w) {
				all = append(all, &result{workload: w, program: p})
			}
		}
	}
	for i := range o.runs {
		for _, r := range all {
			if ctx.Err() != nil {
				return all
			}
			if r.failed || r.workload.once && i > 0 {
				continue
			}
			start := time.Now()
			s, err := measure(ctx, o, r.workload, r.program, o.seed+uint64(i))
			r.failed = err != nil
			if r.failed {
				fmt.Fprintf(os.Stderr, "%s, %s: %v\n", r.workload.name, r.program.name, err)
				continue
			}
			r.samples = append(r.samples, s)
			fmt.Fprintf(os.Stderr, "%-24s %-9s %4.1f s %10s\n", r.workload.name, r.program.name, time.Since(start).Seconds(), figure(s.rate))
		}
	}
	return all
}
