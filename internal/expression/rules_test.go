package expression

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/value"
)

const document = `{"n":3,"f":2.5,"s":"12","yes":true,"no":false,"list":[1,null,2],"o":{"b":1,"a":2},
	"big":18446744073709551615,"odd":9007199254740993,"least":-9223372036854775808}`

func TestNull(t *testing.T) {
	table(t, scopeOf(t, document),
		`value.x.y.z → null`, `value.n.y → null`, `value.list[7] → null`, `value.x[0] → null`, `value.x?.y → null`,
		`value.x + 1 → null`, `-value.x → null`, `value.x < 1 → null`, `value.x contains "a" → null`, `value.x[1:] → null`,
		`value.x == nil → true`, `value.x == null → true`, `value.x != 1 → true`, `value.n == nil → false`,
		`value.x and value.no → false`, `value.x and value.yes → null`, `value.yes and value.x → null`, `value.no and value.x → false`,
		`value.x or value.yes → true`, `value.x or value.no → null`, `value.no or value.x → null`, `not value.x → null`,
		`value.x ? 1 : 2 → 2`, `value.x ?? 5 → 5`, `value.no ?? 5 → false`,
		`value.x in [1] → null`, `value.x not in [1] → null`, `value.x in [nil] → true`, `1 in value.x → null`,
		`upper(value.x) → null`, `len(value.x) → null`, `string(value.x) → null`, `map(value.x, # + 1) → null`,
		`value.n / 0 → null`, `value.n % 0 → null`, `sqrt(-value.n) → null`,
		`sum(value.list) → 3`, `mean(value.list) → 1.5`, `min(value.list) → 1`, `median(value.list) → 1.5`, `mean([]) → null`,
		`all(value.list, # > 0) → null`, `all(value.list, # > 1) → false`, `any(value.list, # > 1) → true`, `filter(value.list, # > 0) → [1,2]`,
	)
}

func TestIntegersKeepEveryDigit(t *testing.T) {
	table(t, scopeOf(t, document),
		`value.big > 0 → true`, `value.odd > 0 → true`, `{id: value.big} → {"id":18446744073709551615}`,
		`value.big == 18446744073709551615 → true`, `value.big == 0xFFFF_FFFF_FFFF_FFFF → true`, `value.big - 1 → 18446744073709551614`,
		`value.odd > 9007199254740992 → true`, `value.odd == 9007199254740992.0 → false`, `value.odd + 2 → 9007199254740995`,
		`value.odd / 3 → 3002399751580331`, `value.odd % 10 → 3`, `value.least == -9223372036854775808 → true`,
		`-value.least → 9223372036854775808`, `abs(value.least) → 9223372036854775808`, `value.big + 1 > value.big → true`,
		`max(value.big, 1) → 18446744073709551615`, `round(value.odd) → 9007199254740993`, `round(value.odd, -1) → 9007199254740990`,
		`bitand(value.big, 255) → 255`, `bitshr(value.big, 60) → 15`, `hex(value.big) → "ffffffffffffffff"`,
		`number("18446744073709551615") → 18446744073709551615`, `{12345678901: 1} → {"12345678901":1}`, `len("é") + 12345678901 → 12345678902`,
		`unpack(fromHex("ffffffffffffffff"), 0, "uint64") → 18446744073709551615`,
	)
}

func TestWrongKindsNameTheRemedy(t *testing.T) {
	table(t, scopeOf(t, document),
		`value.s > 5 → error: number()`, `value.s == 12 → error: number()`, `value.n != "3" → error: number()`,
		`value.s + 1 → error: number()`, `value.s in [11, 12] → error: number()`, `value.s in [12, "on"] → false`,
		`round(value.s) → error: number()`, `sum([value.s]) → error: number()`, `upper(value.n) → error: string()`,
		`value.n and true → error: true or false`, `value.s.Year() → error: date()`, `value.list[value.f] → error: not 2.5`,
		"value.s * 2 → error: in `value.s * 2`: cannot multiply",
	)
	table(t, &Scope{Value: value.Bytes([]byte("{}"))}, `value.temp → error: decode: json`)
}

