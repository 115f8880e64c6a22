package script

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

func compile(t testing.TB, source string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "s.js"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	k, c := setting.NewChecker(dir), new(Config)
	setting.Decode(setting.Parse("c.yaml", []byte("file: s.js"), k), c, k)
	c.Check(k)
	return c, k.Err()
}

func mustCompile(t testing.TB, source string) *Config {
	t.Helper()
	c, err := compile(t, source)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

var noon = Surroundings{Now: time.Date(2026, 2, 11, 12, 0, 0, 0, time.UTC).UnixNano()}

// warm gives c a frozen runtime, as many calls would, and reports whether it can have one.
func warm(c *Config) bool {
	if c.frozen.program == nil {
		return false
	}
	r := c.frozen.build()
	c.frozen.giveBack(r, nil)
	return true
}

// expect calls f once as a quiet script and twice as a busy one, and compares each result with JSON, or an error with the text after "error: ".
func expect(t *testing.T, source, want string, args ...value.Value) {
	t.Helper()
	c := mustCompile(t, source)
	for i := range 3 {
		if i == 1 {
			warm(c)
		}
		got, err := c.Call("f", args, noon)
		if part, isError := strings.CutPrefix(want, "error: "); isError {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%s\ngot %.200s, %v; want an error with %q", source, got, err, part)
			}
		} else if err != nil || got.String() != want {
			t.Errorf("%s\ngot %.200s, %v; want %s", source, got, err, want)
		}
	}
}

// expectEach runs lines of the form JAVASCRIPT → RESULT.
func expectEach(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		code, want, _ := strings.Cut(line, " → ")
		expect(t, "function f() { return "+code+" }", want)
	}
}

func TestResults(t *testing.T) {
	t.Parallel()
	expectEach(t,
		`{b: 1, a: [1.5, "é", true, null]} → {"b":1,"a":[1.5,"é",true,null]}`,
		`{a: undefined, f() {}, b: [undefined, , NaN, -0, f, Symbol()]} → {"b":[null,null,null,0,null,null]}`,
		`undefined → null`,
		`[2n ** 64n - 1n, -(2n ** 63n), 2 ** 53] → [18446744073709551615,-9223372036854775808,9007199254740992]`,
		`2n ** 64n → error: more than 64 bits`,
		`[new Date(0), new Date(NaN)] → ["1970-01-01T00:00:00Z",null]`,
		`[new Uint8Array([1, 2]), new Set([3]), new Map([[4, "x"]])] → [[1,2],[3],{"4":"x"}]`,
		`new Uint8Array([104, 105]).buffer → "aGk="`,
		`[new Number(1), new String("s"), new Error("e"), {toJSON: () => 7}] → [1,"s","Error: e",7]`,
		`(async () => await 5)() → 5`,
		`(async () => { throw new Error("late") })() → error: Error: late`,
		`new Promise(() => {}) → error: never settles`,
		`(o => o.self = o)({}) → error: holds itself`,
		`new Array(4e9) → error: a million items`,
		`Array(30).fill().reduce(a => [a, a], []) → error: a million items`,
		`{get a() { throw new Error("in a getter") }} → error: s.js:1:40: Error: in a getter`,
		`[typeof require, typeof fetch, typeof process, typeof setTimeout].join() → "undefined,undefined,undefined,undefined"`,
		`console.log("x") → null`,
	)
}

func TestArguments(t *testing.T) {
	t.Parallel()
	proto, _ := value.ParseJSON([]byte(`{"__proto__": {"a": 1}}`))
	expect(t, `function f(b, o) { return [Array.isArray(b), b.reverse(), o] }`, `[true,[255,1],[7]]`, value.Bytes([]byte{1, 255}), value.Octets("\a"))
	expect(t, `function f(o) { return [o.a, o] }`, `[null,{"__proto__":{"a":1}}]`, proto)
	expect(t, `function f(...all) { return all.map(x => typeof x).join() }`, `"number,bigint,bigint"`, value.Int(1<<53-1), value.Int(1<<53), value.Int(-1<<53))
	expect(t, `function f(at, d) { return [at.getHours(), at, d] }`, `[12,"2026-02-11T12:00:00Z",1500]`, value.UnixNano(noon.Now), value.Duration(1500*time.Millisecond))
	expect(t, `function f(b) {}`, `error: a million items`, value.Bytes(make([]byte, 2<<20)))
}

