package trigger_test

import (
	"testing"
	"time"
)

const (
	pendingAlarm = "watch: {raise: value.v > 80, for: 3s}"
	keepLine     = "state: {set: {line: value.line}}"
	showReason   = "map: reason"
)

func TestAWatchResultThatLacksWhatAnEditReadsIsADeadLetter(t *testing.T) {
	t.Parallel()
	for variable, read := range map[string]string{
		"message": `where: message.line == "A"`,
		"state":   `where: state.line == "A"`,
		"parent":  `where: parent[0].line == "A"`,
		"payload": `where: text contains "A"`,
	} {
		for reason, watch := range map[string]string{"first": pendingAlarm, "silent": `watch: {of: "null", silent: 3s}`} {
			t.Run(variable+" "+reason, func(t *testing.T) {
				t.Parallel()
				const reading = `[{"v":85,"line":"A"}]`
				before := inOrder("each: value", keepLine, watch, showReason)
				after := inOrder("each: value", keepLine, watch, read, showReason)
				r := newRig(t, before, none{})
				r.send("a", reading)
				r.edit(after)
				r.pass(time.Minute)
				r.want()
				letter := r.wantDead("did not save " + variable)[0]
				r.replay(&letter)
				letter = r.wantDead("did not save " + variable)[0]
				r.edit(before)
				r.replay(&letter)
				r.want(reason)

				// A message that follows the edit is saved with what is read.
				r = newRig(t, before, none{})
				r.send("a", reading)
				r.edit(after)
				r.send("a", reading)
				r.pass(time.Minute)
				r.want(reason)
				r.wantDead()
			})
		}
	}
}

func TestAnEditMayReadVariablesThatAreSetAfterTheWatch(t *testing.T) {
	t.Parallel()
	for name, after := range map[string]string{
		"state":  inOrder(pendingAlarm, "state: {set: {on: value}}", "map: state.on"),
		"buffer": inOrder(pendingAlarm, "buffer: {size: 1}", "map: message"),
		"watch":  inOrder(pendingAlarm, "watch: {}", "map: message"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, inOrder(pendingAlarm), none{})
			r.send("a", `{"v":85}`)
			r.edit(after)
			r.pass(time.Minute)
			r.want("true")
			r.wantDead()
		})
	}
}

// repeating is an alarm that shows the reason and the count of its repeats.
func repeating(first, keys string) string {
	return inOrder(first, "watch: {raise: value.v > 80, "+keys+"}", `map: 'reason + " " + string(repeats)'`)
}

func TestAnEditMakesUpForOneRepeatAtMost(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{"arrival": unchanged, "own time": "time: value.ts"} {
		for _, row := range []struct{ before, after, atOnce, next string }{
			{"repeat: 1h", "repeat: 5m", "repeat 1", "repeat 2"},
			{"for: 1h, repeat: 5m", "for: 1m, repeat: 5m", "first 0", "repeat 1"},
		} {
			t.Run(name+" "+row.before, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, repeating(first, row.before), none{})
				r.send("a", at(0, 90))
				r.pass(52 * time.Minute)
				r.send("a", at(52*60, 90))
				r.calls = nil
				r.edit(repeating(first, row.after))
				r.want(row.atOnce)
				r.restart()
				r.pass(5*time.Minute - time.Second)
				r.want()
				r.pass(time.Second)
				r.want(row.next)
				r.wantDead()
			})
		}
	}
}

func TestADelayedMessageClearsAnAlarmWhoseRepeatWasEdited(t *testing.T) {
	t.Parallel()
	r := newRig(t, repeating("time: value.ts", "repeat: 1h"), none{})
	r.send("a", at(0, 90))
	r.pass(50 * time.Minute)
	r.edit(repeating("time: value.ts", "repeat: 5m"))
	r.send("a", at(60, 20))
	r.want("first 0", "repeat 1", "change 0")
	r.wantDead()
}

func TestRepeatsThatAreDueSurviveAnEditOfAnotherKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, repeating("time: value.ts", "repeat: 500ms"), none{})
	r.pass(time.Hour)
	r.send("a", at(0, 90))
	r.pass(1900 * time.Millisecond) // the repeats wait for the rest of the backlog
	r.want("first 0")
	r.edit(repeating("time: value.ts", "repeat: 500ms, clear: value.v < 70"))
	r.send("a", at(2, 90))
	r.want("repeat 1", "repeat 2", "repeat 3", "repeat 4")
}

func TestAnEditedThresholdAppliesFromTheNextMessage(t *testing.T) {
	t.Parallel()
	alarm := func(threshold string) string {
		return inOrder("watch: {by: topic, raise: value.v > "+threshold+", clear: value.v < 70, for: 3s}", "map: key")
	}
	r := newRig(t, alarm("80"), none{})
	for _, key := range []string{"quiet", "below", "above"} {
		r.send(key, at(0, 85))
		r.pass(time.Millisecond)
	}
	r.edit(alarm("100"))
	r.pass(2 * time.Second)
	r.send("below", at(2, 85))
	r.send("above", at(2, 105))
	r.pass(time.Second)
	r.want("quiet", "above")
	r.pass(time.Minute)
	r.want()
}
