package trigger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/trigger"
	"sluice/internal/trigger/keyed"
)

func TestBufferResults(t *testing.T) {
	t.Parallel()
	const text, number, object = "decode: string\nbuffer: ", "decode: number\nbuffer: ", "decode: json\nbuffer: "
	early := func(condition string) string {
		return "{size: 9, forward: last, early: {others: discard, any: [" + condition + "]}}"
	}
	for _, row := range []struct{ name, yaml, send, want string }{
		{"early discards the others", text + "{size: 3, delimiter: '+', early: {any: [{contains: lens}], others: discard}}", "p q my-lens r s t", "my-lens r+s+t"},
		{"early forwards the others", text + "{size: 3, delimiter: '+', early: {any: [{contains: lens}]}}", "p q my-lens r s t", "p+q my-lens r+s+t"},
		{"bytes joined by hex", "buffer: {size: 2, delimiter: 0x0D0aFF}", "a b", "a\r\n\xffb"},
		{"an empty delimiter", number + "{size: 2, delimiter: ''}", "1 2.5", "12.5"},
		{"a list of one forward gives an object", number + "{size: 2, forward: [sum]}", "1 2", `{"sum":3}`},
		{"a result per field", object + "{size: 2, of: {t: value.t, h: value.h}, forward: [maximum, count]}", `{"t":1,"h":5} {"t":2}`, `{"t":{"maximum":2,"count":2},"h":{"maximum":5,"count":1}}`},
		{"sums stay exact", object + "{size: 2, forward: sum}", "9007199254740993 2 9223372036854775807 9223372036854775807 18446744073709551615 -18", "9007199254740995 18446744073709551614 18446744073709551597"},
		{"a sum may swing past 64 bits", object + "{size: 3, forward: sum}", "-9223372036854775808 -9223372036854775807 18446744073709551614", "-1"},
		{"an average is not rounded", number + "{size: 3, forward: average}", "1 0 0 1 0.5 0", "0.3333333333333333 0.5"},
		{"only nulls", object + "{size: 2, forward: [all, first, sum, count]}", "null null", `{"all":[null,null],"first":null,"sum":null,"count":0}`},
		{"64-bit keys stay apart", object + "{size: 2, by: value}\nmap: key", "9007199254740993 9007199254740992 18446744073709551615 9007199254740993 1 1.0", "9007199254740993 1"},
		{"equals", number + early("{equals: 0}"), "1 0.0 2", "0"},
		{"equals on text", text + early("{equals: 0}, {equals: true}"), "1 0 true", "0 true"},
		{"not_equals passes over null", object + early("{not_equals: ok}"), `"ok" null "bad"`, "bad"},
		{"less and greater", number + early("{less: 1}, {greater: 3}"), "0 1 3 4", "0 4"},
		{"a range", number + early("{at_least: 2, at_most: 3}"), "1 2 3 4", "2 3"},
		{"not_contains", text + early("{not_contains: ok}"), "oks bad", "bad"},
		{"starts_with and ends_with", text + early("{starts_with: a}, {ends_with: z}"), "ab ba zy yz", "ab yz"},
		{"matches", "buffer: " + early("{matches: '^E[0-9]+$'}"), "E E12 E1x", "E12"},
		{"any field of a mapping", object + "{size: 9, of: {s: value.s, t: value.t}, early: {any: [{greater: 9}]}}", `{"s":"ok","t":10}`, `{"s":["ok"],"t":[10]}`},
		{"a chain on every second", text + "{size: 9, delimiter: '+', early: {nth: 2, when: [{low: lower(text)}, {hit: low == 'x'}]}}", "X a x X", "X+a+x X"},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, row.yaml, none{})
			for payload := range strings.FieldsSeq(row.send) {
				r.send("a", payload)
				r.restart()
			}
			r.want(strings.Split(row.want, " ")...)
			r.wantDead()
		})
	}
}

func TestOnlyWhatIsNoNumberFailsAnAverage(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\nbuffer: {wait: 1s, forward: average}", none{})
	r.send("a", "1", "null", "[]", "2")
	r.pass(time.Second)
	r.want("1.5")
	if letter := r.wantDead("the average needs numbers, but this is a list")[0]; string(letter.Message.Payload) != "[]" {
		t.Errorf("the dead letter has %q", letter.Message.Payload)
	}
}

func TestOpenBufferSurvivesARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, "buffer: {size: 5}\nmap: count", none{})
	r.send("a", "1", "2", "3")
	r.restart()
	r.send("a", "4", "5")
	r.want("5")
}

