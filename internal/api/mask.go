package api

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"sluice/internal/setting"
	"sluice/internal/trigger"
)

const (
	secretWord = setting.SecretWord
	// A secret that is too short to tell from a word would be given away by the
	// gap that it left in a text.
	shortestSecret = 8
)

var (
	// keyed is a name with its colon or equals sign.
	keyed = regexp.MustCompile(`([\w-]+)["']?[ \t]*[:=][ \t]*`)
	// secretArgument finds one in a command line: after its flag, or as USER:PASSWORD.
	secretArgument = regexp.MustCompile(`(?:^|\s)(?:(?:-\S*` + secretWord + `\w*|--pass|-P|-H|--header)\s+|(?:-u|--user)[\s=]+\S*:)[^\s$]|\w:[^\s/@$]+@`)
	// filledIn is what a value takes from elsewhere. A variable's default is not,
	// nor is an expression with a constant in it.
	filledIn     = regexp.MustCompile("\\$\\{\\w+\\}|\\{\\{[^\"'`]*?\\}\\}")
	filledSecret = regexp.MustCompile(`[:=](?:` + filledIn.String() + `)`)
	comment      = regexp.MustCompile(`(?m)(?:^|\s)# *(\S.*)`)
	anchorOrTag  = regexp.MustCompile(`^(?:[&!]\S*\s+)+`)
	quoted       = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')`)
)

// masked is a config file with a marker in place of each literal secret.
type masked struct {
	text string
	// secrets has those of the file by their markers. restore adds those that it takes from all.
	secrets map[string]string
	all     *markers
	// broken is set if its YAML cannot be read.
	broken bool
}

type span struct{ start, end int }

// mask hides the secrets of a file. It fails rather than miss one.
func (ms *markers) mask(file, text string) (masked, error) {
	if len(text) > setting.MaxFileSize || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return masked{}, fmt.Errorf("it is not UTF-8 text of at most %s; `sluice check` says how to fix it", setting.Size(setting.MaxFileSize))
	}
	spans, err := secretSpans(file, text)
	m := masked{secrets: map[string]string{}, all: ms, broken: err != nil}
	if m.broken {
		spans = spansByLine(text)
	}
	var b strings.Builder
	done := 0
	for _, s := range spans {
		name := ms.of(text[s.start:s.end])
		m.secrets[name] = text[s.start:s.end]
		b.WriteString(text[done:s.start] + name)
		done = s.end
	}
	m.text = b.String() + text[done:]
	if m.broken {
		return m, nil
	}
	left, err := secretNodes(file, m.text)
	if err != nil || slices.ContainsFunc(left, func(n *setting.Node) bool { return marker.FindString(n.Text) != n.Text }) {
		return masked{}, errors.New("a secret in it is written in a way that cannot be hidden; put it on one line, or in a ${VARIABLE}")
	}
	return m, nil
}

// restore puts the secrets back into an edit of the text. lines gives the line
// of the edit for each line of the result, counted from 1.
func (m masked) restore(file, edit string) (text string, lines []int, err error) {
	// What is said of the syntax may quote a line, so it is said of the edit.
	// But the markers of a broken file may stand for a part of the syntax.
	if _, err := secretNodes(file, edit); err != nil && !m.broken {
		return "", nil, err
	}
	var b strings.Builder
	var placed []span
	var at []int
	lines = []int{0}
	for i, line := range strings.SplitAfter(edit, "\n") {
		lines = append(lines, i+1)
		done := 0
		for _, found := range marker.FindAllStringIndex(line, -1) {
			name := line[found[0]:found[1]]
			secret, known := m.secrets[name]
			if !known {
				secret, known = m.all.secret(name)
			}
			if !known {
				return "", nil, problemAt(file, i+1, name+" stands for no secret that this Sluice has shown; type the secret in its place")
			}
			m.secrets[name] = secret
			if b.Len() > setting.MaxFileSize {
				return "", nil, fmt.Errorf("the file would be larger than %s", setting.Size(setting.MaxFileSize))
			}
			b.WriteString(line[done:found[0]])
			placed, at = append(placed, span{b.Len(), b.Len() + len(secret)}), append(at, i+1)
			b.WriteString(secret)
			lines = append(lines, slices.Repeat([]int{i + 1}, strings.Count(secret, "\n"))...)
			done = found[1]
		}
		b.WriteString(line[done:])
	}
	// Anywhere else, a secret would show in the next reading or in an error.
	spans, _ := secretSpans(file, b.String())
	if m.broken {
		spans = spansByLine(b.String())
	}
	for i, p := range placed {
		next, _ := slices.BinarySearchFunc(spans, p.end, func(s span, end int) int { return cmp.Compare(s.end, end) })
		if next == len(spans) || spans[next].start > p.start {
			return "", nil, problemAt(file, at[i],
				"a <hidden-N> marker stands for a secret, and only where a secret goes; put it back, or type a value in its place")
		}
	}
	return b.String(), lines, nil
}

