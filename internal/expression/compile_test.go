package expression

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/setting"
	"sluice/internal/value"
)

func TestMistakesAreFoundWithTheirPlace(t *testing.T) {
	message, condition := Options{Vars: MessageVars}, Options{Vars: MessageVars, Want: Condition}
	for _, c := range []struct {
		yaml    string
		options Options
		want    string
	}{
		{`x: 1 + vlaue.temp`, message, `c.yaml:1:8: there is no variable "vlaue"; did you mean "value"?`},
		{`x: "1 + vlaue.temp"`, message, `c.yaml:1:9: `},
		{`x: {site: north}`, message, `for text, write '"north"'`},
		{`x: {since: 2024-01-02}`, message, `this subtracts`},
		{"x: " + strings.Repeat("(", 300_000), message, `longer than 256 KiB`},
		{`x: humidity > 20`, message, `write value.humidity`},
		{`x: boiler > 20`, message, `points.boiler.value`},
		{`x: count`, message, `count exists only after a buffer`},
		{`x: value`, Options{}, `only where there is a message`},
		{`x: MSG_CALL_site`, message, `upper case`},
		{`x: points.boilr.value`, message, `c.yaml:1:11: there is no point named "boilr"; did you mean "boiler"?`},
		{`x: points.boiler.vaule`, message, `did you mean "value"?`},
		{`x: points.boiler > 90`, message, `add .value`},
		{`x: points[topic]`, message, `fixed name`},
		{`x: devices.fan.speed`, message, `devices.fan.m1`},
		{`x: topics.state.qso`, message, `did you mean "qos"?`},
		{`x: value.temp > 20`, Options{Vars: MessageVars, Value: value.KindBytes}, `set decode: json`},
		{`x: value > 20`, Options{Vars: MessageVars, Value: value.KindString}, `number()`},
		{`x: levels[1] == 7`, message, `c.yaml:1:14: cannot compare a string with a number`},
		{`x: value.a = 1`, message, `compare with ==`},
		{`x: value.a AND value.b`, message, `write and in lower case`},
		{`x: value.66`, message, `value["66"]`},
		{`x: (value.a > 1`, message, `close its brackets`},
		{`x: "{{ value.a }}"`, message, `not a template`},
		{`x: lowr(text)`, message, `did you mean lower(text)?`},
		{`x: round()`, message, `write round(number, digits?)`},
		{`x: text matches "("`, message, `missing closing )`},
		{`x: unpack(payload, 0, "short")`, message, `no type "short"`},
		{`x: date(text, "", "Europe/Berln")`, message, `not a time zone`},
		{`x: time.In("Mars")`, message, `not a time zone`},
		{`x: duration("soon")`, message, `not a duration`},
		{`x: value.a + 1 > 2 and topic`, message, `true or false`},
		{`x: topic`, condition, `true or false`},
		{`x: [value.a > 1, value.b > 1]`, condition, `gives a list`},
		{`x: upper(value.a)`, Options{Vars: MessageVars, Want: Number}, `a number is needed`},
		{`x: {a: value}`, Options{Vars: MessageVars, Want: List}, `a list is needed`},
		{`x:`, message, `an expression is needed`},
		{`x: null`, condition, `an expression is needed`},
		{`x: {a: ""}`, message, `empty`},
		{"x:\n- a: 1\n- a: 2", message, `c.yaml:3:3: this chain already has a step named "a"`},
		{"x:\n- a: b\n- b: 2", message, `no variable "b"`},
		{"x:\n- a: 1\n- a + 1", message, `c.yaml:3:3: a step of a chain`},
		{"x:\n- my step: 1", message, `letters, digits and _`},
	} {
		p, err := compileYAML(c.yaml, c.options)
		if expect(t, c.yaml, "no error", err, "error: "+c.want); p != nil {
			t.Errorf("%s: a program came with the error", c.yaml)
		}
	}
}

