package config

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"sluice/internal/setting"
)

var update = flag.Bool("update", false, "rewrite docs/reference/config.md")

const referenceHead = `# Config reference

Every key of the config. [The config file](../config.md) describes the syntax. Where a key takes a list, it also takes
a single item. This page is generated: edit the struct tags, then run ` + "`go test ./internal/config -update`.\n"

func TestReferenceIsCurrent(t *testing.T) {
	const page = "../../docs/reference/config.md"
	r := reference{t: t, sections: map[reflect.Type]string{}}
	want := referenceHead + r.section("", reflect.TypeFor[Config]())
	if *update {
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(page); err != nil || string(got) != want {
		t.Errorf("%s is out of date (%v); run go test ./internal/config -update", page, err)
	}
}

type reference struct {
	t *testing.T
	// sections has the path at which each struct is described.
	sections map[reflect.Type]string
}

// section is a table of a struct's keys, and then the sections of its mappings.
func (r reference) section(path string, t reflect.Type) string {
	var table, below strings.Builder
	fmt.Fprintf(&table, "\n## %s\n\n| key | takes | default | meaning |\n|---|---|---|---|\n", cmp.Or(path, "Top level"))
	for _, key := range setting.Keys(t) {
		at := strings.TrimPrefix(path+"."+key.Name, ".")
		if key.Doc == "" {
			r.t.Errorf("%s has no doc tag", at)
		}
		preset := ""
		if key.Required {
			preset = "required"
		} else if key.Default != "" {
			preset = "`" + key.Default + "`"
		}
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", key.Name, r.takes(&below, at, key.Type, key), preset, strings.ReplaceAll(key.Doc, "|", `\|`))
	}
	return table.String() + below.String()
}

func (r reference) takes(below *strings.Builder, path string, t reflect.Type, key setting.Key) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	element, named := setting.MapValue(t)
	switch {
	case t == reflect.TypeFor[setting.Node]():
		return "any YAML"
	case named:
		return "by name: " + r.takes(below, path+".NAME", element, key)
	case t.Kind() == reflect.Struct && len(setting.Keys(t)) > 0:
		if r.sections[t] == "" {
			r.sections[t] = path
			below.WriteString(r.section(path, t))
		}
		link := fmt.Sprintf("[mapping](#%s)", strings.ToLower(strings.ReplaceAll(r.sections[t], ".", "")))
		if decodesItself(t) {
			return link + " or a single value"
		}
		return link
	case len(wordsOf(t)) > 0:
		return "list: `" + strings.Join(wordsOf(t), "`, `") + "`"
	case decodesItself(t):
		return "any YAML"
	case t.Kind() == reflect.Struct:
		return "`{}`"
	case t.Kind() == reflect.Slice:
		return "list: " + r.takes(below, path, t.Elem(), key)
	case len(key.Choices) > 0:
		return "`" + strings.Join(key.Choices, "`, `") + "`"
	case key.Min != "" && key.Max != "":
		return fmt.Sprintf("%s, %s to %s", scalarName(t), key.Min, key.Max)
	case key.Min != "":
		return scalarName(t) + ", at least " + key.Min
	case key.Max != "":
		return scalarName(t) + ", at most " + key.Max
	}
	return scalarName(t)
}

func scalarName(t reflect.Type) string {
	byType := map[reflect.Type]string{
		reflect.TypeFor[time.Duration](): "time", reflect.TypeFor[setting.Size](): "size",
		reflect.TypeFor[setting.Rate](): "rate", reflect.TypeFor[setting.Secret](): "secret",
	}
	byKind := map[reflect.Kind]string{reflect.String: "text", reflect.Bool: "true or false", reflect.Float64: "number"}
	return cmp.Or(byType[t], byKind[t.Kind()], "integer")
}