// conceal puts markers in place of the secrets that a problem's message quotes.
func (m masked) conceal(message string) string {
	for name, secret := range m.secrets {
		secret = strings.Trim(secret, `"'`)
		if len(secret) >= shortestSecret {
			message = strings.ReplaceAll(message, secret, name)
		}
	}
	return message
}

func problemAt(file string, line int, message string) error {
	return setting.Problems{{Pos: setting.Pos{File: file, Line: line, Col: 1}, Message: message}}
}

// afterSecretKey gives where the value of the first key in text that is named like a secret starts, or -1.
func afterSecretKey(text string) int {
	for _, found := range keyed.FindAllStringSubmatchIndex(text, -1) {
		if setting.NamesSecret(text[found[2]:found[3]]) {
			return found[1]
		}
	}
	return -1
}

// holdsSecret reports whether a comment or a value has a literal secret within it.
func holdsSecret(text string) bool {
	at := afterSecretKey(text)
	return at >= 0 && at < len(text) && text[at] != '$' || secretArgument.MatchString(text)
}

// holdsOnlySecrets reports whether a key is, perhaps misspelt, one whose every value is hidden.
func holdsOnlySecrets(key string) bool {
	return setting.Near(key, []string{"headers", "environment"}) != "" || slices.Contains([]string{"env", "envs", "evn", "nev"}, key)
}

// secretSpans finds the secrets in a text.
func secretSpans(file, text string) ([]span, error) {
	nodes, err := secretNodes(file, text)
	if err != nil {
		return nil, err
	}
	starts := []int{0, 0}
	for line := range strings.Lines(text) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	var spans []span
	for _, n := range nodes {
		spans = append(spans, spanOf(n, text, starts[min(n.Pos.Line, len(starts)-1)]))
	}
	for _, found := range comment.FindAllStringSubmatchIndex(text, -1) {
		if words := text[found[2]:found[3]]; holdsSecret(words) || inURL(words) {
			for _, s := range inComment(file, words) {
				spans = append(spans, span{found[2] + s.start, found[2] + s.end})
			}
		}
	}
	return withMarkers(text, spans), nil
}

// inComment finds the secrets in a comment that has some. If the comment is a setting that is
// switched off, only its secret values are hidden, so that it can be switched on again.
func inComment(file, words string) []span {
	const before, longest = "connections:\n a:\n  ", 1000
	whole := []span{{0, len(words)}}
	if len(words) > longest || strings.HasPrefix(words, "#") {
		return whole
	}
	spans, err := secretSpans(file, before+words)
	rest, done := "", 0
	for i, s := range spans {
		spans[i] = span{s.start - len(before), s.end - len(before)}
		if spans[i].start < done {
			return whole
		}
		rest, done = rest+words[done:spans[i].start]+"${X}", spans[i].end
	}
	rest += words[done:]
	if err != nil || inURL(rest) || secretArgument.MatchString(rest) {
		return whole
	}
	for part := range strings.SplitSeq(rest, "${X}") {
		if holdsSecret(part) {
			return whole
		}
	}
	return spans
}