func TestLengthsHoldWhenTheClockIsSet(t *testing.T) {
	t.Parallel()
	for _, step := range []time.Duration{5 * time.Hour, -5 * time.Hour} {
		for _, yaml := range []string{"buffer: {wait: 10s, forward: last}", "watch: {for: 10s}", "watch: {silent: 10s}"} {
			r := newRig(t, "dedupe: {by: value, within: 10s}\n"+yaml, none{})
			r.send("a", "x")
			r.calls = nil
			r.now.Wall += int64(step)
			r.pass(9 * time.Second)
			r.send("a", "x")
			r.want()
			if wait, ok := r.logic.Due(r.now); !ok || wait != time.Second {
				t.Errorf("%s is due in %v, %v", yaml, wait, ok)
			}
			r.pass(time.Second)
			r.want("x")
		}
		r := newRig(t, "buffer: {every: 1m, forward: last}", none{})
		r.send("a", "before")
		r.now.Wall += int64(step)
		r.pass(2 * time.Minute)
		r.send("a", "after")
		r.pass(time.Minute)
		r.want("before", "after")
	}
}

func TestClockThatStepsBackAtARestartIsNoTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, "buffer: {wait: 10s, forward: count}", none{})
	r.send("a", "x")
	r.pass(4 * time.Second)
	r.send("a", "y")
	r.now.Steady, r.now.Listening = 0, 0
	r.restart()
	r.pass(5 * time.Second)
	r.want()
	r.pass(time.Second)
	r.want("2")
}

func TestWindowsOnTheMessagesOwnTime(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\ntime: value.ts\nbuffer: {every: 1m, grace: 10s, of: value.v}\nmap: '[value, reason, opened]'", none{})
	r.send("a", at(0, 1))
	r.pass(65 * time.Second)
	r.send("a", at(61, 2), at(59, 3), at(86400, 9))
	r.pass(5 * time.Second)
	r.send("a", at(30, 4), at(20, 5))
	r.pass(2 * time.Second)
	r.want(`[[1,3],"clock","2030-01-01T12:00:00Z"]`, `[[4,5],"late","2030-01-01T12:00:00Z"]`)
	r.pass(time.Hour)
	r.want(`[[2],"clock","2030-01-01T12:01:00Z"]`, `[[9],"clock","2030-01-02T12:00:00Z"]`)
}

func TestSilenceWaitsWhileDisconnected(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: number\nwatch: {by: topic, silent: 1m}\nmap: '[key, reason, previous, value]'", none{})
	r.send("a", "1")
	r.pass(time.Minute - time.Millisecond)
	r.passOffline(time.Hour)
	r.want(`["a","first",null,1]`)
	r.pass(time.Hour)
	r.send("a", "2")
	r.want(`["a","silent",1,1]`, `["a","back",1,2]`)
}

func TestEditEndsOpenBuffers(t *testing.T) {
	t.Parallel()
	const before = "decode: number\nbuffer: {size: 9, by: topic, forward: sum}\n"
	for _, row := range []struct {
		name, after     string
		want            []string
		held, discarded uint64
	}{
		{"not a stage", before + "qos: 2 # a comment", nil, 3, 0},
		{"the map", before + "map: '[key, value, reason]'", []string{`["b",3,"edit"]`, `["a",4,"edit"]`}, 0, 0},
		{"the forward", "decode: number\nbuffer: {size: 9, of: {x: value, y: value}}", []string{"3", "4"}, 0, 0},
		{"the buffer is gone", "", []string{"3", "4"}, 0, 0},
		{"discard", "buffer: {size: 9, on_edit: discard}", nil, 0, 3},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, before, none{})
			r.send("b", "1", "2")
			r.send("a", "4")
			r.commit()
			r.pass(time.Hour)
			r.edit(row.after)
			for _, c := range r.want(row.want...) {
				if c.Time != r.now.Wall {
					t.Error("the call is older than the edit, and max_age would refuse it")
				}
			}
			if c := r.logic.Counts(); c.Buffered != row.held || c.Discarded != row.discarded {
				t.Errorf("counts: %+v", c)
			}
			r.restart()
			r.edit(before)
			if r.want(); r.logic.Counts().Buffered != row.held {
				t.Error("ended buffers came back")
			}
		})
	}
}

func TestEditKeepsStatesThatStillMeanTheSame(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\ndedupe: {by: value.id, within: 1m}\nwatch: {of: value.v}\nmap: reason", none{})
	r.send("a", `{"id":1,"v":1}`)
	r.edit("decode: json\ndedupe: {by: value.id, within: 2m}\nwatch: {of: value.v}\nmap: upper(reason)")
	r.send("a", `{"id":1,"v":5}`, `{"id":2,"v":1}`, `{"id":3,"v":2}`)
	r.edit("decode: json\ndedupe: {by: value.n, within: 2m}\nwatch: {of: value.w}\nmap: reason")
	r.send("a", `{"n":1,"w":2}`)
	r.want("first", "CHANGE", "first")
}