func TestLanguage(t *testing.T) {
	table(t, scopeOf(t, document),
		`let a = value.n; let a = a + 1; a * 2 → 8`, `if value.n > 5 { "a" } else if value.n > 2 { "b" } else { "c" } → "b"`,
		`1 < value.n <= 3 → true`, `1 < value.n < 3 → false`, `value.n >= 3 → true`, `value.n < 3 → false`, `value.f <= 3 → true`,
		`value.no ?: 4 → 4`, `value.list[-1] → 2`, `value.n in 1..3 → true`, `"a" in value.o → true`, `1; 2 → 2`,
		`{(value.s): 1, b: 2} → {"12":1,"b":2}`, `value.o | keys() | join("") → "ba"`, `value.o == {a: 2, b: 1} → true`,
		`map(1..2, map(1..2, # * 10 + #index)) → [[10,21],[10,21]]`, `map(1..2, let x = #; sum(1..2, # * x)) → [3,6]`,
		`sum(fromHex("0102")) → 3`, `len(fromBase64("w6kLuA==")) → 4`, `len(fromBase64("w6kLuA==")[:2]) → 2`,
		`unpack(fromHex("feffff"), 0, "int24le") → -2`, `unpack(fromHex("3333bb41"), 0, "float32le") → 23.4`,
		`capture("id=7", "(?P<k>[a-z]+)=(.)", 2) → "7"`, `capture("id=7", "(?P<k>[a-z]+)", "k") → "id"`, `capture("x", "[0-9]") → null`,
		`round(2.5) → 3`, `round(-0.125, 2) → -0.13`, `round(value.f / 3, 3) → 0.833`, `round(1e300, 2) → 1e+300`,
	)
}

func TestDecimalComma(t *testing.T) {
	table(t, &Scope{}, `number("18,5") → error: decimal: ","`, `int("18,5") → error: decimal: ","`)
	table(t, &Scope{DecimalComma: true}, `number("18,5") → 18.5`, `float("18,5") → 18.5`)
}

func TestTimesDoNotDependOnTheMachine(t *testing.T) {
	t.Parallel()
	table(t, &Scope{Now: 1770798300e9, Time: 5e9},
		`date("2026-07-14 15:20:05") → "2026-07-14T15:20:05Z"`, `date("2026-07-14T15:20:05", "Europe/Berlin") → "2026-07-14T13:20:05Z"`,
		`timezone("Europe/Berlin") | date("2026-01-14 15:20:05") → "2026-01-14T14:20:05Z"`, `date("2026-07-14 15:20", "+05:30") → "2026-07-14T09:50:00Z"`,
		`date("2026-07-14T15:20:05+09:00").Hour() → 15`, `date("Tue, 14 Jul 2026 15:20:05 JST") → error: ambiguous`,
		`date("Tue, 14 Jul 2026 15:20:05 GMT") → "2026-07-14T15:20:05Z"`, `timezone("Local") → error: not a time zone`,
		`date(1770798300).Hour() → 8`, `date(1770798300123) → "2026-02-11T08:25:00.123Z"`, `date(1770797800.42) → "2026-02-11T08:16:40.42Z"`,
		`date(1500, "ms") → "1970-01-01T00:00:01.5Z"`, `date(0, "s", "Asia/Tokyo").Hour() → 9`, `date(1e15, "s") → error: out of range`,
		`now().Hour() → 8`, `now("Europe/Berlin").Hour() → 9`, `now().Weekday().String() → "Wednesday"`, `time → "1970-01-01T00:00:05Z"`,
		`now() - time > duration("1d") → true`, `(duration("1h") * 1.5).Minutes() → 90`, `-duration("1s") → "-1s"`,
	)
	if os.Getenv("TZ") != "Asia/Tokyo" {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TZ=Asia/Tokyo")
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("under another TZ: %v\n%s", err, out)
		}
	}
}

