package trigger_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/trigger"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
)

func inOrder(items ...string) string {
	return "decode: json\nstages:\n- " + strings.Join(items, "\n- ")
}

func TestStagesInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, row := range []struct{ name, yaml, send, want string }{
		{"a counter", inOrder(`state: {set: {n: "(state.n ?? 0) + value"}}`, "map: state.n"), "1 2 3", "1 3 6"},
		{"a null leaves a variable", inOrder(`state: {set: {order: value.o}}`, "where: value.o == nil", "map: '[state.order, value.t]'"),
			`{"t":0} {"o":"a"} {"t":1} {"t":2} {"o":"b"} {"t":3}`, `[null,0] ["a",1] ["a",2] ["b",3]`},
		{"variables are set in order", inOrder(`state: {set: {before: state.now, now: value}}`, "map: state"), "1 2", `{"before":null,"now":1} {"before":1,"now":2}`},
		{"two state stages with their own keys", inOrder(`state: {by: value, set: {own: "(state.own ?? 0) + 1"}}`, `state: {set: {all: "(state.all ?? 0) + 1"}}`, "map: '[state.own, state.all]'"),
			"7 8 7", "[1,1] [1,2] [2,3]"},
		{"a map before a where", inOrder("map: value * 2", "where: value > 2", "map: value + 1"), "1 2", "5"},
		{"lists in lists", inOrder("each: value", "each: value.r", "map: '[parent.d, index, value]'"), `[{"d":1,"r":[5,6]},{"d":2,"r":[7]}]`, "[1,0,5] [1,1,6] [2,0,7]"},
		{"each after a buffer", inOrder("buffer: {size: 2}", "each: reverse(value)", "map: '[value, count]'"), "1 2", "[2,2] [1,2]"},
		{"two buffers", inOrder("buffer: {size: 2, forward: sum}", "buffer: {size: 2}"), "1 2 3 4", "[3,7]"},
		{"a buffer keeps the state and the message", inOrder("state: {set: {o: value.o}}", "buffer: {size: 2, of: value.v, forward: sum}", "map: '[value, state.o, message.v]'"),
			`{"o":"a","v":1} {"v":2}`, `[3,"a",2]`},
		{"a send leaves the message unchanged", inOrder("send: {to: side, when: value > 1, map: value * 10}", "map: value + 1"), "1 2", "2 20 3"},
		{"hysteresis", inOrder("watch: {raise: value > 80, clear: value < 75}", "map: '[value, message]'"), "77 81 77 82 74 79", "[true,81] [false,74]"},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, row.yaml, none{})
			for payload := range strings.FieldsSeq(row.send) {
				r.send("a", payload)
				r.restart()
			}
			r.want(strings.Fields(row.want)...)
			r.wantDead()
		})
	}
}

func TestCheckKnowsTheVariablesAtEachPlace(t *testing.T) {
	t.Parallel()
	for yaml, want := range map[string]string{
		inOrder("where: state.n > 1", "state: {set: {n: value}}"):          "in and after a state stage",
		inOrder("state: {set: {total: value}}", "map: state.totl"):         `did you mean "total"`,
		inOrder("where: held > 1", "watch: {}"):                            "after a watch",
		inOrder("map: id", "where: 'true'"):                                "in a service",
		inOrder("reorder: {within: 1s}"):                                   "put a time stage before it",
		inOrder("{where: 'true', map: value}"):                             "a dash of its own",
		inOrder("map: value") + "\nwhere: 'true'":                          "move where into that list",
		inOrder("watch: {of: value, raise: value}"):                        "take the place of `of`",
		inOrder("buffer: {size: 2, forward: increase}"):                    "every or cron",
		inOrder("buffer: {every: 1m, of: {a: value}, forward: {b: last}}"): "of has no field b",
		inOrder("state: {set: {n: value}}") + "\npartitions: 2":            "needs `by: topic`",
	} {
		if _, k := load("topic: '#'\nservice: out\n" + yaml); k.Err() == nil || !strings.Contains(k.Err().Error(), want) {
			t.Errorf("%s\ngives %v, want %q", yaml, k.Err(), want)
		}
	}
}

func TestNullResultIsADeadLetterUnlessTheServiceIgnoresIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder("send: {to: side, map: value.x}", "map: value.x"), trigger.LogicOptions{Services: map[string]stage.Service{"side": {IgnoresNull: true}}})
	r.send("a", "{}")
	r.want("null")
	r.wantDead("map: the whole result is null")
	if !slices.Equal(r.to, []string{"side"}) {
		t.Errorf("the calls went to %v", r.to)
	}
}

func TestReplayRepeatsNoEarlierEffect(t *testing.T) {
	t.Parallel()
	const count, side = `state: {set: {n: "(state.n ?? 0) + 1"}}`, "send: {to: side, map: state.n}"
	r := newRig(t, inOrder(count, side, "where: value > 1", "map: '[state.n, value]'"), none{})
	r.send("a", `"2"`, "3")
	missed := r.want("1", "2", "[2,3]")[0]
	inWhere := r.wantDead("where: ")[0]

	r.edit(inOrder(count, "send: {to: side, map: state.n * 10}", "where: number(value) > 1", "map: '[state.n, value]'"))
	r.to = nil
	r.replay(&inWhere)
	r.logic.Replay(&missed, "side", r)
	r.send("a", "0")
	r.want(`[1,"2"]`, "10", "30")
	if !slices.Equal(r.to, []string{"out", "side", "side"}) {
		t.Errorf("the calls went to %v", r.to)
	}
}

