package api

import (
	"regexp"
	"strings"

	"sluice/internal/setting"
)

var (
	// opening is what a secret may follow, with or without its colon.
	opening = regexp.MustCompile(`(?:^x-[\w-]*|` + secretWord + `[\w-]*|(?i:\b(?:pass|headers|env|command|users)\b))["']?[ \t]*[:=]?[ \t]*|\s&[\w-]+[ \t]*`)
	// firstWord is a key that has lost its colon.
	firstWord = regexp.MustCompile(`^([\w-]+)[ \t]+`)
	// urlStart is where a line that has a URL with a key starts to be hidden.
	urlStart = regexp.MustCompile(`["']?\w+://`)
	// configKey starts a line as a key of the config does, and a header or a variable seldom.
	configKey = regexp.MustCompile(`^[a-z][a-z\d_]*:(?:\s|$)`)
)

// spansByLine is secretSpans for a text whose YAML cannot be read. It goes by
// lines, and so hides more: all that follows an opening on its line, and the
// lines below it up to a key that is no deeper.
func spansByLine(text string) []span {
	const outside = -1
	var spans []span
	next, under := 0, outside
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t\u00a0")
		lead := line[:len(line)-len(content)]
		// A tab's depth is unknown: it counts as deep for the end of a secret, and as shallow for its start.
		start, depth := next+len(lead), len(lead)+7*strings.Count(lead, "\t")
		next += len(line)
		content = strings.TrimRight(content, " \t\n")
		remark := strings.HasPrefix(content, "#")
		if depth <= under && configKey.MatchString(content) {
			under = outside
		}
		from := 0
		if under == outside || remark && depth <= under {
			from = plainStart(content)
			if !remark && (from < len(content) || afterOpening(content) >= 0) {
				under = len(lead)
			}
		}
		// Brackets that close the line stay in view, since one is often what is wrong.
		to := len(content)
		if strings.ContainsAny(content[:min(from+1, to)], "{[") {
			to = len(strings.TrimRight(content, "]}, "))
		}
		if from < to {
			spans = append(spans, span{start + from, start + to})
		}
	}
	return withMarkers(text, spans)
}

// plainStart is the length of the start of a line that holds no secret.
func plainStart(line string) int {
	from := len(line)
	if at := afterOpening(line); at >= 0 {
		from = at
	}
	if found := secretArgument.FindStringIndex(line); found != nil {
		from = min(from, strings.LastIndexAny(line[:found[0]+1], " \t")+1)
	}
	if !inURL(line) {
		return from
	}
	if found := urlStart.FindStringIndex(line); found != nil {
		return min(from, found[0])
	}
	return 0
}

// afterOpening gives where a secret may start in a line, or -1. The key before it may be misspelt.
func afterOpening(line string) int {
	at := -1
	for _, found := range append(keyed.FindAllStringSubmatchIndex(line, -1), firstWord.FindStringSubmatchIndex(line)) {
		if found == nil || at >= 0 && at < found[1] {
			continue
		}
		if key := line[found[2]:found[3]]; opensSecret(key) {
			at = found[1]
		}
	}
	if found := opening.FindStringIndex(line); found != nil && (at < 0 || found[1] < at) {
		at = found[1]
	}
	return at
}

// opensSecret reports whether a key is, perhaps misspelt, one whose value may hold a secret.
func opensSecret(key string) bool {
	return setting.NamesSecret(key) || holdsOnlySecrets(key) || setting.Near(key, []string{"command"}) != ""
}
