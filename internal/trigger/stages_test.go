package trigger_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/trigger"
)

type none = trigger.LogicOptions

func TestCallsAreNumberedWithNoGaps(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\nwhere: value.t > 20\nmap: {id: id, twice: value.v * 2}", trigger.LogicOptions{Stream: "hot", Run: 35})
	r.send("a", `{"t":21,"v":1}`, `{"t":19}`, `{"t":21,"v":"x"}`, `{`, `{"t":"hot"}`, `{"t":30,"v":2}`)
	calls := r.want(`{"id":"z-1","twice":2}`, `{"id":"z-2","twice":4}`)
	if c := calls[1]; c.ID != (message.CallID{Stream: "hot", Run: 35, N: 2}) || c.Key != "a" || c.Time != noon+5 || c.Unchanged {
		t.Errorf("the second call is %+v", c)
	}
	for _, letter := range r.wantDead("map: ", "decode: ", "where: ") {
		if letter.ID.N != 0 || len(letter.Message.Payload) == 0 {
			t.Errorf("a dead letter is %+v", letter)
		}
	}
	if n := r.logic.Counts().Filtered; n != 1 {
		t.Errorf("filtered %d", n)
	}
	if state := r.logic.AppendState(nil, true); len(state) > 0 || r.logic.Dirty() {
		t.Errorf("a stateless trigger has the state %q", state)
	}
}

func TestPayloadIsUnchangedUnlessAStageReshapesIt(t *testing.T) {
	t.Parallel()
	for yaml, body := range map[string]string{
		"where: 'true'":               "[ 1 ]",
		"map: value":                  "[1]",
		"each: value":                 "1",
		"buffer: {size: 1}":           "[[1]]",
		"watch: {of: 'value[0] > 0'}": "true",
	} {
		r := newRig(t, "decode: json\n"+yaml, none{})
		r.send("a", "[ 1 ]")
		if len(r.calls) != 1 || string(r.calls[0].Body()) != body {
			t.Errorf("%s gives %+v, want %s", yaml, r.calls, body)
		}
	}
}

func TestPlaceholdersSeeTheMappedValueAndFailAlone(t *testing.T) {
	t.Parallel()
	placeholders := []*expression.Program{placeholder(t, "value.name"), placeholder(t, "value.name * 2"), placeholder(t, "value.name"), placeholder(t, "levels[1] + text")}
	r := newRig(t, "decode: string\nbuffer: {size: 2, forward: first}\nmap: {name: value}", filling(placeholders...))
	r.send("a/b", "x", "y")
	c := r.want(`{"name":"x"}`)[0]
	name, _ := c.Placeholder("value.name")
	bad, _ := c.Placeholder("value.name * 2")
	last, _ := c.Placeholder("levels[1] + text")
	if len(c.Placeholders) != 3 || string(name.Data) != "x" || bad.Form != message.Failed || string(last.Data) != "by" {
		t.Errorf("placeholders: %q", c.Placeholders)
	}
}

func TestOversizedMessageIsADeadLetterWithItsSize(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", none{})
	r.logic.Handle(&message.Message{Topic: "a", Payload: []byte("abc"), Size: 123456}, r)
	r.replay(&r.wantDead("123456 bytes")[0])
	r.wantDead("123456 bytes")
	r.want()
}

func TestDecimalCommaIsASetting(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: number", none{})
	r.send("a", "18,5")
	letter := r.wantDead(`decimal: ","`)[0]
	r.edit("decode: number\ndecimal: ','")
	r.replay(&letter)
	r.want("18.5")
}

func TestFieldThatKeepsBeingMissingIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\nwhere: value.tmep > 20", none{})
	for range 10_000 {
		r.send("a", `{"temp":30}`)
	}
	if c := r.logic.Counts(); c.Filtered != 10_000 || len(c.Missing) != 1 || !strings.Contains(c.Missing[0].Name, "tmep") {
		t.Errorf("counts: %+v", c)
	}
}

func TestAStringThatJSONWouldSpoilIsADeadLetter(t *testing.T) {
	t.Parallel()
	for _, o := range []trigger.LogicOptions{{}, filling(placeholder(t, "value.t"))} {
		r := newRig(t, "map: {t: ['text[:2]']}", o)
		r.send("a", "\xb0C", "Küche", "ok")
		r.want("{\"t\":[\"K\ufffd\"]}", `{"t":["ok"]}`)
		letter := r.wantDead("charset")[0]
		r.edit("decode: string\ncharset: latin1\nmap: {t: text}")
		r.replay(&letter)
		r.want(`{"t":"°C"}`)

		r.edit("map: {t: fromBase64(text)}")
		r.send("a", "/4CB", "77+9")
		r.want("{\"t\":\"\ufffd\"}") // as it was sent
		r.wantDead("bytes()")
	}
}

