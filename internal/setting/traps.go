package setting

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// The messages in this file never quote the line: it may hold a password.

const (
	quoteIt  = "; put the whole value in quotes"
	colonCut = "YAML reads a colon and a space as the end of a key, even in a ? b : c" + quoteIt
	commaCut = "a comma ends a value inside {…} and […]" + quoteIt
	hashCut  = "YAML reads this # as the start of a comment" + quoteIt + ", or put a space after a comment's #"

	tagTrap      = "YAML reads a leading ! as a tag" + quoteIt + ", or write `not`"
	templateTrap = "YAML reads a leading {{ as a mapping, not as a template" + quoteIt
	aliasTrap    = "YAML reads a leading * as an alias, and no &anchor above has this name; put the value in quotes"
	tightTrap    = "a key's colon needs a space after it; write `key: value`"
)

var tooDeep = fmt.Sprintf("the file is nested more than %d deep; flatten it", maxDepth)

var (
	// lineParts splits a line into what leads up to its value, and the value.
	lineParts   = regexp.MustCompile(`^( *(?:- +)*(?:(?:[\w./$-][^:#]*|"[^"]*"|'[^']*'):[ \t]+)?)(.*)$`)
	tightKey    = regexp.MustCompile(`^ *(?:- +)*[\w-]+:[^\s/]`)
	quoted      = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'`)
	comment     = regexp.MustCompile(`\s#\s.*`)
	hashInFlow  = regexp.MustCompile(`[ []#.*[]}]`)
	curlyQuoted = regexp.MustCompile(`^[“”„‘’].*[“”‘’]$`)
	loneHash    = regexp.MustCompile(`[:-][ \t]+#\S*\s*$`)
)

// explain reports a syntax error in the user's terms. If one value is to blame,
// it cuts that value out and returns true.
func (s *source) explain(e *yaml.LoadError) bool {
	// The parser gives up at pos, in the midst of something that began at start.
	pos, start := s.pos(e.Mark.Line, e.Mark.Column), s.pos(e.ContextMark.Line, e.ContextMark.Column)
	inFlow, inQuotes := strings.Contains(e.ContextMsg, "flow"), strings.Contains(e.ContextMsg, "quoted")
	if inQuotes && !strings.Contains(e.Message, "escape") || strings.Contains(e.ContextMsg, "simple key") {
		pos = start
	}
	line := s.line(pos.Line)
	indent := line[:len(line)-len(strings.TrimLeftFunc(line, unicode.IsSpace))]
	switch {
	case strings.Contains(e.Message, "max depth"):
		s.k.Errorf(pos, "%s", tooDeep)
	case strings.HasPrefix(line, "```"):
		s.k.Errorf(pos, "this is the fence of a Markdown code block; remove the lines that start with ```")
	case strings.Contains(indent, "\t") && !inFlow:
		s.k.Errorf(s.pos(pos.Line, 1), "this line is indented with a tab, which YAML forbids; indent with spaces")
	case s.cutOut(pos.Line, e), inFlow && hashInFlow.MatchString(s.line(start.Line)) && s.cutOut(start.Line, e):
		return true
	case len(s.skipped) > 0: // perhaps only the rest of a value that was cut out
	case strings.Contains(e.Message, "unknown anchor"):
		s.k.Errorf(pos, aliasTrap)
	case tightKey.MatchString(line):
		s.k.Errorf(pos, tightTrap)
	case tightKey.MatchString(s.line(pos.Line - 1)):
		s.k.Errorf(s.pos(pos.Line-1, 1), tightTrap)
	case strings.Contains(e.Message, "mapping values are not allowed"):
		s.k.Errorf(s.pos(pos.Line, len(indent)+1),
			"this key is indented under one that has a value; line it up with the key above, or remove that one's value")
	case inFlow:
		s.k.Errorf(pos, "the { or [ on line %d is not closed here; add the missing comma or bracket, and put any value that holds , [ ] { or } in quotes", start.Line)
	default:
		s.k.Errorf(pos, "this line does not fit the ones above; check its indentation, and that it reads `key: value` or `- item`")
	}
	return false
}

// cutOut reports the value on a line and removes it, if it is a known trap.
func (s *source) cutOut(line int, e *yaml.LoadError) bool {
	parts := lineParts.FindStringSubmatch(s.line(line))
	lead, trap := parts[1], trapIn(parts[2], e)
	pos := s.pos(line, utf8.RuneCountInString(lead)+1)
	stoppedBefore := e.Mark.Line == line && e.Mark.Column < pos.Col
	if trap == "" || stoppedBefore || strings.TrimSpace(lead) == "" || s.skipped[pos] {
		return false
	}
	s.k.Errorf(pos, "%s", trap)
	s.lines[line-1] = lead + "~"
	s.skipped[pos], s.k.unreadable[pos] = true, true
	return true
}