func TestNumbersComeBackWhole(t *testing.T) {
	t.Parallel()
	c, random := mustCompile(t, `const f = x => x`), rand.New(rand.NewPCG(1, 2))
	for range 500 {
		n := random.Uint64() >> random.IntN(64)
		given := value.List([]value.Value{value.Uint(n), value.Int(-int64(n)), value.Float(math.Float64frombits(random.Uint64()))})
		if got, err := c.Call("f", []value.Value{given}, noon); err != nil || got.String() != given.String() {
			t.Fatalf("%s came back as %s, %v", given, got, err)
		}
	}
}

func TestNothingOutlastsACall(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		`var n = 0; function f() { return ++n }`,
		`const seen = []; function f() { return seen.push(0) }`,
		`function f() { return n = typeof n == "undefined" ? 1 : n + 1 }`,
		`function f() { return f.n = (f.n || 0) + 1 }`,
		`function f() { return Math.n = (Math.n || 0) + 1 }`,
		`function f() { return Array.prototype.n = ([].n || 0) + 1 }`,
		`function f() { return Date.n = (Date.n || 0) + 1 }`,
		`let n = 0; function f() { return ++n }`,
		`let n = 0; function f() { [n] = [n + 1]; return n }`,
		`const kinds = {a: {n: 0}}; function f() { var kind = kinds.a; kind.n++; return kind.n }`,
		`const o = {n: 0, add() { return ++this.n }}; function f() { return o.add() }`,
		`var o = {n: 0}; function f() { try { o.n++ } catch (e) {} return o.n }`,
		`var o = {n: 0}; function f() { try { o.n++ } finally { return o.n } }`,
		`var o = {n: 0}; function f() { Reflect.set(o, "n", o.n + 1); return o.n }`,
		`const m = new Set(); function f() { return m.add(m.size).size }`,
		`function f() { var o = {}, key = "__proto__"; return o[key].n = (o.n || 0) + 1 }`,
		`function f() { var p = Object.getPrototypeOf([].keys()); return p.n = (p.n || 0) + 1 }`,
		`var f = (n => () => ++n)(0)`,
		`const re = /a/g; function f() { re.test("aa"); return re.lastIndex }`,
	} {
		expect(t, source, "1")
	}
}

// goja has fast paths for arrays, each of which must respect freezing.
func TestNoMethodChangesAnArrayForLaterCalls(t *testing.T) {
	t.Parallel()
	for _, items := range []string{"[]", "[2, 1]"} {
		c := mustCompile(t, "var a = "+items+`
			function change(method) { method == "length" ? a.length = 1 : method == "sort" ? a.sort() : a[method](0, 1, 7) }
			function f() { return a }`)
		r := c.frozen.build()
		for _, method := range strings.Fields("push pop shift unshift splice sort reverse fill copyWithin length") {
			_, _ = r.call("change", Surroundings{args: []value.Value{value.String(method)}}, func() {}) // Most throw.
			if got, err := r.call("f", noon, func() {}); err != nil || got.String() != strings.ReplaceAll(items, " ", "") {
				t.Fatalf("after %s, %s is %s, %v", method, items, got, err)
			}
		}
	}
}

func TestABusyScriptKeepsTheRulesOfSloppyMode(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		`function f() { var o = {}; o.toString = 1; return o.toString }`,
		`function f() { return (function () { return this ? 1 : 0 })() }`,
		`function f() { return (function (a) { a = 1; return arguments[0] })(0) }`,
		`function f() { try { null.x } catch (e) { return 1 } }`,
		`function f() { "text".x = 2; return 01 }`,
		`Array.prototype.one = () => 1; function f() { return [].one() }`,
		`var start = Date.now(); function f() { return Math.sign(start) }`,
	} {
		expect(t, source, "1")
	}
}

