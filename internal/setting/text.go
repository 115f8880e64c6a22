package setting

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// This file refuses text that YAML or Sluice would not read as it was meant.

var (
	// windowsPath matches the source of a Windows path in double quotes with single backslashes.
	windowsPath = regexp.MustCompile(`^"(?:[A-Zc-e]:|\.\.?|\\\\[\w.-]+)(\\[^\\"])\w`)
	// oneLineKey matches the keys that hold a name, an address or a secret.
	oneLineKey = regexp.MustCompile(`(?:^|_)(?:path|file|dir|ca|cert|trust|include|url|topic|listen|username|password|token|secret|id|table)$`)

	yamlEscapes = map[rune]string{0: `\0`, 0x1b: `\e`, 0x85: `\N`, 0xa0: `\_`, 0x2028: `\L`, 0x2029: `\P`}

	template    = regexp.MustCompile(`(?s)\{\{\s*[A-Za-z_].*\}\}`)
	ownTemplate = regexp.MustCompile(`\{\{\s*(?:points|topics|devices|tables|value)[.\[]`)
)

const escapeTrap = `inside "…", YAML reads %s as an escape; use '…', write each backslash twice, or use / in a path`

// checkEscapes takes a scalar in double quotes, and the source from its start.
func (t *tree) checkEscapes(n *Node, source string) {
	if found := windowsPath.FindStringSubmatch(source); found != nil {
		t.k.refuse(n, escapeTrap, found[1])
	}
	if escapeIn(n.Written()) != "" && strings.Contains(source, `\`) {
		t.k.escaped[n.Text] = n
	}
}

// escapeIn gives the first escape that put a control character into text, or is empty.
func escapeIn(text string) string {
	for _, r := range text {
		if escape, ok := yamlEscapes[r]; ok {
			return escape
		} else if unicode.IsControl(r) {
			return strings.Trim(strconv.QuoteRune(r), "'")
		}
	}
	return ""
}

// checkOneLine refuses the text of a setting if an escape gave it a control character.
func (k *Checker) checkOneLine(text string) {
	if n := k.escaped[text]; n != nil {
		k.refuse(n, escapeTrap, escapeIn(text))
	}
}

// unreadTemplate is text with {{ }} that nothing has yet compiled as a template.
type unreadTemplate struct {
	node *Node
	key  string
}

// PlainText tells k of a key's text, so that CheckTemplates can refuse {{ }} in it.
// Decode does so for every string. The node may be nil.
func (k *Checker) PlainText(n *Node, key string) {
	if n == nil {
		return
	}
	if text := strings.TrimSpace(n.Text); strings.Contains(text, "{{") {
		k.unread[text] = append(k.unread[text], unreadTemplate{n, key})
	}
	for _, item := range n.Items {
		k.PlainText(item, key)
	}
	for _, f := range n.Fields {
		k.PlainText(f.Value, key)
	}
}

// ReadsTemplate says that the text at or after pos is read as a template. It gives
// the text's node, or nil if Decode did not see it.
func (k *Checker) ReadsTemplate(text string, pos Pos) *Node {
	text = strings.TrimSpace(text)
	same := k.unread[text]
	if len(same) == 0 {
		return nil
	}
	// The node of an alias stands at its anchor, and so may not be found by pos.
	i := max(0, slices.IndexFunc(same, func(u unreadTemplate) bool {
		at := u.node.Pos
		return at.File == pos.File && (at.Line > pos.Line || at.Line == pos.Line && at.Col >= pos.Col)
	}))
	n := same[i].node
	k.unread[text] = slices.Delete(same, i, i+1)
	return n
}

// CheckTemplates refuses {{ }} where no template is read, other than below except.
// It runs after all other checks, and only if they passed, since one that fails
// may not come to its templates.
func (k *Checker) CheckTemplates(except *Node) {
	if k.Errors() > 0 {
		return
	}
	for _, u := range slices.Concat(slices.Collect(maps.Values(k.unread))...) {
		const problem = "%s is not a template, so its {{ }} would be used as written"
		switch {
		case !template.MatchString(u.node.Written()) || except.holds(u.node):
		case (u.key == "body" || u.key == "payload") && !ownTemplate.MatchString(u.node.Text):
			k.Warnf(u.node.Pos, problem+"; that is right only if the receiver fills it in", u.key)
		default:
			k.Errorf(u.node.Pos, problem+"; write the value itself, or take it from a ${VARIABLE}", u.key)
		}
	}
}

// holds reports whether inner is n or below it. n may be nil.
func (n *Node) holds(inner *Node) bool {
	return n != nil && (n == inner || slices.ContainsFunc(n.Items, func(item *Node) bool { return item.holds(inner) }) ||
		slices.ContainsFunc(n.Fields, func(f Field) bool { return f.Value.holds(inner) }))
}
