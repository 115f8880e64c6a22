package main

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"text/template"
)

// The programs that are not peers.
const (
	sluice    = "sluice"
	former    = "former" // another build of Sluice
	baseline  = "baseline"
	bare      = "bare" // a loop that only writes rows to a database
	mosquitto = "mosquitto"
	flashMQ   = "flashmq"
)

// A program is one of those that are measured side by side.
type program struct {
	name  string
	path  string
	peer  bool
	kinds []string // of work that it does; nil means every kind
	// configs maps each file in the run's folder to its template in configs/.
	configs map[string]string
	folders []string // that it expects to find
	args    func(r *run, j job) []string
	// unflushed is how many results it may hold back from a file until it stops.
	// They count as written, and are checked after it has stopped.
	unflushed int
}

func fixed(args ...string) func(*run, job) []string {
	return func(*run, job) []string { return args }
}

func programs() []program {
	return []program{
		{name: sluice, configs: map[string]string{"sluice.yaml": "sluice.yaml"}, args: func(r *run, j job) []string {
			if r.profile != "" && j.folder == "" {
				return []string{"run", "--cpuprofile", r.profile}
			}
			return []string{"run"}
		}},
		{
			name: former, kinds: []string{"route", "window", "bridge", "http", "postgres", "sqlite", "broker"},
			args: fixed("run"), configs: map[string]string{"sluice.yaml": "sluice.yaml"},
		},
		{name: baseline, kinds: []string{"route", "window", "bridge", "http"}, args: func(_ *run, j job) []string {
			return []string{j.Kind, j.Broker, j.Target}
		}},
		{name: bare, kinds: []string{"postgres", "sqlite"}},
		{
			name: "ekuiper", peer: true, kinds: []string{"route", "window", "bridge", "http"}, args: fixed(),
			folders: []string{"etc", "etc/sources", "etc/sinks", "etc/multilingual", "data", "log", "plugins"}, unflushed: 150,
			configs: map[string]string{
				"etc/kuiper.yaml": "ekuiper.yaml", "etc/mqtt_source.yaml": "ekuiper-mqtt.yaml", "data/init.json": "ekuiper-rules.json",
			},
		},
		{
			name: "node-red", peer: true, kinds: []string{"route", "window", "bridge", "http"},
			args:    fixed("--userDir", ".", "--settings", "./settings.js", "flows.json"),
			configs: map[string]string{"settings.js": "node-red.js", "flows.json": "node-red.json"},
		},
		{
			name: "telegraf", peer: true, kinds: []string{"route", "bridge", "http"},
			args: fixed("--config", "telegraf.conf"), configs: map[string]string{"telegraf.conf": "telegraf.conf"},
		},
		{
			name: "bento", peer: true, kinds: []string{"route", "bridge", "http"},
			args: fixed("-c", "bento.yaml"), configs: map[string]string{"bento.yaml": "bento.yaml"},
		},
		{
			name: mosquitto, kinds: []string{"broker"},
			args: fixed("-c", "mosquitto.conf"), configs: map[string]string{"mosquitto.conf": "mosquitto.conf"},
		},
		{
			name: flashMQ, kinds: []string{"broker"},
			args: fixed("--config-file", "flashmq.conf"), configs: map[string]string{"flashmq.conf": "flashmq.conf"},
		},
	}
}

func (p program) does(w workload) bool {
	if w.only != nil && p.name != sluice {
		return p.name == former && !w.alone || slices.Contains(w.only, p.name)
	}
	return p.name == sluice || !w.alone && slices.Contains(p.kinds, w.Kind)
}

func (p program) isSluice() bool { return p.name == sluice || p.name == former }

// A job is what the config templates see.
type job struct {
	workload
	Broker string // host:port of the feeder, or for a broker to listen on
	Target string // the output: a path, host:port or database URL
	Spare  int    // a free port
	Hook   int    // the port on which to take webhooks
	Path   string // of the program

	Node   string   // its name in a cluster
	NATS   []string // the URLs of that cluster's servers
	folder string   // within the run's, for a node after the first
}

// Topic is the filter that takes all messages.
func (j job) Topic() string { return cmp.Or(j.Filter, "plant/+/telemetry") }

func (j job) Scheme() string { return j.scheme }
func (j job) QoS() byte      { return j.qos }
func (j job) Window() int    { return j.window }
func (j job) Devices() int   { return j.devices }
func (j job) Triggers() int  { return j.triggers }

func (j job) Port() (string, error) {
	_, port, err := net.SplitHostPort(j.Broker)
	return port, err
}

//go:embed configs
var configs embed.FS

// start writes the program's configs for the job, and starts it.
func (p program) start(r *run, j job) (*process, error) {
	var err error
	j.Spare, err = freePort()
	if err != nil {
		return nil, err
	}
	j.Path = p.path
	if j.files != nil {
		if err := j.files(r); err != nil {
			return nil, err
		}
	}
	dir := filepath.Join(r.dir, j.folder)
	for _, folder := range append([]string{"."}, p.folders...) {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
			return nil, err
		}
	}
	for name, source := range p.configs {
		// Most of these formats have a use of their own for {{ }}.
		t, err := template.New(source).Delims("<%", "%>").ParseFS(configs, "configs/"+source)
		if err != nil {
			return nil, err
		}
		var text bytes.Buffer
		if err := t.Execute(&text, j); err != nil {
			return nil, err
		}
		if err := os.WriteFile(filepath.Join(dir, name), text.Bytes(), 0o644); err != nil {
			return nil, fmt.Errorf("config of %s: %w", p.name, err)
		}
	}
	command := append([]string{p.path}, p.args(r, j)...)
	if j.embedded {
		command = []string{filepath.Join(r.options.dir, "embedded")}
		if err := build(r.ctx, "sluice/bench/embedded", command[0]); err != nil {
			return nil, err
		}
	}
	if j.syncDelay > 0 {
		// With -D the program keeps the process id, and only its syncs are stopped.
		command = append([]string{
			"strace", "-D", "-f", "--seccomp-bpf", "-o", os.DevNull, "-e", "trace=fsync,fdatasync",
			"-e", fmt.Sprint("inject=fsync,fdatasync:delay_enter=", j.syncDelay.Microseconds()),
		}, command...)
	} else if j.countsSyncs {
		command = append([]string{"strace", "-D", "-f", "--seccomp-bpf", "-o", syncsFile, "-e", "trace=fsync,fdatasync"}, command...)
	}
	started, err := r.spawn(dir, command[0], command[1:]...)
	if err == nil {
		started.console = j.Spare
	}
	return started, err
}
