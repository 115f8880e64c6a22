package trigger_test

import (
	"fmt"
	"testing"
	"time"

	"sluice/internal/trigger"
)

// showWindow gives a result as its reason, the minute of its window, and its value.
const showWindow = `map: 'reason + " " + opened.Format("4") + " " + string(value)'`

// minutes is a trigger with windows of a minute for each topic, after the given stage.
func minutes(before, keys string) string {
	return inOrder("time: value.ts", before, fmt.Sprintf("buffer: {every: 1m, by: topic, of: value.v, %s}", keys), showWindow)
}

const (
	unchanged = "map: value"
	reshaped  = "map: {v: value.v * 1}"
	unamended = "had its result before the trigger was edited"
)

func TestALateMessageDoesNotReplaceAResultFromBeforeAnEdit(t *testing.T) {
	t.Parallel()
	for name, edited := range map[string]string{
		"an earlier stage": minutes(reshaped, "forward: sum"),
		"the buffer":       minutes(unchanged, "forward: maximum"),
		"discarding":       minutes(unchanged, "forward: sum, on_edit: discard"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, minutes(unchanged, "forward: sum"), none{})
			r.send("a", at(0, 100))
			r.pass(3 * time.Minute)
			r.want("clock 0 100")
			r.edit(edited)
			r.restart()
			r.edit(minutes("map: {v: value.v + 0}", "forward: sum"))

			r.send("a", at(1, 1), at(61, 2))
			r.send("b", at(1, 3))
			r.pass(time.Minute)
			r.wantDead(unamended)
			// The other two windows have had no result, so nothing is replaced.
			r.want("clock 1 2", "edit 0 3")
		})
	}
}

func TestWindowsGoOnAcrossAnEditOfAFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, minutes("where: value.v > 0", "forward: sum"), none{})
	r.send("a", at(0, 100))
	r.pass(70 * time.Second)
	r.send("a", at(70, 200))
	r.edit(minutes("where: value.v > 1", "forward: sum"))
	r.send("a", at(1, 2), at(2, 1), at(70, 3))
	r.pass(time.Minute)
	r.want("clock 0 100", "amended 0 102", "clock 1 203")
	r.wantDead()
}

// counted has closed two windows of a counter, and then got a late reading for the first.
func counted(t *testing.T, between func(*rig)) *rig {
	t.Helper()
	r := newRig(t, minutes(unchanged, "forward: increase"), none{})
	r.pass(2 * time.Minute)
	r.send("a", at(0, 10), at(30, 12), at(70, 15), at(90, 16))
	r.pass(10 * time.Second)
	r.want("clock 0 2", "clock 1 4")
	between(r)
	r.send("a", at(50, 13))
	return r
}

func TestACounterGoesOnWhenItsWrapIsEdited(t *testing.T) {
	t.Parallel()
	r := counted(t, func(r *rig) { r.edit(minutes(unchanged, "forward: increase, wrap: 17")) })
	r.send("a", at(130, 4))
	r.pass(time.Minute)
	r.want("amended 0 3", "amended 1 3", "clock 2 5")
	r.wantDead()
}

func TestAWindowThatLacksTheReadingBeforeAnEditSaysSo(t *testing.T) {
	t.Parallel()
	r := counted(t, func(r *rig) { r.edit(minutes(unchanged, "forward: [increase]")) })
	r.wantDead(unamended)
	r.pass(3 * time.Minute)
	r.send("a", at(190, 20), at(200, 21), at(250, 30))
	r.send("new", at(190, 5), at(200, 7))
	r.pass(time.Minute)
	r.want(`edit 3 {"increase":1}`, `clock 4 {"increase":9}`, `clock 3 {"increase":2}`)
}

func TestAnEditFinishesTheAmendmentsThatWait(t *testing.T) {
	t.Parallel()
	r := counted(t, func(*rig) {})
	r.edit(minutes(unchanged, "forward: sum"))
	r.want("amended 0 3", "amended 1 3")
}

func TestAWindowThatIsCutShortAgainIsNotCountedTwice(t *testing.T) {
	t.Parallel()
	totals := func(before string) string {
		return inOrder("time: value.ts", before, "buffer: {every: 1m, by: topic, of: value.v, forward: sum}",
			"buffer: {wait: 1h, forward: sum}")
	}
	for name, cut := range map[string]func(*rig){
		"an edit":   func(r *rig) { r.edit(totals(reshaped)) },
		"a removal": func(r *rig) { r.logic.CloseBuffers("edit", r) },
		"a limit":   func(r *rig) { r.send("b", at(0, 0)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var o trigger.LogicOptions
			o.Limits.Keys = 1
			r := newRig(t, totals(unchanged), o)
			r.send("a", at(0, 100))
			r.pass(2 * time.Minute)
			r.send("a", at(1, 1))
			cut(r)
			r.pass(2 * time.Hour)
			r.wantDead("this is an amended result")
			r.want("100")
		})
	}
}

func TestRemovingOneBufferLeavesTheWindowsOfAnotherAsTheyAre(t *testing.T) {
	t.Parallel()
	const counter = "buffer: {every: 1m, of: value.v, forward: increase}"
	r := newRig(t, inOrder("time: value.ts", "buffer: {every: 1s, of: {v: value.v}, forward: last}", counter, showWindow), none{})
	for _, second := range []int{0, 30, 60} {
		r.send("a", at(second, second))
		r.pass(30 * time.Second)
	}
	r.want("clock 0 30")
	r.edit(inOrder("time: value.ts", counter, showWindow))
	r.send("a", at(40, 40), at(90, 90))
	r.pass(time.Minute)
	r.want("amended 0 40", "clock 1 50")
	r.wantDead()
}