func TestABusyCodecReusesItsRuntime(t *testing.T) {
	t.Parallel()
	c := probeCodec(t)
	var r *runtime
	for range callsPerFreeze {
		r = c.frozen.take()
	}
	if r == nil {
		t.Fatal("there is no frozen runtime")
	}
	got, err := r.call(decodeUplink, Surroundings{args: uplink(1, 130, 2, 55)}, func() {})
	if want := `{"data":{"tilted":true,"battery":3.3,"moisture":27.5}}`; err != nil || got.String() != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestOnlyTheRuntimesInUseAreKept(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f, spare, busy := frozenRuntimes{program: freezer()}, newRuntime(), newRuntime()
		start := time.Now()
		f.giveBack(spare, nil)
		f.giveBack(busy, nil)
		for range 10 {
			time.Sleep(sweepEvery * 3 / 4)
			if f.take() != busy {
				t.Fatal("the runtime in use was dropped")
			}
			if time.Since(start) > 2*sweepEvery && f.take() != nil {
				t.Fatal("the spare runtime was kept")
			}
			f.giveBack(busy, nil)
		}
		time.Sleep(3 * sweepEvery)
		if f.take() != nil {
			t.Fatal("a runtime was kept after the last call")
		}
	})
}

func TestDateIsTheGivenClockInUTC(t *testing.T) {
	t.Parallel()
	const zone = "Asia/Kolkata"
	if os.Getenv("TZ") != zone {
		again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "TZ="+zone)
		if out, err := again.CombinedOutput(); err != nil {
			t.Errorf("in %s: %v\n%s", zone, err, out)
		}
	}
	expectEach(t,
		`[new Date(), Date.now()] → ["2026-02-11T12:00:00Z",1770811200000]`,
		`[new Date().getHours(), new Date().getMinutes(), new Date().getTimezoneOffset()] → [12,0,0]`,
		`new Date(2026, 0, 2, 3) → "2026-01-02T03:00:00Z"`,
		`new Date(new Date().setHours(1, 2)) → "2026-02-11T01:02:00Z"`,
		`new Set(["2026-01-02", "2026-01-02T00:00", "2026-01-02 00:00:00", "Jan 2, 2026", "2026/01/02", "2026-01-02T01:00:00+01:00",
			"2026-01-02T00:00:00.000Z", "Fri, 02 Jan 2026 00:00:00 GMT"].flatMap(s => [+new Date(s), Date.parse(s)])) → [1767312000000]`,
		`[Date() == new Date() + "", new Date().toLocaleString(), +new Date(Date()) == Date.now()] → [true,"02/11/2026, 12:00:00",true]`,
		`[new Date() instanceof Date, new Date().constructor === Date, new (class extends Date { x() { return 1 } })().x()] → [true,true,1]`,
	)
}

func TestRandomFollowsTheMessage(t *testing.T) {
	t.Parallel()
	c := mustCompile(t, `function f() { return [Math.random(), Math.random()] }`)
	draw := func(payload string) string {
		v, err := c.Call("f", nil, Surroundings{Message: &message.Message{Payload: []byte(payload)}})
		if err != nil || value.Equal(v.Items()[0], v.Items()[1]) {
			t.Fatalf("got %s, %v", v, err)
		}
		return v.String()
	}
	if a, again, b := draw("a"), draw("a"), draw("b"); a != again || a == b {
		t.Errorf("got %s and %s for one message, and %s for another", a, again, b)
	}
}