func TestEachFailsItemByItem(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\neach: value.r\nmap: '[parent.d, index, value * 2]'", none{})
	r.send("a", `{"d":7,"r":[1,"2",3]}`, `{"r":[]}`, `{}`, `{"r":5}`)
	r.want("[7,0,2]", "[7,2,6]")
	letter := r.wantDead("map: ", "each: this is a number, not a list")[0]
	if n := r.logic.Counts().Filtered; n != 2 {
		t.Errorf("filtered %d", n)
	}
	r.edit("decode: json\neach: value.r\nmap: '[parent.d, index, number(value) * 2]'")
	r.replay(&letter)
	r.want("[7,1,4]")
	r.edit("decode: json\neach: value.other")
	r.replay(&letter)
	r.wantDead("no longer has an item 1")
}

func list(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func TestItemsOfALargeMessageDoNotEachKeepIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\neach: value.r\nwhere: value > 1", none{})
	r.send("a", fmt.Sprintf(`{"d":7,"r":%s}`, list(5000, `"2"`)))
	size := 0
	for _, letter := range r.letters {
		size += len(letter.Marshal())
	}
	if len(r.letters) != 5000 || size > 5000*64 {
		t.Fatalf("%d dead letters take %d bytes", len(r.letters), size)
	}
	r.edit("decode: json\neach: value.r\nwhere: number(value) > 1\nmap: '[parent.d, index, value]'")
	r.replay(&r.letters[4321])
	r.want(`[7,4321,"2"]`)
}

func TestItemsOfALargeMessageSeeAllOfItAfterABufferOrWatch(t *testing.T) {
	t.Parallel()
	var tags strings.Builder
	for i := range 500 {
		fmt.Fprintf(&tags, `"t%d":%[1]d,`, i)
	}
	large := fmt.Sprintf(`{%s"d":{"r":%s}}`, &tags, list(1500, "2"))
	for stages, want := range map[string]string{
		"buffer: {wait: 1s}\nmap: len(parent.d.r)":           "1500",
		"buffer: {wait: 1s}\nmap: parent.t499":               "499",
		"buffer: {wait: 1s}\nmap: parent['t' + string(qos)]": "1",
		"watch: {for: 1s}\nmap: parent?.d?.r[index]":         "2",
		"watch: {for: 1s}\nmap: len(text)":                   fmt.Sprint(len(large)),
	} {
		r := newRig(t, "decode: json\neach: value.d.r\n"+stages, none{})
		r.send("a", large)
		r.restart()
		r.pass(time.Second)
		r.want(want)
	}
}

func TestWhatALargeMessageLeftOutIsNeverReadAsNull(t *testing.T) {
	t.Parallel()
	const front = "decode: json\neach: value.r\n"
	large := fmt.Sprintf(`{"r":[%s"2"]}`, strings.Repeat("1,", 2499))

	r := newRig(t, front+"where: index > 2497\nmap: value + len(parent.r)", none{})
	r.send("a", large)
	missed, failed := r.want("2501")[0], r.wantDead("map: ")[0]
	r.edit(front + "map: number(value) + len(parent.r)")
	r.replay(&missed)
	r.replay(&failed)
	r.want("2501", "2502")

	r.edit(front + "buffer: {wait: 1s, forward: count}\nmap: parent.d")
	r.send("a", large)
	r.edit(front + "buffer: {wait: 1s, forward: count}\nmap: len(parent.r)")
	letter := r.wantDead("was not kept")[0]
	r.replay(&letter)
	r.wantDead("was not kept")
	r.edit(front + "buffer: {wait: 1s, forward: count}")
	r.replay(&letter)
	r.want("2500")
}

func TestWorkOnTheItemsOfOneMessageIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\neach: value\nmap: sum(parent, 1)", trigger.LogicOptions{ItemSteps: 5000})
	for range 2 { // each message starts afresh
		r.calls, r.letters, r.errors = nil, nil, nil
		r.send("a", list(200, "1"))
		if len(r.calls) == 0 || len(r.calls) > 26 || len(r.calls)+len(r.letters) != 200 || !strings.Contains(r.errors[0], "all the work") {
			t.Fatalf("%d calls and %d dead letters", len(r.calls), len(r.letters))
		}
	}
	r.calls = nil
	r.replay(&r.letters[0])
	r.want("200")
}

