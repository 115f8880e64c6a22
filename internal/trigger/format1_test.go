package trigger_test

import (
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"sluice/internal/message"
)

// upgraded starts a trigger from the states and dead letters that a build of format 1
// stored, some seconds after noon. Its first start is killed before it commits.
func upgraded(t *testing.T, name, yaml string, after time.Duration) (r *rig, letters []message.Call) {
	t.Helper()
	text, err := os.ReadFile("testdata/format1/" + name + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	r = newRig(t, yaml, packedIf(true))
	r.pass(after)
	for line := range strings.Lines(string(text)) {
		kind, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		stored, err := hex.DecodeString(digits)
		if kind == "state" {
			r.states = append(r.states, stored)
		} else if err == nil {
			letters = append(letters, message.Call{})
			err = letters[len(letters)-1].Unmarshal(stored)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	r.boot()
	r.calls = nil
	r.boot()
	r.restart()
	return r, letters
}

func TestOpenWindowsOfFormat1GoOn(t *testing.T) {
	t.Parallel()
	const window = "buffer: {every: 1m, by: topic, of: value.v, forward: [first, last, sum]}"
	const show = "map: '[key, reason, value]'"
	r, _ := upgraded(t, "window", inOrder("time: value.ts", "dedupe: {by: value.v, within: 1h}", window, show), 20*time.Second)
	r.send("a", at(15, 2), at(16, 4), at(-30, 8))
	r.pass(time.Minute)
	r.want(`["a","late",{"first":8,"last":8,"sum":8}]`, `["a","clock",{"first":1,"last":4,"sum":7}]`, `["b","clock",{"first":3,"last":3,"sum":3}]`)

	r, _ = upgraded(t, "window", "decode: json", 20*time.Second)
	r.want(`{"first":1,"last":2,"sum":3}`, `{"first":3,"last":3,"sum":3}`)
}

func TestAWatchOfFormat1GoesOn(t *testing.T) {
	t.Parallel()
	r, _ := upgraded(t, "watch", `decode: json
time: value.ts
buffer: {size: 2, by: topic, of: value.v, forward: last}
watch: {of: value > 5, for: 30s}
map: '[key, reason, value, count]'`, 10*time.Second)
	r.send("b", at(10, 2))
	r.pass(19 * time.Second)
	r.want()
	r.pass(time.Second)
	r.want(`["a","first",true,2]`)
	r.pass(time.Minute)
	r.want(`["b","first",false,2]`)
}

func TestDeadLettersOfFormat1AreReplayed(t *testing.T) {
	t.Parallel()
	r, letters := upgraded(t, "letters", `decode: json
each: value
dedupe: {by: value, within: 1h}
buffer: {size: 1, of: number(value), forward: sum}
map: '[value, count]'`, 0)
	for i := range letters {
		r.replay(&letters[i])
	}
	r.want("[2,1]", "[4,2]")
}
