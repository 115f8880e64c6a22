package command_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"sluice/internal/device"
	"sluice/internal/message"
	"sluice/internal/mqtt/broker"
	"sluice/internal/service"
	"sluice/internal/service/command"
	"sluice/internal/service/servicetest"
	"sluice/internal/storage/sqlite"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachCallMakesItsCommandsOnce(t *testing.T) {
	t.Parallel()
	s, err := sqlite.Open(t.Context(), t.TempDir())
	must(t, err)
	defer s.Close()
	open := func() *device.Registry {
		r, err := device.Open(t.Context(), device.Options{Store: s, Logger: slog.New(slog.DiscardHandler), Broker: func() *broker.Broker { return nil }})
		must(t, err)
		return r
	}
	r := open()
	must(t, r.Users.Add(t.Context(), "ana", "correct horse"))
	_, err = r.Add(t.Context(), device.Spec{Name: "fan", User: "ana", Kind: device.Actuator})
	must(t, err)
	c := servicetest.Configure[command.Config](t, ".", `{device: "{{ value.to }}", set: {m1: value.a, module2: value.b}}`)
	calls := servicetest.NewStream("rule", 1, c.Placeholders()).Calls(t,
		`{"to":"fan","a":true,"b":2.5}`, `{}`, `{"to":"pump","a":1}`, `{"to":"fan","a":1,"b":[1]}`, `{"to":"fan","b":"x"}`)

	rejected := servicetest.Drain(t, command.New(c, "out", r), calls)
	servicetest.Failed(t, rejected[2], message.IsRejection, `no device named "pump"`)
	servicetest.Failed(t, rejected[3], message.IsRejection, "set.m2", "a number, text")

	r = open()
	again := command.New(c, "out", r)
	if stretch, err := again.Recall(t.Context(), calls); err != nil || stretch != (service.Stretch{Calls: 5, Taken: true}) {
		t.Errorf("it recalls %+v, %v", stretch, err)
	}
	servicetest.Deliver(t, again, calls)
	commands, err := r.Commands.List(t.Context(), "fan", 0, 10)
	must(t, err)
	got := ""
	for _, c := range commands {
		got += fmt.Sprintf("%s=%s ", c.Module, c.Value)
		if c.Caused.UnixNano() != calls[0].Time || c.Expires.Sub(c.Caused) != device.DefaultTTL {
			t.Errorf("the ttl of %+v does not count from its cause", c)
		}
	}
	if got != "m2=x m2=2.5 m1=1 " {
		t.Errorf("the commands are %s", got)
	}

	// A call that is made now, for a message that waited for hours, neither acts nor replaces a fresh command.
	late := servicetest.NewStream("late", 1, c.Placeholders()).Calls(t, `{"to":"fan","a":2}`, `{"to":"fan","a":3}`)
	late[0].Time, late[1].Time, late[1].Age = time.Now().UnixNano(), time.Now().UnixNano(), 2*time.Hour
	servicetest.Deliver(t, again, late)
	commands, err = r.Commands.List(t.Context(), "fan", 0, 2)
	must(t, err)
	if commands[0].State != device.Expired || commands[1].State != device.Queued {
		t.Errorf("the stale command is %s, and the fresh one %s", commands[0].State, commands[1].State)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	servicetest.Refuses[command.Config](t, map[string]string{
		`{device: my-fan, set: {m1: 1}}`:          "letters, digits and _",
		`{device: fan, set: {}}`:                  "set is empty",
		`{device: fan, set: {speed: 1}}`:          "speed is not a module",
		`{device: fan, set: {m1: 1, module1: 2}}`: "m1 is set twice",
	})
}