func TestFailedSendIsReplayedAloneAndTheMessageGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder("send: {to: side, map: value * 2}", "map: value"), none{})
	r.send("a", `"4"`)
	r.want("4")
	letter := r.wantDead("send: ")[0]
	r.edit(inOrder("send: {to: side, map: number(value) * 2}", "map: value"))
	r.replay(&letter)
	r.want("8")
}

func TestVariablesSurviveAnEditUnlessByChanges(t *testing.T) {
	t.Parallel()
	const n, show = `n: "(state.n ?? 0) + 1"`, "map: state.n"
	r := newRig(t, inOrder("state: {by: topic, set: {gone: value, "+n+"}}", show), none{})
	r.send("a", "5", "5")
	r.edit(inOrder("state: {by: topic, set: {"+n+", more: value}}", show))
	r.send("a", "5")
	r.edit(inOrder("state: {by: topic, set: {other: value}}", "state: {by: topic, set: {"+n+", more: value}}", show))
	r.send("a", "5")
	r.edit(inOrder("state: {by: value, set: {"+n+"}}", show))
	r.send("a", "5")
	r.want("1", "2", "3", "4", "1")
}

func TestStateExpiresAndHasLimits(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(`state: {by: topic, expire: 1m, set: {n: "(state.n ?? 0) + 1"}}`, "map: state.n"), trigger.LogicOptions{Limits: keyed.Limits{Keys: 2}})
	r.send("a", "0")
	r.pass(30 * time.Second)
	r.send("b", "0")
	r.send("c", "0")
	r.wantDead("set expire")
	r.passOffline(time.Hour)
	r.restart()
	r.pass(30 * time.Second)
	r.send("b", "0")
	r.send("a", "0")
	r.want("1", "1", "2", "1")
}

func TestReorder(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder("time: value.ts", "reorder: {by: topic, within: 30s}", "map: value.v"), none{})
	r.send("a", at(-50, 2), at(-60, 1), at(-35, 3))
	r.restart()
	r.want()
	r.send("a", at(-20, 4))
	r.want("1", "2")
	r.send("a", at(-55, 9))
	late := r.wantDead("raise within")[0]
	r.passOffline(time.Hour)
	r.pass(29 * time.Second)
	r.want()
	r.pass(time.Second)
	r.replay(&late)
	r.want("3", "4", "9")

	r.send("b", at(0, 6), at(-1, 5))
	r.edit(inOrder("time: value.ts", "map: value.v"))
	r.want("5", "6")
}

func TestAlarmRepeatsAndSaysHowLongItHeld(t *testing.T) {
	t.Parallel()
	const alarm = "watch: {raise: value.v > 80, clear: value.v < 75, for: 30s, repeat: 10m}"
	const show = "map: '[value, reason, repeats, since.Unix() % 86400 - 43200, held == nil ? nil : round(held), message.v]'"
	want := []string{
		`[false,"first",0,0,null,70]`, `[true,"change",0,120,120,90]`, `[true,"repeat",1,120,120,77]`, `[true,"repeat",2,120,120,77]`, `[false,"change",0,1500,1380,60]`,
	}
	readings := [][2]int{{0, 70}, {60, 95}, {70, 79}, {120, 90}, {400, 77}, {1500, 60}}
	for _, timing := range []string{"where: 'true'", "time: value.ts"} {
		live, now := newRig(t, inOrder(timing, alarm, show), none{}), 0
		for _, reading := range readings {
			live.pass(time.Duration(reading[0]-now) * time.Second)
			live.send("a", at(reading[0], reading[1]))
			live.restart()
			now = reading[0]
		}
		live.pass(time.Minute)
		live.want(want...)
	}
	burst := newRig(t, inOrder("time: value.ts", alarm, show), none{})
	burst.passOffline(time.Hour)
	for _, reading := range readings {
		burst.send("a", at(reading[0], reading[1]))
	}
	burst.pass(time.Minute)
	burst.want(want...)
}

func TestArrivalTimesIncreaseStrictly(t *testing.T) {
	t.Parallel()
	r := newRig(t, "map: time.UnixNano() - now().UnixNano()", none{})
	r.send("a", "x", "y")
	r.boot()
	r.logic.Skip(2)
	r.send("a", "z")
	r.want("0", "1", "2")
}

func TestCommandIsAsOldAsItsCause(t *testing.T) {
	t.Parallel()
	acting := trigger.LogicOptions{Services: map[string]stage.Service{"out": {Acts: true}}}
	for yaml, want := range map[string]time.Duration{
		inOrder("map: value.v"):                                         time.Hour,
		inOrder("time: value.ts"):                                       10 * time.Minute,
		inOrder("time: value.ts", "watch: {of: value.v}"):               10 * time.Minute,
		inOrder("time: value.ts", "reorder: {within: 1s}"):              10 * time.Minute,
		inOrder("time: value.ts", "buffer: {every: 1m, forward: last}"): 9*time.Minute + 2*time.Second,
	} {
		r := newRig(t, yaml, acting)
		r.logic.Handle(&message.Message{Topic: "a", Payload: []byte(at(-600, 1)), Queued: time.Hour}, r)
		r.pass(time.Minute)
		if len(r.calls) != 1 || r.calls[0].Age != want {
			t.Errorf("%s\ngives %+v, want one call of age %v", yaml, r.calls, want)
		}
	}
}
