package setting

import (
	"regexp"
	"strings"
)

// variable matches the escape $${, a ${NAME} with an optional :-default, or
// else a ${ that starts neither.
var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// substitute fills in a scalar's variables. Their values are never parsed, so
// they cannot change the structure.
func (k *Checker) substitute(n *Node) {
	if !strings.Contains(n.Text, "${") {
		return
	}
	var unset []string
	malformed := false
	n.written = n.Text
	n.Text = variable.ReplaceAllStringFunc(n.Text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		if name == "" {
			malformed = true
			return match
		}
		value, set := k.Env(name)
		if value == "" && fallback != "" {
			return fallback[len(":-"):]
		}
		if !set {
			unset = append(unset, name)
		}
		return value
	})
	for _, name := range unset {
		k.Errorf(n.Pos, "the environment variable %s is not set; set it, or give a default as in ${%[1]s:-default}", name)
	}
	if malformed {
		k.Errorf(n.Pos, "${ starts no variable here; write ${NAME} or ${NAME:-default}, or $${ for the characters themselves")
	}
	if malformed || len(unset) > 0 {
		n.broken, k.unreadable[n.Pos] = true, true
	}
}