func TestFailuresNameTheLine(t *testing.T) {
	t.Parallel()
	for body, want := range map[string]string{
		`throw new Error("bad frame")`:   `s.js:2:7: Error: bad frame`,
		`throw {code: 7}`:                `s.js:2:1: {"code":7}`,
		`throw {toString() { throw 1 }}`: `s.js:2:1: the script threw a value that has no text`,
		`return null.x`:                  `s.js:2:13: TypeError`,
		`JSON.parse("{")`:                `s.js:2:11: SyntaxError`,
		`try { f() } catch (e) {}`:       `s.js:2:8: the script's calls nest deeper`,
	} {
		expect(t, "function f() {\n"+body+"\n}", "error: "+want)
	}
}

// The test is not parallel, since memory is measured for the whole process.
func TestGrowingMemoryIsStopped(t *testing.T) {
	// Growth shows at a collection. Frequent ones let it show before the time limit on a slow machine.
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	debug.FreeOSMemory()
	c := mustCompile(t, `function f() { for (var a = []; ; ) a.push(new ArrayBuffer(1 << 20)) }`)
	if _, err := c.Call("f", nil, noon); !errors.Is(err, errMemory) {
		t.Errorf("got %v", err)
	}
}

func TestAnEndlessLoopIsStopped(t *testing.T) {
	t.Parallel()
	_, err := mustCompile(t, "function f() {\nfor (;;) try { for (;;) f.n = 1 } catch (e) {}\n}").Call("f", nil, noon)
	if got := fmt.Sprint(err); !strings.HasPrefix(got, "s.js:2:") || !strings.Contains(got, "ran past the limit") {
		t.Errorf("got %v", err)
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]string{
		"function a() {}\nconst b = () => 1, n = 2; var c = a; this.d = a": "[a b c d]",
		"\ufeffexport function a() {}\r\n":                                 "[a]",
		"function a() {}\n//# sourceMappingURL=missing.map":                "[a]",
		"function Decoder() {}":                                            "[Decoder decodeUplink]",
		"function a() {\n  return 1 +;\n}":                                 "c.yaml:1:7: s.js:2:13: Unexpected token ;",
		"let a; let a":                                                     "already been declared",
		"\nvar x = require('fs')":                                          "s.js:2:16: ReferenceError: require is not defined",
		"var x = 1":                                                        "has no top-level function",
		"function a() { return '\xb0C' }":                                  "save it as UTF-8",
	} {
		c, err := compile(t, source)
		got := fmt.Sprint(c.Functions())
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", source, got, want)
		}
	}
}

func uplink(frame ...byte) []value.Value {
	return []value.Value{value.Object([]value.Field{{Name: "bytes", Value: value.Bytes(frame)}, {Name: "fPort", Value: value.Int(1)}})}
}

func TestEveryStyleOfCodecAnswersToDecodeUplink(t *testing.T) {
	t.Parallel()
	for _, source := range []string{
		`function decodeUplink(input) { return {data: [input.bytes[0], input.fPort]} } function Decoder() {}`,
		`function Decoder(bytes, port) { return [bytes[0], port] }`,
		`function Decode(fPort, bytes, variables) { return [variables.first || bytes[0], fPort] }`,
	} {
		c := mustCompile(t, source)
		var calls sync.WaitGroup
		for range 4 {
			calls.Go(func() {
				if got, err := c.Call("decodeUplink", uplink(9), noon); err != nil || got.String() != `{"data":[9,1]}` {
					t.Errorf("%s: got %s, %v", source, got, err)
				}
			})
		}
		calls.Wait()
	}
}

func probeCodec(t testing.TB) *Config {
	t.Helper()
	source, err := os.ReadFile("../../examples/probe-codec.js")
	if err != nil {
		t.Fatal(err)
	}
	return mustCompile(t, string(source))
}

func BenchmarkCodec(b *testing.B) {
	c, args := probeCodec(b), uplink(0, 130, 1, 0xfd, 0xf3, 2, 55, 3, 1, 44)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := c.Call("decodeUplink", args, noon); err != nil {
			b.Fatal(err)
		}
	}
}
