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
	unamended = "an edit of the trigger has ended that window"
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
			r.want("clock 1 2", "clock 0 3")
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

func TestAWindowThatAnEditHasSplitIsNotAmended(t *testing.T) {
	t.Parallel()
	for name, ahead := range map[string]int{"on time": 0, "a clock that is in the next window": 60} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, minutes(unchanged, "forward: sum"), none{})
			r.send("a", at(ahead, 100))
			r.edit(minutes(reshaped, "forward: sum"))
			r.send("a", at(ahead+1, 10))
			r.pass(3 * time.Minute)
			r.send("a", at(ahead+2, 1))
			r.pass(time.Minute)
			r.want(fmt.Sprintf("edit %d 100", ahead/60), fmt.Sprintf("edit %d 10", ahead/60))
			r.wantDead(unamended)
		})
	}
}

func TestAddingTimeReplacesNoEarlierResult(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder("buffer: {every: 1m, by: topic, of: value.v, forward: sum}", showWindow), none{})
	r.send("a", at(0, 100))
	r.pass(70 * time.Second)
	r.send("a", at(70, 20))
	r.edit(minutes(unchanged, "forward: sum"))
	r.send("a", at(1, 1), at(70, 3))
	r.pass(time.Minute)
	r.want("clock 0 100", "edit 1 20", "edit 1 3")
	r.wantDead(unamended)
}

func TestAnEditGivesTheWindowIntoWhichAValueLasts(t *testing.T) {
	t.Parallel()
	r := newRig(t, minutes(unchanged, "forward: durations"), none{})
	r.send("a", at(0, 1))
	r.pass(90 * time.Second)
	r.edit(minutes(unchanged, "forward: sum"))
	r.want(`clock 0 {"1":60}`, `edit 1 {"1":30}`)
}

func TestEachFieldLacksTheReadingBeforeAnEdit(t *testing.T) {
	t.Parallel()
	config := func(zone string) string {
		return inOrder("time: value.ts", "buffer: {every: 1m, zone: "+zone+", of: {v: value.v, c: value.c}, forward: increase}",
			`map: 'reason + " " + string(value.c ?? "none")'`)
	}
	r := newRig(t, config("UTC"), none{})
	send := func(second int, field string) {
		r.send("a", at(second, 1)[:len(at(second, 1))-1]+field+"}")
		r.pass(30 * time.Second)
	}
	send(0, `,"c":100`)
	r.edit(config("Europe/London"))
	for i, field := range []string{"", "", "", `,"c":150`, `,"c":151`, `,"c":155`} {
		send(30+30*i, field)
	}
	r.pass(time.Minute)
	r.want("edit 0", "edit none", "clock none", "edit 1", "clock 4")
}

func TestWhatAnEditedReorderHeldJoinsTheRestOfItsWindow(t *testing.T) {
	t.Parallel()
	r := newRig(t, minutes("reorder: {within: 5s}", "forward: sum"), none{})
	r.pass(70 * time.Second)
	r.send("a", at(60, 1), at(66, 2), at(70, 4))
	r.edit(minutes("reorder: {by: topic, within: 5s}", "forward: sum"))
	r.pass(2 * time.Minute)
	r.want("edit 1 1", "edit 1 6")
}