func TestVariables(t *testing.T) {
	props := mqtt.Properties{}.AddText(mqtt.ContentType, "text/plain").AddBytes(mqtt.CorrelationData, []byte{0, 1}).
		AddText(mqtt.ResponseTopic, "replies/7").AddUser("line-id", "a").AddUser("site", "n").AddUser("line-id", "b").
		AddUser("mqtt_correlationdata", "posing")
	s := &Scope{
		Message: &message.Message{Topic: "a//c", Payload: []byte("hi\x00"), Props: props, QoS: 2, Retained: true},
		Parent:  value.Int(1), Index: 2, Result: Result{Key: value.String("k"), Count: 3, Reason: "size", Opened: 1e9, Previous: value.Bool(false)},
		ID: message.CallID{Run: 35, N: 9},
	}
	table(t, s,
		`[topic, levels, levels[2], levels[3], levels[-1]] → ["a//c",["a","","c"],"c",null,"c"]`,
		`[payload, text, qos, retained, duplicate] → ["aGkA","hi\u0000",2,true,false]`,
		`[parent, index, key, count, reason, opened, previous, id] → [1,2,"k",3,"size","1970-01-01T00:00:01Z",false,"z-9"]`,
		`count([1, 2], # > 1) + count → 4`,
		`[content_type, correlation_data, response_topic, props["line-id"], keys(props)[1]] → ["text/plain","AAE=","replies/7","a","site"]`,
		`[MSG_CALL_LINE_ID, MSG_CALL_MQTT_CONTENTTYPE, hex(MSG_CALL_MQTT_CORRELATIONDATA), MSG_CALL_OTHER] → ["a","text/plain","0001",null]`,
	)
	table(t, &Scope{}, `[props, content_type, correlation_data, topic] → [{},null,null,""]`)
	want := []string{"MSG_CALL_MQTT_CONTENTTYPE=text/plain", "MSG_CALL_MQTT_CORRELATIONDATA_BASE64=AAE=", "MSG_CALL_LINE_ID=a", "MSG_CALL_SITE=n"}
	if got := CallVariables(s.Message); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

type plant struct{}

func (plant) Point(string) Reading {
	return Reading{Value: value.Int(91), Quality: "good", Unit: "°C", UpdateTime: 1e9}
}

func (plant) Module(device, module string) Reading {
	return Reading{Value: value.String(device + module), Quality: "stale"}
}

func (plant) Topic(name string) value.Value {
	return value.Object([]value.Field{{Name: "name", Value: value.String(name)}})
}

func TestPointsDevicesAndTopics(t *testing.T) {
	table(t, &Scope{Points: plant{}, Topics: plant{}},
		`points.boiler → {"value":91,"quality":"good"}`, `points.boiler.value > 90 → true`, `let p = points.boiler; p.unit → "°C"`,
		`[points.fan.error, points.fan.update_time, points.fan.change_time] → [null,"1970-01-01T00:00:01Z",null]`,
		`devices.pump.m2 → {"value":"pumpm2","quality":"stale"}`, `topics.state.name → "state"`,
	)
	table(t, &Scope{}, `points.boiler → {"value":null,"quality":"bad"}`)
	p := mustYAML(t, "x: {a: points.fan.value, b: [points.boiler, points.fan, devices.pump.m1], c: topic}")
	if got := fmt.Sprint(p.Points(), p.Modules(), p.variables, p.Uses("topic"), p.Uses("id")); got != "[fan boiler] [{pump m1}] [topic] true false" {
		t.Errorf("got %s", got)
	}
}

func TestMissingFieldsAreCounted(t *testing.T) {
	s := scopeOf(t, `{"list":[{}],"nothing":null}`)
	s.Missing = &Missing{}
	where := mustYAML(t, "x: value.temp > 20")
	for range 10_000 {
		if ok, err := where.Test(s); ok || err != nil {
			t.Fatalf("got %v, %v", ok, err)
		}
	}
	table(t, s, `[value.a["b-1"], value.list[0].v, value.nothing, value.x ?? 0, value.y == nil, value?.z] → [null,null,null,0,true,null]`)
	var counts []string
	for _, f := range s.Missing.Fields() {
		counts = append(counts, fmt.Sprint(f.Name, " ", f.Count))
	}
	if got := fmt.Sprint(counts); got != `[value.temp 10000 value.a["b-1"] 1 value.list[].v 1]` {
		t.Errorf("got %s", got)
	}
	for i := range 2 * maxMissing {
		table(t, s, fmt.Sprintf("value.f%d → null", i))
	}
	if n := len(s.Missing.Fields()); n != maxMissing {
		t.Errorf("%d fields are counted", n)
	}
}

func TestCostIsLimited(t *testing.T) {
	t.Parallel()
	const refused = " → error: limit of 10 million steps"
	doubled := "let a = [value.n, value.n]; " + strings.Repeat("let a = [a, a]; ", 60)
	table(t, scopeOf(t, document),
		`1..value.odd`+refused, `value.least..9223372036854775807`+refused, `1..1000000000`+refused,
		`repeat(repeat(value.s, 100000), 100000)`+refused, `let a = repeat(value.s, 100000); replace(a, "", a)`+refused,
		`let a = repeat(value.s, 100000); join(1..100000, a)`+refused, `let a = repeat(value.s, 20000); replaceRegex(a, ".", a)`+refused,
		`let a = 1..2000; count(a, count(a, count(a, # > 0) > 0) > 0)`+refused, `reduce(1..60, #acc + #acc, value.s)`+refused,
		`repeat(value.s, 500000) matches ".{1000}x"`+refused,
		doubled+`a`+refused, doubled+`a == a`+refused,
		`reduce(1..1000, [#acc]) → error: limit of 256 levels`,
		`sum(1..100000) → 5000050000`,
	)
}

func TestLargePayloadIsWithinTheLimit(t *testing.T) {
	t.Parallel()
	var wide strings.Builder
	for i := range 60_000 {
		fmt.Fprintf(&wide, `,"sensor%d":1`, i)
	}
	table(t, scopeOf(t, "{"+wide.String()[1:]+"}"), `sum(keys(value), value[#]) → 60000`, `len(sort(uniq(keys(value)))) → 60000`)
}
