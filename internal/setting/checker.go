package setting

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxProblems bounds the work spent on a file that is no config at all.
const maxProblems = 200

// Problem is one error or warning about a config.
type Problem struct {
	Pos     Pos    `json:"pos"`
	Message string `json:"message"`
	Warning bool   `json:"warning"`
}

// String gives file:line:col: message.
func (p Problem) String() string {
	text := p.Message
	if p.Warning {
		text = "warning: " + text
	}
	if at := p.Pos.String(); at != "" {
		return at + ": " + text
	}
	return text
}

// Problems is the error for a config that cannot be used.
type Problems []Problem

// Error gives a line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// Checker collects the problems of one config and knows its elements' names.
type Checker struct {
	// Env looks up a ${VAR}. NewChecker sets it to os.LookupEnv.
	Env func(name string) (string, bool)
	// MessageLimit is limits.message, at which decompression stops.
	MessageLimit int

	dir        string
	files      []string // those that ReadFile was asked for
	names      map[string][]string
	declared   map[[2]string]bool
	errors     Problems
	warnings   Problems
	unreadable map[Pos]bool // values that could not be read
	secrets    []string
	paths      []string
	escaped    map[string]*Node            // by their text, the scalars to which an escape gave a control character
	unread     map[string][]unreadTemplate // by their text
	shapes     map[reflect.Type]shape
	shared     map[reflect.Type]any // see Share
	// What the files so far have used of maxMarks and maxGrowth.
	marks, growth int
}

// NewChecker returns a checker for a config whose relative paths start at dir.
func NewChecker(dir string) *Checker {
	return &Checker{
		Env:          os.LookupEnv,
		MessageLimit: 16 << 20,
		dir:          dir,
		names:        map[string][]string{},
		declared:     map[[2]string]bool{},
		unreadable:   map[Pos]bool{},
		escaped:      map[string]*Node{},
		unread:       map[string][]unreadTemplate{},
		shapes:       map[reflect.Type]shape{},
		shared:       map[reflect.Type]any{},
	}
}

// Errorf reports a problem that makes the config unusable. The message says
// what is wrong and then, after a semicolon, the remedy. Nothing more is
// reported about a value that could not be read in the first place.
func (k *Checker) Errorf(pos Pos, format string, args ...any) {
	k.report(&k.errors, Problem{Pos: pos, Message: fmt.Sprintf(format, args...)})
}

// Warnf reports something that works but is probably not what was meant.
func (k *Checker) Warnf(pos Pos, format string, args ...any) {
	k.report(&k.warnings, Problem{Pos: pos, Message: fmt.Sprintf(format, args...), Warning: true})
}

func (k *Checker) report(list *Problems, p Problem) {
	switch {
	case k.unreadable[p.Pos] || len(*list) > maxProblems || slices.Contains(*list, p):
	case len(*list) == maxProblems:
		p.Message = fmt.Sprintf("more than %d problems; mend these to see the rest", maxProblems)
		fallthrough
	default:
		*list = append(*list, p)
	}
}

// refuse reports a value that could not be read. Checks that then find its
// default in its place have nothing useful to add.
func (k *Checker) refuse(n *Node, format string, args ...any) {
	k.Errorf(n.Pos, format, args...)
	if n.Pos.Line > 0 {
		k.unreadable[n.Pos] = true
	}
}

// Errors is the number of errors so far.
func (k *Checker) Errors() int { return len(k.errors) }

// Err returns the errors as Problems, in the order of the files, or nil.
func (k *Checker) Err() error {
	if len(k.errors) == 0 {
		return nil
	}
	return k.finish(k.errors)
}

// Warnings returns the warnings in the order of the files.
func (k *Checker) Warnings() Problems { return k.finish(k.warnings) }

func (k *Checker) finish(list Problems) Problems {
	list = slices.Clone(list)
	for i := range list {
		list[i].Message = k.conceal(list[i].Message)
	}
	slices.SortStableFunc(list, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), a.Pos.Line-b.Pos.Line, a.Pos.Col-b.Pos.Col)
	})
	return list
}

// Path resolves a path from the config against the config file's folder, or
// after ~/ against the home folder. An empty path stays empty. The file is then
// one that no message may write; see Paths.
func (k *Checker) Path(rel string) string {
	path := k.resolve(rel)
	k.paths = append(k.paths, path)
	return path
}

func (k *Checker) resolve(rel string) string {
	k.checkOneLine(rel)
	if rel == "" || filepath.IsAbs(rel) {
		return rel
	}
	if home, set := k.Env("HOME"); set && strings.HasPrefix(rel, "~/") {
		return filepath.Join(home, rel[1:])
	}
	return filepath.Join(k.dir, rel)
}

// Declare records the names of elements of one kind, such as "service".
func (k *Checker) Declare(kind string, names ...string) {
	for _, name := range names {
		if key := [2]string{kind, name}; !k.declared[key] {
			k.declared[key] = true
			k.names[kind] = append(k.names[kind], name)
		}
	}
}

// Names lists the declared elements of one kind.
func (k *Checker) Names(kind string) []string { return k.names[kind] }

// Refer reports whether an element exists, and an error if it does not.
func (k *Checker) Refer(kind, name string, pos Pos) bool {
	if k.declared[[2]string{kind, name}] {
		return true
	}
	if len(k.errors) <= maxProblems {
		k.Errorf(pos, "there is no %s named %q; %s", kind, name,
			Suggest(name, k.names[kind], "add it under "+kind+"s:"))
	}
	return false
}

// Connection checks the name of a connection, or fills it in if it was left
// out and there is only one.
func (k *Checker) Connection(name *string, pos Pos) {
	all := k.names["connection"]
	switch {
	case *name != "":
		k.Refer("connection", *name, pos)
	case len(all) == 1:
		*name = all[0]
	case len(all) == 0:
		k.Errorf(pos, "there is no connection to use; add one under connections:, or add broker:")
	default:
		k.Errorf(pos, "there are several connections; add connection: with %s", oneOf(all))
	}
}

// Near returns the option that word is most likely a slip for, or "".
func Near(word string, options []string) string {
	const longest = 100
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", 2+len(word)/4
	for _, option := range options {
		if len(option) > longest {
			continue
		}
		lower := strings.ToLower(option)
		d := levenshtein.ComputeDistance(word, lower)
		if d == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(lower)))) {
			d = 1 // two letters changed places
		}
		if d < least && d < max(len(word), len(lower)) {
			best, least = option, d
		}
	}
	return best
}

// Suggest words the remedy for an unknown word: the near option, else the list
// of options, else (with none to offer) otherwise.
func Suggest(word string, options []string, otherwise string) string {
	if near := Near(word, options); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(options) == 0 {
		return otherwise
	}
	return "use " + oneOf(options)
}

func oneOf(options []string) string {
	const most = 24
	last := len(options) - 1
	switch {
	case last == 0:
		return options[0]
	case last >= most:
		return fmt.Sprintf("%s or one of %d more", strings.Join(options[:most], ", "), len(options)-most)
	}
	return strings.Join(options[:last], ", ") + " or " + options[last]
}
