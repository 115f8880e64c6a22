package expression

import (
	"net/url"
	"path/filepath"
	"testing"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// callFor makes the call that a trigger would for this template.
func callFor(template *Template, s *Scope) *message.Call {
	call := &message.Call{}
	for _, p := range template.Placeholders() {
		data, form, err := p.AppendDatum(nil, s)
		if err != nil {
			data = []byte(err.Error())
		}
		call.Placeholders = append(call.Placeholders, message.Placeholder{Source: p.Source(), Datum: message.Datum{Form: form, Data: data}})
	}
	return call
}

func TestTemplates(t *testing.T) {
	for _, c := range []struct {
		context           Context
		text, value, want string
	}{
		{Text, `{{ value }} at {{time}}: {{ {a: {b: "}}"}} }}`, `1e6`, `1000000 at 1970-01-01T00:00:00Z: {"a":{"b":"}}"}}`},
		{Text, `{"v":{{ value }}} {{ "{{" }}`, `[1]`, `{"v":[1]} {{`},
		{Text, `{{ value }}`, `"null"`, `null`},
		{Text, `{{ value }}`, `null`, "error: `value` is null"},
		{Text, `{{ value + 1 }}`, `"1"`, `error: number()`},
		{URL, `http://h/{{ value }}?q={{ value }}`, `"a/b c&é#"`, `http://h/a%2Fb%20c%26%C3%A9%23?q=a%2Fb%20c%26%C3%A9%23`},
		{URL, `http://h/a/{{ value }}?x`, `".."`, `error: leave the URL's path`},
		{URL, `http://h/a?x=/{{ value }}`, `".."`, `http://h/a?x=/..`},
		{URL, `http://h/{{ raw(topic) }}`, `1`, `http://h/plant/d1/telemetry`},
		{Path, `../out/{{ topic }}.jsonl`, `1`, `../out/plant/d1/telemetry.jsonl`},
		{Path, `out/{{ value }}.jsonl`, `"../x"`, `error: leave the path's folder`},
		{Path, `out/{{ value }}{{ value }}/x`, `"."`, `error: leave the path's folder`},
		{Path, `{{ value }}.jsonl`, `"/x"`, `error: leave the path's folder`},
		{Path, `{{ value }}/x`, `""`, `error: leave the path's folder`},
		{Path, `out/{{ value }}`, `"..\\x"`, `error: leave the path's folder`},
		{Path, `out/{{ value }}`, `"a\nb"`, `error: control character`},
		{Path, `{{ value | raw() }}`, `"../x"`, `../x`},
		{Header, `Bearer {{ value }}`, `"a\r\nX: b"`, `error: add a header`},
		{Header, `{{ value }}`, `"a\n"`, `error: trim()`},
		{Topic, `out/{{ value }}`, `"d1"`, `out/d1`},
		{Topic, `out/{{ topic }}`, `1`, `error: wrap it in raw()`},
		{Topic, `out/{{ value }}`, `"+"`, `error: into a topic`},
		{Topic, `out/{{ raw(topic) }}`, `1`, `out/plant/d1/telemetry`},
		{Topic, `out/{{ raw(value) }}`, `"#"`, `error: only for subscribing`},
		{Topic, `{{ value }}`, `""`, `error: empty`},
		{Topic, `{{ value }}/x`, `"$SYS"`, `error: $ topics`},
		{Argument, `{{ value }}`, `"a b; $(c)"`, `a b; $(c)`},
		{Argument, `{{ value }}`, `"a\u0000"`, `error: NUL`},
	} {
		k := checker()
		template := CompileTemplate(c.text, setting.Pos{}, c.context, everything, k)
		if template == nil {
			t.Errorf("%s: %v", c.text, k.Err())
			continue
		}
		s := scopeOf(t, c.value)
		out, err := template.Render([]byte(">"), s)
		expect(t, "Render "+c.text, string(out[1:]), err, c.want)
		out, err = template.Fill([]byte(">"), callFor(template, s))
		expect(t, "Fill "+c.text, string(out[1:]), err, c.want)
		if err != nil && (message.Sort(err).Severity != message.IsRejection || string(out) != ">") {
			t.Errorf("%s: %v is no clean rejection", c.text, err)
		}
	}
}

func TestMistakesInTemplates(t *testing.T) {
	for text, want := range map[string]string{
		`a/{{ value`:             `c.yaml:1:6: {{ is not closed`,
		`a/{{ topc }}`:           `c.yaml:1:7: there is no variable "topc"`,
		`a/{{ }}`:                `empty`,
		`a/+/{{ value }}`:        `only for subscribing`,
		`{{ raw(topic) + "x" }}`: `move it to the outside`,
	} {
		k := checker()
		CompileTemplate(text, setting.Pos{File: "c.yaml", Line: 1, Col: 1}, Topic, everything, k)
		expect(t, text, "no error", k.Err(), "error: "+want)
	}
}

func TestConstantPlaceholdersAreNotStored(t *testing.T) {
	template := CompileTemplate(`Basic {{ toBase64("a:b") }}`, setting.Pos{}, Header, everything, checker())
	if text, ok := template.Constant(); !ok || text != "Basic YTpi" || len(template.Placeholders()) != 0 {
		t.Errorf("got %q, %v", text, ok)
	}
}

func TestCallFromBeforeAnEditIsRejected(t *testing.T) {
	_, err := CompileTemplate(`{{ topic }}`, setting.Pos{}, Text, everything, checker()).Fill(nil, &message.Call{})
	expect(t, "Fill", "", err, "error: replay")
}

func FuzzFilledTextStaysData(f *testing.F) {
	for _, seed := range []string{"a", "..", "a/../..", "?x=1#", "%2e%2e", "\x00", "@h"} {
		f.Add(seed)
	}
	link := CompileTemplate(`http://h/a/{{ value }}?q={{ value }}`, setting.Pos{}, URL, everything, checker())
	path := CompileTemplate(`{{ value }}{{ value }}/f`, setting.Pos{}, Path, everything, checker())
	f.Fuzz(func(t *testing.T, text string) {
		s := &Scope{Value: value.String(text)}
		if out, err := link.Render(nil, s); err == nil {
			u, err := url.Parse(string(out))
			if err != nil || u.Host != "h" || u.Path != "/a/"+text || u.Query().Get("q") != text {
				t.Errorf("%q gave %s", text, out)
			}
		}
		if out, err := path.Render(nil, s); err == nil && !filepath.IsLocal(string(out)) {
			t.Errorf("%q gave %s", text, out)
		}
	})
}