func TestEachOfAWideObjectIsWithinTheLimits(t *testing.T) {
	t.Parallel()
	var fields strings.Builder
	for i := range 90_000 {
		fmt.Fprintf(&fields, `"tag%d":%[1]d,`, i)
	}
	r := newRig(t, "decode: json\neach: toPairs(value)\nwhere: value[1] < 0", none{})
	r.send("a", "{"+fields.String()+`"z":-1}`)
	r.want(`["z",-1]`)
}

func TestEveryPlaceholderOfManyIsFound(t *testing.T) {
	t.Parallel()
	var placeholders []*expression.Program
	for i := range 100 {
		placeholders = append(placeholders, placeholder(t, fmt.Sprint("qos * ", i)))
	}
	r := newRig(t, "", filling(placeholders...))
	r.send("a", "x")
	call := r.want("x")[0]
	for i, p := range placeholders {
		if got, _ := call.Placeholder(p.Source()); string(got.Data) != fmt.Sprint(i) {
			t.Errorf("%s gives %q", p.Source(), got.Data)
		}
	}
}

func TestEachRefusesTooMuch(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\neach: value", none{})
	r.send("a", list(100_001, "1"))
	r.send(strings.Repeat("a", 60_000), list(2000, "1"))
	r.wantDead("100001 items, and the limit is 100000", "the limit is 64 MiB")
	r.want()
}

func TestTimeIsTheMessagesOwnOrElseItsArrival(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\ntime: value.ts\nmap: '[time]'", none{})
	r.send("a", `{"ts":1700000000000}`, `{"ts":"2024-05-01 10:00:00"}`, `{}`, `{"ts":"soon"}`, `{"ts":"9999-01-01T00:00:00Z"}`)
	r.want(`["2023-11-14T22:13:20Z"]`, `["2024-05-01T10:00:00Z"]`, `["2030-01-01T12:00:00.000000002Z"]`)
	r.wantDead("time: ", "1900 and 2199")
}

func TestReplayRejoinsWhereItFailed(t *testing.T) {
	t.Parallel()
	const front = "decode: json\ndedupe: {by: value.id, within: 1h}\n"
	r := newRig(t, front+"buffer: {size: 2, of: value.v, forward: sum}\nwatch: {of: value + 'x'}", none{})
	r.send("a", `{"id":1,"v":1}`, `{"id":2,"v":"2"}`)
	inBuffer := r.wantDead("buffer: of: the sum needs numbers")[0]

	const buffer = front + "buffer: {size: 2, of: number(value.v), forward: sum}\n"
	r.edit(buffer + "watch: {}\nmap: value + 'x'")
	inMap := r.wantDead("map: ")[0] // the open buffer, ended by the edit
	if string(inMap.Value.Data) != "1" {
		t.Errorf("the letter keeps %q, not the result", inMap.Value.Data)
	}

	r.edit(buffer + "watch: {of: value + 'x'}")
	r.replay(&inBuffer) // it is not its own repeat
	r.send("a", `{"id":3,"v":5}`)
	inWatch := r.wantDead("watch: of: ")[0]

	r.edit(buffer + "watch: {}\nmap: '[value, count, reason, topic]'")
	r.replay(&inWatch)
	atService := r.want(`[7,2,"first","a"]`)[0]
	r.replay(&inMap)
	r.replay(&atService)
	r.want(`[1,1,"first","a"]`, `[7,2,"first","a"]`)
	if r.commit(); r.logic.Counts().Buffered != 0 {
		t.Error("a replay went into the buffer")
	}
}

func TestCallThatAServiceMissedIsOnlyMappedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, "decode: json\ndedupe: {by: value, within: 1h}", none{})
	r.send("a", "1", "1")
	call := r.want("1")[0]
	r.edit("decode: json\nwhere: 'false'\ndedupe: {by: value, within: 1h}\nmap: '[value + 1, time]'")
	r.pass(time.Minute)
	r.replay(&call)
	if again := r.want(`[2,"2030-01-01T12:00:00Z"]`)[0]; again.Time != r.now.Wall {
		t.Error("the replayed call is as old as the first, and max_age would refuse it")
	}
}
