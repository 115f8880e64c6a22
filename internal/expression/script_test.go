package expression

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice/internal/script"
	"sluice/internal/setting"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, source := range map[string]string{
		"a.js": "function twice(x) { return x + x }\nfunction clock() { return Date.now() }",
		"b.js": "function other() {}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s := scopeOf(t, `{"model": "a", "big": 9007199254740993}`)
	s.Now = 5e9
	for _, line := range []string{
		`scripts.a.twice(value.big) → 18014398509481986`,
		`scripts[value.model].twice(scripts["a"].twice("x")) → "xxxx"`,
		`map([1, 2], scripts.a.twice(#)) → [2,4]`,
		`scripts.a.clock() → 5000`,
		`scripts[topic].twice(1) → error: there is no script named "plant/d1/telemetry"`,
		`scripts[value.none].twice(1) → error: there is no script named null`,
		`scripts[value.model].other() → error: script a has no function other(); use clock or twice`,
		`let scripts = {a: 1}; scripts.a → 1`,
	} {
		text, want, _ := strings.Cut(line, " → ")
		k := setting.NewChecker(dir)
		var scripts setting.Map[script.Config]
		setting.Decode(setting.Parse("c.yaml", []byte("{a: {file: a.js}, b: {file: b.js}}"), k), &scripts, k)
		for i := range scripts {
			scripts[i].Value.Check(k)
		}
		k.Declare("script", scripts.Names()...)
		setting.Share(k, scripts)
		p := CompileText(text, setting.Pos{}, everything, k)
		if p == nil {
			t.Fatal(k.Err())
		}
		v, err := p.Eval(s)
		expect(t, text, v.String(), err, want)
	}
}