// withMarkers adds what only looks like a marker, and puts the spans in order
// and without overlap.
func withMarkers(text string, spans []span) []span {
	for _, found := range marker.FindAllStringIndex(text, -1) {
		spans = append(spans, span{found[0], found[1]})
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var joined []span
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && s.start < joined[last].end {
			joined[last].end = max(joined[last].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// spanOf finds a scalar as it is written, given where its first line starts.
func spanOf(n *setting.Node, text string, lineStart int) span {
	line, _, _ := strings.Cut(text[lineStart:], "\n")
	runes := []rune(line)
	start := lineStart + len(string(runes[:min(n.Pos.Col-1, len(runes))]))
	start += len(anchorOrTag.FindString(text[start:]))
	if whole := quoted.FindString(text[start:]); whole != "" {
		return span{start, start + len(whole)}
	}
	if strings.HasPrefix(text[start:], n.Written()) {
		return span{start, start + len(n.Written())}
	}
	// A block, or plain text on several lines, goes on while it is indented.
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	end := max(start, lineStart+len(line))
	next := end + 1
	for more := range strings.Lines(text[min(next, len(text)):]) {
		if content := strings.TrimRight(more, " \n"); content != "" {
			if indent(content) <= indent(line) {
				break
			}
			end = next + len(content)
		}
		next += len(more)
	}
	return span{start, end}
}

// secretNodes lists the scalars that hold a literal secret.
func secretNodes(file, text string) (nodes []*setting.Node, err error) {
	k := setting.NewChecker(".")
	k.Env = func(string) (string, bool) { return "x", true }
	root := setting.Parse(file, []byte(text), k)
	if err := k.Err(); err != nil {
		return nil, err
	}
	users := root.Get("broker").Get("users") // where NAME: PASSWORD is a likely mistake
	// The keys of a section are the names of its elements, and not settings.
	elements, triggers := map[*setting.Node]bool{}, map[*setting.Node]bool{}
	if root != nil {
		for _, section := range root.Fields {
			elements[section.Value] = !strings.HasPrefix(section.Name, "x-")
			for _, element := range section.Value.Fields {
				triggers[element.Value] = section.Name == "triggers"
			}
		}
	}
	inputs := setting.KindNames[trigger.InputKinds]()
	var walk func(n *setting.Node, byName, secret bool)
	walk = func(n *setting.Node, byName, secret bool) {
		literal := strings.TrimSpace(filledIn.ReplaceAllString(n.Written(), ""))
		if n.Kind == setting.Scalar && (secret && !slices.Contains([]string{"", "Bearer", "Basic"}, literal) ||
			byName && holdsSecret(literal) || inURL(n.Written())) {
			nodes = append(nodes, n)
		}
		for i, item := range n.Items {
			flagged := i > 0 && strings.HasPrefix(n.Items[i-1].Text, "-") && secretArgument.MatchString(n.Items[i-1].Text+" "+item.Written())
			walk(item, byName, secret || byName && flagged)
		}
		for _, f := range n.Fields {
			name := strings.ToLower(f.Name)
			if byName && setting.ShownKey(f.Name) != f.Name {
				nodes = append(nodes, &setting.Node{Kind: setting.Scalar, Text: f.Name, Pos: f.Pos})
			}
			switch {
			case n == root:
				// In these, keys name the user's data and values are expressions.
				data := name == "triggers" || name == "topics" || name == "tests"
				walk(f.Value, !data, setting.NamesSecret(name))
			case !byName:
				// A trigger's own keys are settings, as are those of its input, which may have a token.
				own := triggers[n]
				walk(f.Value, own && setting.Near(name, inputs) != "", own && setting.NamesSecret(name))
			case f.Value.Kind == setting.Scalar && (strings.HasSuffix(name, "_file") && !secret || name == "content-type" || name == "accept"):
				walk(f.Value, false, false)
			default:
				named := f.Value.Kind != setting.Mapping && (n == users || setting.NamesSecret(name))
				walk(f.Value, true, secret || named || !elements[n] && holdsOnlySecrets(name))
			}
		}
	}
	walk(root, true, false)
	return nodes, nil
}

// inURL reports whether text has a URL with a literal password or key.
func inURL(text string) bool {
	return setting.HoldsKey(filledIn.ReplaceAllString(filledSecret.ReplaceAllString(text, ""), ""))
}
