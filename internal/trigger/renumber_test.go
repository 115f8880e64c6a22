package trigger_test

import (
	"testing"
	"time"
)

// These edits add or remove a stage, and so change the names of the others of its kind.

const (
	countSeen = `state: {set: {seen: "(state.seen ?? 0) + 1"}}`
	addUp     = `state: {set: {total: "(state.total ?? 0) + value.v"}}`
	addUpText = `state: {set: {total: "(state.total ?? 0) + number(value.v)"}}`
	showTotal = "map: state.total"
)

func TestVariablesStayWithTheirStageWhenItIsEditedAndRenumbered(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(addUp, showTotal), none{})
	r.send("a", at(0, 100))
	r.edit(inOrder(countSeen, addUpText, showTotal))
	r.send("a", at(0, 1))
	r.edit(inOrder(addUp, showTotal))
	r.send("a", at(0, 1))
	r.want("100", "101", "102")
}

func TestAReplaySkipsTheStagesThatItPassedUnderOtherNames(t *testing.T) {
	t.Parallel()
	const mended = "where: value.v > 0"
	const once, other = "dedupe: {by: value.ts, within: 1h}", "dedupe: {by: value.v, within: 1h}"
	for name, c := range map[string]struct {
		before, after []string
		payload       string
	}{
		"a state is added":   {[]string{addUp, "where: value.v > value.text"}, []string{countSeen, addUp, mended}, `{"v":10,"text":"x"}`},
		"a dedupe is added":  {[]string{once, "where: value.v > value.text", addUp}, []string{other, once, mended, addUp}, `{"ts":1,"v":10,"text":"x"}`},
		"a state is removed": {[]string{countSeen, addUp}, []string{addUpText}, `{"v":"10"}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, inOrder(append(c.before, showTotal)...), none{})
			r.send("a", c.payload)
			letter := r.wantDead("")[0]
			r.edit(inOrder(append(c.after, showTotal)...))
			r.replay(&letter)
			r.send("a", `{"ts":2,"v":1}`)
			r.want("10", "11")
		})
	}
}

func TestWhatARemovedReorderHeldGoesThroughTheLaterStages(t *testing.T) {
	t.Parallel()
	const scale, alarm = "map: {v: value.v * 10}", "watch: {raise: value.v > 80}"
	r := newRig(t, inOrder("time: value.ts", scale, "reorder: {within: 30s}", "where: value.v > 0", alarm, "map: value"), none{})
	r.send("a", at(-1, 2), at(-3, 2), at(-2, 9), at(0, 0))
	r.want()
	r.edit(inOrder("time: value.ts", scale, "where: value.v > 1", alarm, "map: value"))
	r.want("false", "true", "false")
}

func TestAnEndedBufferIsNotFedToItsOwnSuccessor(t *testing.T) {
	t.Parallel()
	const sums = "buffer: {every: 1h, of: value.v, forward: sum}"
	r := newRig(t, inOrder(sums), none{})
	r.send("a", at(0, 100))
	r.edit(inOrder("buffer: {size: 1, of: {v: value.v}, forward: last}", sums))
	r.send("a", at(0, 10))
	r.pass(2 * time.Hour)
	r.want("100", "10")
	r.wantDead()
}

func TestAnEditedSendIsNotTakenForAnotherToTheSameService(t *testing.T) {
	t.Parallel()
	const alarm = "send: {to: side, map: '\"alarm\"'}"
	r := newRig(t, inOrder("send: {to: side, map: value.v + 1}", alarm, "where: 'false'"), none{})
	r.send("a", `{"v":"5"}`)
	r.want("alarm")
	letter := r.wantDead("send: ")[0]
	r.edit(inOrder("send: {to: out, map: number(value.v) + 1}", alarm, "where: 'false'"))
	r.replay(&letter)
	r.want("6")
}

func TestEditingOneOfTwoEqualBuffersDoesNotSwapThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder("buffer: {size: 2}", "buffer: {size: 2}"), none{})
	r.send("a", "1", "2", "3")
	r.edit(inOrder("buffer: {size: 3}", "buffer: {size: 2}"))
	r.send("a", "4", "5", "6")
	r.want("[[1,2]]", "[[3],[4,5,6]]")
}

func TestWhatARemovedReorderHeldIsNotMappedTwice(t *testing.T) {
	t.Parallel()
	const scale, pick = "map: {v: value.v * 10}", "map: value.v"
	for want, after := range map[string]string{`{"v":10}`: "map: {v: number(value.v) * 10}", "10": pick} {
		r := newRig(t, inOrder("time: value.ts", scale, "reorder: {within: 30s}", pick), none{})
		r.send("a", at(0, 1))
		r.edit(inOrder("time: value.ts", after))
		r.want(want)
	}
}

func TestAPendingAlarmGoesThroughAStateThatIsAddedAfterItsWatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, inOrder(addUp, pendingAlarm, showReason), none{})
	r.send("a", at(0, 85))
	r.edit(inOrder(addUp, pendingAlarm, countSeen, "map: state.seen"))
	r.pass(time.Minute)
	r.want("1")
}
