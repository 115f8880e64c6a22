package engine

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

// spelled reads elements such as "b:1<a": the name b, the definition 1, and was: a.
func spelled(text string) (present []identity) {
	for word := range strings.FieldsSeq(text) {
		word, was, _ := strings.Cut(word, "<")
		name, digest, _ := strings.Cut(word, ":")
		present = append(present, identity{spelling: spelling{Name: name, Was: was, Digest: digest}})
	}
	return present
}

func TestWhichElementKeepsWhichID(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, configs, want string }{
		{"edit", "a:1 | a:2", "a=a"},
		{"rename", "a:1 c:2 | b:1 c:2", "b=a c=c"},
		{"rename back", "a:1 | b:1 | a:1", "a=a"},
		{"rename and edit", "a:1 | b:2", "b=b"},
		{"was", "a:1 | b:2<a", "b=a"},
		{"was, added late", "a:1 | b:2 | b:2<a", "b=a"},
		{"was on a store with no identities", "b:2<a a:3", "b=a a=a_2"},
		{"was stays while its name is used again", "a:1 | b:2<a | b:2<a a:3 | b:4<a a:5", "b=a a=a_2"},
		{"was stays through another rename", "a:1 | b:2<a | b:2<a a:3 | c:4<a a:5", "c=a a=a_2"},
		{"was rolled back", "a:1 | b:2<a | a:1", "a=a"},
		{"was rolled back, then dropped", "a:1 | b:2<a | a:1 | b:2", "b=a"},
		{"two copies appear", "a:1 | b:1 c:1", "b=b c=c"},
		{"two copies go", "a:1 b:1 | c:1", "c=c"},
		{"a copy", "a:1 | a:1 b:1", "a=a b=b"},
		{"a copy, and the original edited", "a:1 | a:2 b:1", "a=a b=b"},
		{"edited to be like one that goes", "a:1 b:2 | a:2", "a=a"},
		{"swap", "a:1 b:2 | a:2 b:1", "a=b b=a"},
		{"chain", "a:1 b:2 | b:1 c:2", "b=a c=b"},
		{"swap with was, then edits", "a:1 b:2 | a:3<b b:4<a | a:5<b b:6<a", "a=b b=a"},
		{"swap with was, then both renamed", "a:1 b:2 | a:2<b b:1<a | c:3<a d:4<b", "c=b d=a"},
		{"name used again, then both renamed", "a:1 | b:2<a a:3 | c:4<b d:5<a", "c=a d=a_2"},
		{"swap of equals", "a:1 b:1 | a:1<b b:1<a", "a=b b=a"},
		{"swap back with the same was", "a:1 b:2 | a:2<b b:1<a | a:1<b b:2<a", "a=a b=b"},
		{"swap rolled back", "a:1 b:2 | a:3<b b:4<a | a:1 b:2", "a=a b=b"},
		{"put back", "a:1 | | a:2", "a=a"},
		{"renamed to the name of a removed one", "a:1 b:2 | b:2 | a:2", "a=b"},
	} {
		var known map[string]identity
		var present []identity
		for text := range strings.SplitSeq(c.configs, "|") {
			present = spelled(text)
			known = matchIdentities(known, present)
		}
		var got []string
		for _, element := range present {
			for id, has := range known {
				if has.Name == element.Name {
					got = append(got, element.Name+"="+id)
				}
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %s gives %q, want %q", c.name, c.configs, got, c.want)
		}
	}
}

func TestIdentitiesAreUniqueAndARestartChangesNone(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		var known map[string]identity
		history := ""
		for range 6 {
			text, earlier := "", random.Perm(5)
			for _, n := range random.Perm(5)[:random.IntN(5)] {
				if text += fmt.Sprintf(" %c:%d", 'a'+n, random.IntN(4)); earlier[n] != n && random.IntN(3) == 0 {
					text += fmt.Sprintf("<%c", 'a'+earlier[n])
				}
			}
			history += text + " |"
			next, names := matchIdentities(known, spelled(text)), map[string]bool{}
			for _, element := range next {
				names[element.Name] = true
			}
			for id := range known {
				if next[id].Name == "" {
					t.Fatalf("%s loses the id %s", history, id)
				}
			}
			if again := matchIdentities(next, spelled(text)); len(names) != len(next) || !reflect.DeepEqual(again, next) {
				t.Fatalf("%s gives %v, and then %v", history, next, again)
			}
			known = next
		}
	}
}
