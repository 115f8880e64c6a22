package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withScripts loads a config beside the scripts a.js and b.js.
func withScripts(t *testing.T, a, b, rest string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	for name, source := range map[string]string{"a.js": a, "b.js": b} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Parse(filepath.Join(dir, "c.yaml"), []byte("broker: {}\nscripts: {a: {file: a.js}, b: {file: b.js}}\n"+rest), Options{})
}

func TestEditingAScriptEditsTheElementsThatCallIt(t *testing.T) {
	t.Parallel()
	fingerprints := func(a string) map[string]string {
		c, err := withScripts(t, a, "function f() {}", `
triggers:
  named: {topic: x, map: {v: scripts.a.f()}, service: plain}
  chosen: {topic: x, where: "scripts[topic].f()", service: plain}
  other: {topic: x, map: scripts.b.f(), service: plain}
services:
  plain: {log: {}}
  templated: {mqtt: {topic: "y/{{ scripts.a.f() }}"}}
points:
  raw: {}
  computed: {compute: scripts.a.f(points.raw.value)}
`)
		if err != nil {
			t.Fatal(err)
		}
		all := map[string]string{"hash": c.Hash(), "cluster": c.SharedFingerprint()}
		for _, section := range []string{"triggers", "services", "points"} {
			for _, element := range c.Place.Node().Get(section).Fields {
				all[element.Name] = element.Value.Fingerprint()
			}
		}
		return all
	}
	before, after := fingerprints("function f() { return 1 }"), fingerprints("function f() { return 2 }")
	for name := range before {
		if changed, want := before[name] != after[name], name != "other" && name != "plain" && name != "raw"; changed != want {
			t.Errorf("%s: changed is %t, want %t", name, changed, want)
		}
	}
}

func TestCallsOfScriptsAreChecked(t *testing.T) {
	t.Parallel()
	for call, want := range map[string]string{
		"scripts.a.decodUplink()": `script a has no function decodUplink(); did you mean "decodeUplink"?`,
		"scripts.c.f()":           `there is no script named "c"`,
		"scripts[topic].g()":      "no script has a function g()",
		"scripts[qos].f()":        "a script's name is text",
		"scripts.a.f":             "as in scripts.NAME.FUNCTION(value)",
		"scripts.a(value)":        "as in scripts.NAME.FUNCTION(value)",
	} {
		_, err := withScripts(t, "function decodeUplink() {}", "function f() {}",
			"triggers: {t: {topic: x, map: '"+call+"', service: s}}\nservices: {s: {log: {}}}")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want only %s", call, err, want)
		}
	}
}
