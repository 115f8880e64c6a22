package rewrite_test

import (
	"os"
	"path/filepath"
	"testing"

	"sluice/internal/config/rewrite"
	"sluice/internal/setting"
)

func TestSetChangesOnlyItsElement(t *testing.T) {
	const element = `{"topic": "#", "where": "value.a > 2", "service": ["x", "y"]}`
	const hot = "  hot:\n    topic: '#'\n    where: value.a > 2\n    service: [x, y]\n"
	for name, c := range map[string][2]string{
		"empty file":    {"", "triggers:\n" + hot},
		"no section":    {"node: a", "node: a\n\ntriggers:\n" + hot},
		"empty section": {"triggers:\n\n# next\nnode: a\n", "triggers:\n" + hot + "\n# next\nnode: a\n"},
		"in brackets":   {"triggers: {a: {topic: b}}\nnode: a\n", "triggers:\n  a: {topic: b}\n" + hot + "node: a\n"},
		"last":          {"triggers:\n  a:   {topic: b}\n\n# next\nnode: a\n", "triggers:\n  a:   {topic: b}\n" + hot + "\n# next\nnode: a\n"},
		"changed": {
			"triggers:\n  # above\n  hot:\n    topic: \"#\" # all\n    decode: json\n    where: old # why\n    service: [x, y]\n    # below\n\n  b:   {}\n",
			"triggers:\n  # above\n  hot:\n    topic: \"#\" # all\n    where: value.a > 2 # why\n    service: [x, y]\n    # below\n\n  b:   {}\n",
		},
		"alias": {
			"x-s: &s [x, y]\ntriggers:\n  hot: {topic: a, service: *s}\n",
			"x-s: &s [x, y]\ntriggers:\n  hot: {topic: '#', where: value.a > 2, service: *s}\n",
		},
	} {
		if got, err := rewrite.Set(c[0], "triggers", "hot", []byte(element)); err != nil || got != c[1] {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
}

func TestSetTestReplacesTheOneOfItsName(t *testing.T) {
	got, err := rewrite.SetTest("tests:\n  - name: a\n    steps: []\n  - name:  b\n", "- name: a\n  only: hot\n")
	if err == nil {
		got, err = rewrite.SetTest(got, "- name: c\n")
	}
	if err != nil || got != "tests:\n  - name: a\n    only: hot\n  - name:  b\n  - name: c\n" {
		t.Errorf("%v\n%s", err, got)
	}
}

// A stage whose fingerprint changed would lose its state.
func TestAddingAKeyChangesNothingElseInTheExamples(t *testing.T) {
	parse := func(text string) *setting.Node {
		k := setting.NewChecker(".")
		k.Env = func(string) (string, bool) { return "x", true }
		return setting.Parse("f", []byte(text), k)
	}
	files, _ := filepath.Glob("../../../examples/*.yaml")
	checked := 0
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		before := parse(string(content))
		if before.Get("triggers") == nil {
			continue
		}
		for i, trigger := range before.Get("triggers").Fields {
			element, _ := rewrite.Get(string(content), "triggers", trigger.Name)
			text, err := rewrite.Set(string(content), "triggers", trigger.Name, append([]byte(`{"was": "old",`), element[1:]...))
			if err != nil {
				t.Fatalf("%s, %s: %v", file, trigger.Name, err)
			}
			after := parse(text)
			changed := after.Get("triggers").Fields[i].Value
			changed.Fields = changed.Fields[1:]
			if after.Fingerprint() != before.Fingerprint() {
				t.Errorf("%s, %s gives\n%s", file, trigger.Name, text)
			}
			checked++
		}
	}
	if checked == 0 {
		t.Error("no example has a trigger")
	}
}