// trapIn names what YAML misreads in a value, if it is a known trap.
func trapIn(value string, e *yaml.LoadError) string {
	if value == "" {
		return ""
	}
	bare := comment.ReplaceAllString(quoted.ReplaceAllString(value, `""`), "")
	switch first := value[0]; {
	case strings.Contains(e.Message, "escape"), strings.Contains(e.Message, "hexadec"):
		return `a backslash inside "…" starts an escape; use '…' or write it twice`
	case strings.Contains(e.ContextMsg, "quoted"):
		return "a quote is never closed; close it"
	case first == '!':
		return tagTrap
	case first == '*':
		return aliasTrap
	case strings.HasPrefix(value, "{{"):
		return templateTrap
	case first == '{' || first == '[':
		return trapInFlow(bare)
	case (first == '"' || first == '\'') && strings.TrimSpace(bare) != `""`:
		return "a value that starts with a quote ends at the next one; put the whole value in the other kind of quotes"
	case strings.ContainsRune("@`%&>|,]}", rune(first)), strings.HasPrefix(value, "- "), strings.HasPrefix(value, "? "):
		return "YAML gives this value's first character a meaning of its own" + quoteIt
	case strings.Contains(value, ": ") || strings.HasSuffix(value, ":"):
		return colonCut
	}
	return ""
}

// trapInFlow takes a {…} or […] whose quoted parts have been emptied.
func trapInFlow(bare string) string {
	switch {
	case strings.Contains(bare, "{{"):
		return "a {{ template }} inside {…} or […] is read as a mapping; put the value that holds it in quotes"
	case strings.Contains(bare, "${"):
		return `a ${VARIABLE} inside {…} or […] is read as a mapping; put it in quotes, as in "${NAME}"`
	case strings.Contains(bare, " #"), strings.Contains(bare, "[#"):
		return `YAML reads a # after a space as the start of a comment; put it in quotes, as in "#"`
	case strings.Contains(bare, " !"), strings.Contains(bare, "[!"):
		return "YAML reads a leading ! as a tag; put the value that starts with it in quotes"
	case unclosed(bare):
		return "a { or [ is not closed; close it"
	}
	return "inside {…} or […], the characters , : [ ] { } end a value; put any value that holds one in quotes"
}

// checkCut reports a plain value that a # or a comma ended early, or that is in
// quotes that YAML does not know. An ordinary comment follows a value that is whole.
func (t *tree) checkCut(n *Node, rest string, flow bool) {
	next := strings.TrimLeft(rest, " \t")
	switch {
	case curlyQuoted.MatchString(n.Text):
		t.invalidate(n, `YAML takes curly quotes as part of the value; use straight ones, " or '`)
	case flow && strings.HasPrefix(next, ",") && unclosed(n.Text):
		t.invalidate(n, commaCut)
	case !strings.HasPrefix(next, "#"):
	case unclosed(n.Text) && !unclosed(n.Text+rest):
		t.invalidate(n, "YAML reads the # in this value as the start of a comment"+quoteIt)
	case len(next) > 1 && next[1] != ' ' && len(rest)-len(next) == 1:
		n.hashFollows = true
	}
}

// CheckText refuses text or data that goes on after " #", as in `see #general`.
// A number or an expression is whole or fails, but these would be cut unnoticed.
// The node may be nil.
func (k *Checker) CheckText(n *Node) {
	if n == nil {
		return
	}
	if n.hashFollows {
		k.refuse(n, hashCut)
	}
	for _, item := range n.Items {
		k.CheckText(item)
	}
	for _, f := range n.Fields {
		k.CheckText(f.Value)
	}
}

// checkLeftOut reports a value such as # or #ff0000, which YAML took for a comment.
func (t *tree) checkLeftOut(n *Node) {
	const longest = 256
	line := t.line(n.Pos.Line)
	if len(line) > longest {
		return
	}
	if at := loneHash.FindStringIndex(line); at != nil && utf8.RuneCountInString(line[:at[0]]) <= n.Pos.Col {
		t.invalidate(n, hashCut)
	}
}

// keyWithoutColon reports a key with no colon inside {…}: usually the rest of the
// value before it.
func (t *tree) keyWithoutColon(mapping *Node, pos Pos) {
	if len(mapping.Fields) == 0 {
		t.k.Errorf(pos, "this key has no value; write {key: value}, or put the braces in quotes if they are text")
		mapping.broken = true
		return
	}
	t.invalidate(mapping.Fields[len(mapping.Fields)-1].Value, commaCut)
}

// invalidate reports a value that is not what the user wrote, and empties it so that
// nothing reads the remains.
func (t *tree) invalidate(n *Node, problem string) {
	t.k.refuse(n, "%s", problem)
	*n = Node{Pos: n.Pos, broken: true}
}

// unclosed reports whether text opens a bracket or quote that it does not close.
func unclosed(text string) bool {
	depth := 0
	var quote, before rune
	for _, r := range text {
		switch {
		case quote != 0:
			if r == quote && before != '\\' {
				quote = 0
			}
		case r == '"' || r == '\'':
			if !unicode.IsLetter(before) && !unicode.IsDigit(before) { // not it's, nor 3.5"
				quote = r
			}
		case strings.ContainsRune("([{", r):
			depth++
		case strings.ContainsRune(")]}", r):
			depth--
		}
		before = r
	}
	return depth > 0 || quote != 0
}
