package trigger_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/trigger"
	"sluice/internal/trigger/stage"
)

// noon is 2030-01-01T12:00:00Z.
const noon = 1893499200 * int64(time.Second)

func load(yaml string) (*trigger.Config, *setting.Checker) {
	k := setting.NewChecker(".")
	k.Declare("connection", "plant")
	k.Declare("service", "out", "side")
	var c trigger.Config
	setting.Decode(setting.Parse("t.yaml", []byte(yaml), k), &c, k)
	c.Check(k)
	return &c, k
}

func stages(tb testing.TB, yaml string) *trigger.Config {
	tb.Helper()
	c, k := load("topic: '#'\nservice: out\n" + yaml)
	if err := k.Err(); err != nil {
		tb.Fatalf("%v\nin\n%s", err, yaml)
	}
	return c
}

func placeholder(tb testing.TB, source string) *expression.Program {
	tb.Helper()
	k := setting.NewChecker(".")
	p := expression.CompileText(source, setting.Pos{}, expression.Options{Vars: expression.ServiceVars}, k)
	if err := k.Err(); err != nil {
		tb.Fatal(err)
	}
	return p
}

// rig drives a Logic as its runner does, and keeps what it would store.
type rig struct {
	tb      testing.TB
	config  *trigger.Config
	options trigger.LogicOptions
	logic   *trigger.Logic
	now     message.Stamp
	states  [][]byte
	calls   []message.Call
	// to has the services of every call so far.
	to      []string
	letters []message.Call
	errors  []string
}

func newRig(tb testing.TB, yaml string, o trigger.LogicOptions) *rig {
	tb.Helper()
	r := &rig{tb: tb, config: stages(tb, yaml), options: o, now: message.Stamp{Wall: noon, Steady: 7e12, Listening: 3e9}}
	r.boot()
	return r
}

func (r *rig) copy(c *message.Call) (kept message.Call) {
	if err := kept.Unmarshal(c.Marshal()); err != nil {
		r.tb.Fatal(err)
	}
	return kept
}

func (r *rig) Call(c *message.Call, services []string) {
	r.calls, r.to = append(r.calls, r.copy(c)), append(r.to, strings.Join(services, "+"))
}

// replay gives a call to the service that missed it, and any other letter to all.
func (r *rig) replay(letter *message.Call) {
	service := ""
	if letter.ID.N > 0 {
		service = "out"
	}
	r.logic.Replay(letter, service, r)
}

// filling gives the service `out` these placeholders.
func filling(placeholders ...*expression.Program) trigger.LogicOptions {
	return trigger.LogicOptions{Services: map[string]stage.Service{"out": {Placeholders: placeholders}}}
}

func (r *rig) Dead(c *message.Call, err error) {
	r.letters, r.errors = append(r.letters, r.copy(c)), append(r.errors, err.Error())
}

func (r *rig) boot() {
	r.restore()
	r.logic.Advance(r.now, r)
}

// restore starts again from what was stored, and leaves the clock there.
func (r *rig) restore() {
	r.logic = trigger.NewLogic(r.config, r.options)
	for _, state := range r.states {
		if err := r.logic.Restore(state); err != nil {
			r.tb.Fatal(err)
		}
	}
	r.logic.Start(time.Unix(0, r.now.Wall), r)
}

func (r *rig) commit() {
	for r.logic.Dirty() {
		r.states = append(r.states, r.logic.AppendState(nil, false))
	}
}

func (r *rig) snapshot() {
	r.states = [][]byte{r.logic.AppendState(nil, true)}
	r.commit()
}

func (r *rig) restart() {
	r.commit()
	r.boot()
}

func (r *rig) edit(yaml string) {
	r.tb.Helper()
	r.config = stages(r.tb, yaml)
	r.restart()
}

// send hands over messages, and then overwrites them, as a reused buffer would.
func (r *rig) send(topic string, payloads ...string) {
	for _, payload := range payloads {
		m := message.Message{Topic: topic, Payload: []byte(payload), QoS: 1}
		r.logic.Handle(&m, r)
		clear(m.Payload)
	}
}

func (r *rig) pass(d time.Duration) {
	r.now.Listening += int64(d)
	r.passOffline(d)
}

func (r *rig) passOffline(d time.Duration) {
	r.now.Wall += int64(d)
	r.now.Steady += int64(d)
	r.logic.Advance(r.now, r)
}

// values gives those of the calls, from the nth on.
func (r *rig) values(n int) (values []string) {
	for _, c := range r.calls[n:] {
		values = append(values, string(c.Value.Data))
	}
	return values
}

// want checks the values of the calls since it was last used.
func (r *rig) want(values ...string) []message.Call {
	r.tb.Helper()
	if got := r.values(0); !slices.Equal(got, values) {
		r.tb.Fatalf("got  %q\nwant %q\ndead letters: %q", got, values, r.errors)
	}
	calls := r.calls
	r.calls = nil
	return calls
}

// wantDead checks a part of each error since it was last used.
func (r *rig) wantDead(parts ...string) []message.Call {
	r.tb.Helper()
	if !slices.EqualFunc(r.errors, parts, strings.Contains) {
		r.tb.Fatalf("dead letters %q, want %q", r.errors, parts)
	}
	letters := r.letters
	r.letters, r.errors = nil, nil
	return letters
}

// at is a reading whose own time is some seconds after noon.
func at(seconds, v int) string {
	return fmt.Sprintf(`{"ts":%d,"v":%d}`, noon/int64(time.Second)+int64(seconds), v)
}