func TestLimitsCloseTheOldestAndSaySo(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 600)
	for _, row := range []struct {
		yaml       string
		send, want []string
	}{
		{"buffer: {size: 9, by: value}\nmap: '[key, count, reason]'", []string{"a", "b", "a", "c"}, []string{`["a",2,"limit"]`}},
		{"buffer: {size: 9}\nmap: '[count, reason]'", []string{long, long}, []string{`[2,"limit"]`}},
		{"watch: {by: value, for: 1h}", []string{"a", "b", "a", "c"}, []string{"b"}},
		{"dedupe: {by: value, within: 1h}", []string{long, "b", long, "c", "b", long}, []string{long, "b", "c", long}},
	} {
		r := newRig(t, "decode: string\n"+row.yaml, trigger.LogicOptions{Limits: keyed.Limits{Keys: 2, Bytes: 1000}})
		for _, payload := range row.send {
			r.restart()
			r.send("t", payload)
		}
		r.want(row.want...)
		if notice := r.logic.Counts().Notice; !strings.Contains(notice, "limit of 2 keys") {
			t.Errorf("%s: the notice is %q", row.yaml, notice)
		}
		if n := r.logic.Counts().Forgotten; (n == 1) == strings.HasPrefix(row.yaml, "buffer") {
			t.Errorf("%s: %d keys count as forgotten since the restart", row.yaml, n)
		}
	}
}

func TestListThatGrowsTooLongIsClosed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "buffer: {wait: 1h}\nmap: '[count, reason]'", trigger.LogicOptions{Limits: keyed.Limits{Listed: 3}})
	r.send("a", "1", "2", "3", "4")
	r.want(`[3,"limit"]`)
}

func TestChangesAreSmall(t *testing.T) {
	t.Parallel()
	for yaml, most := range map[string]int{"{size: 9999, by: topic, of: value.v, forward: average}": 100, "{size: 9999, by: topic}": 1200} {
		r := newRig(t, "decode: json\nbuffer: "+yaml, none{})
		payload := fmt.Sprintf(`{"v":1.5,"pad":%q}`, strings.Repeat("x", 1000))
		for i := range 200 {
			r.send(fmt.Sprint("t/", i%5), payload)
			r.commit()
		}
		if size := len(r.states[len(r.states)-1]); size > most {
			t.Errorf("%s: one message changes %d bytes", yaml, size)
		}
		if r.pass(time.Hour); r.logic.Dirty() {
			t.Error("the clock alone made the state dirty")
		}
	}
}

func TestOpenBuffersAreListedOldestFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, "buffer: {size: 9, wait: 1m, by: topic}", none{})
	for i := range 40 {
		r.send(fmt.Sprint(i), "x", "y")
		r.pass(time.Second)
	}
	r.snapshot()
	r.restart()
	open := r.logic.OpenBuffers(25, r.now)
	for i, b := range open {
		if b.Key.Str() != fmt.Sprint(i) || b.Count != 2 || b.Size != 9 || *b.SecondsLeft != float64(20+i) {
			t.Errorf("buffer %d is %+v", i, b)
		}
	}
	if len(open) != 25 {
		t.Errorf("%d are listed", len(open))
	}
}

const everyStage = "decode: number\ndedupe: {by: value, within: 1m}\nbuffer: {size: 2, every: 1m, forward: [all, sum, minimum]}\nwatch: {for: 1m}"

func sampleState(tb testing.TB) (*trigger.Config, []byte) {
	tb.Helper()
	r := newRig(tb, everyStage, none{})
	r.send("a", "1", "2.5", "3")
	return r.config, r.logic.AppendState(nil, true)
}

func TestCutOffStateIsAnError(t *testing.T) {
	t.Parallel()
	config, state := sampleState(t)
	for n := 1; n < len(state); n++ {
		if trigger.NewLogic(config, none{}).Restore(state[:n]) == nil {
			t.Fatalf("the first %d of %d bytes were taken as a state", n, len(state))
		}
	}
}

// Whatever Restore takes must be fit to store and restore again.
func FuzzRestore(f *testing.F) {
	config, state := sampleState(f)
	f.Add(state)
	f.Fuzz(func(t *testing.T, state []byte) {
		r := &rig{tb: t, logic: trigger.NewLogic(config, none{})}
		if r.logic.Restore(state) != nil {
			return
		}
		r.logic.Start(time.Unix(0, noon), r)
		r.replay(&message.Call{Resume: state})
		if err := trigger.NewLogic(config, none{}).Restore(r.logic.AppendState(nil, true)); err != nil {
			t.Error(err)
		}
	})
}