func TestHyphenInANameIsWarnedOf(t *testing.T) {
	for text, warnings := range map[string]int{"value.DS18B20-1": 1, "value.n - 1": 0, "value.a-value.b": 0} {
		k := checker()
		if CompileText(text, setting.Pos{}, everything, k) == nil || len(k.Warnings()) != warnings {
			t.Errorf("%s: got %v, %v", text, k.Err(), k.Warnings())
		}
	}
}

func TestMappingsKeepOrderAndNest(t *testing.T) {
	p := mustYAML(t, `
x:
  z: value.n
  'a "b"': {y: '"text"', none: null, pair: [value.n, 1.50]}
  chained:
    - twice: value.n * 2
    - out: {v: twice}
  empty: {}
`)
	const want = `{"z":3,"a \"b\"":{"y":"text","none":null,"pair":[3,1.5]},"chained":{"v":6},"empty":{}}`
	s := scopeOf(t, document)
	v, err := p.Eval(s)
	expect(t, "Eval", v.String(), err, want)
	data, _, err := p.AppendDatum(nil, s)
	expect(t, "AppendDatum", string(data), err, want)
	v, err = p.Fields()[2].Program.Eval(&Scope{Value: s.Value})
	expect(t, "a field alone", v.String(), err, `{"v":6}`)

	data, _, err = p.AppendDatum([]byte("kept"), scopeOf(t, `{"n":"3"}`))
	if expect(t, "a failing leaf", "", err, "error: in `value.n * 2`"); string(data) != "kept" {
		t.Errorf("the error left %q", data)
	}
}

func TestChainIsTracedAndPinned(t *testing.T) {
	p := mustYAML(t, "x:\n- clean: value | trim() | lower()\n- hit: clean contains \"lens\"")
	var trace []string
	s := &Scope{Value: value.String(" LENS ")}
	s.Trace = func(step string, v value.Value, pinned bool) { trace = append(trace, fmt.Sprint(step, v, pinned)) }
	if ok, err := p.Test(s); !ok || err != nil {
		t.Fatalf("got %v, %v", ok, err)
	}
	s.Value, s.Pins = value.Int(1), map[string]value.Value{"clean": value.String("cap")}
	if ok, err := p.Test(s); ok || err != nil {
		t.Fatalf("pinned: got %v, %v", ok, err)
	}
	if got := strings.Join(append(trace, p.Steps()...), "; "); got != `clean"lens" false; hittrue false; clean"cap" true; hitfalse false; clean; hit` {
		t.Errorf("got %s", got)
	}
}

func TestConditionMustBeBoolean(t *testing.T) {
	_, err := mustYAML(t, "x: value.n").Test(scopeOf(t, document))
	expect(t, "a number", "", err, "error: true or false")
}

func TestOwnVariables(t *testing.T) {
	p, err := compileYAML("x: b - a", Options{Own: []string{"a", "b"}})
	if err != nil {
		t.Fatal(err)
	}
	v, err := p.Eval(&Scope{Own: []value.Value{value.Int(1), value.Int(5)}})
	expect(t, "b - a", v.String(), err, "4")
}

func TestKeysStayOutOfSourcesAndErrors(t *testing.T) {
	one, other := mustYAML(t, `x: hmacSha256(value.n, "first-key")`), mustYAML(t, `x: hmacSha256(value.n, "second-key")`)
	_, err := one.Eval(scopeOf(t, document))
	if err == nil || strings.Contains(err.Error()+one.Source(), "first-key") || one.Source() == other.Source() {
		t.Errorf("got %v, %s and %s", err, one.Source(), other.Source())
	}
}

func TestLiteral(t *testing.T) {
	v := Literal(setting.Parse("c.yaml", []byte(`{a: [1, "1", 2.5, true, "true", ~, on, nan], id: 18446744073709551615}`), checker()))
	expect(t, "Literal", v.String(), nil, `{"a":[1,"1",2.5,true,"true",null,"on","nan"],"id":18446744073709551615}`)
}
