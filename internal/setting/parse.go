package setting

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// hardSpace matches a no-break space in a line's indentation, or after its key.
var hardSpace = regexp.MustCompile(`^[ -]*(?:[\w-]+: *)?\x{a0}`)

// source is one file on its way to nodes.
type source struct {
	k       *Checker
	name    string
	lines   []string
	skipped map[Pos]bool // values that were cut out after a syntax error

	// The last position that from was asked for, and its offset in its line.
	cursor Pos
	offset int
}

// Parse reads one YAML file. It returns nil if the file is too broken for its
// content to be checked. An empty file gives a null.
func Parse(name string, src []byte, k *Checker) *Node {
	if len(src) > MaxFileSize {
		k.Errorf(Pos{File: name}, "the file is larger than %s; split it with include:", Size(MaxFileSize))
		return nil
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(bytes.TrimPrefix(src, []byte("\ufeff"))))
	k.marks += marks(text)
	if k.marks > maxMarks {
		k.Errorf(Pos{File: name}, "the config has more than %d of the punctuation marks that start a value; split it among several Sluices", maxMarks)
		return nil
	}
	s := &source{k: k, name: name, lines: strings.Split(text, "\n"), skipped: map[Pos]bool{}}
	for i, line := range s.lines {
		if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			k.Errorf(Pos{name, i + 1, 1}, "this line is not UTF-8 text; save the file as UTF-8")
			return nil
		}
		if at := strings.IndexFunc(line, invisible); at >= 0 {
			r, _ := utf8.DecodeRuneInString(line[at:])
			k.Errorf(Pos{name, i + 1, utf8.RuneCountInString(line[:at]) + 1},
				`here is the invisible character %U; remove it, or write "\u%04X" in double quotes`, r, r)
			return nil
		}
		if lead := hardSpace.FindString(line); lead != "" {
			k.Errorf(Pos{name, i + 1, utf8.RuneCountInString(lead)},
				"this is a no-break space, as comes from a web page; replace each with a plain space")
			return nil
		}
		if line == "%YAML 1.2" { // the parser reads that version, and refuses its name
			s.lines[i] = ""
		}
	}
	// Each value that breaks the syntax is cut out for another try, so that one run
	// reports them all. The rounds are bounded by the bytes that they read.
	for range min(50, 2*MaxFileSize/(len(src)+1)) {
		body, failure := s.load()
		if failure == nil {
			return s.convert(body)
		}
		if !s.explain(failure) {
			break
		}
	}
	return nil
}

// invisible is true of what the parser refuses, or takes for the end of a line.
func invisible(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || r == '\u2028' || r == '\u2029' || r == '\ufffe' || r == '\uffff'
}

// load gives the content of the file's one document, or nil if it has none.
func (s *source) load() (body *yaml.Node, failure *yaml.LoadError) {
	decoder := yaml.NewDecoder(strings.NewReader(strings.Join(s.lines, "\n")))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return body, nil
		} else if err != nil {
			failure = &yaml.LoadError{Message: err.Error()}
			errors.As(err, &failure)
			return nil, failure
		}
		switch content := document.Content[0]; {
		case leftOut(content):
		case body != nil:
			s.k.Errorf(s.pos(document.Line, document.Column), "a second YAML document starts here; remove the --- line")
			return body, nil
		default:
			body = content
		}
	}
}

func (s *source) convert(body *yaml.Node) *Node {
	if body == nil {
		return &Node{Pos: s.pos(1, 1)}
	}
	t := &tree{source: s, anchors: map[*yaml.Node]anchor{}}
	root := t.node(body, false)
	if t.overgrown {
		return nil
	}
	return root
}

func (s *source) line(number int) string {
	if number < 1 || number > len(s.lines) {
		return ""
	}
	return s.lines[number-1]
}

func (s *source) pos(line, column int) Pos { return Pos{s.name, max(line, 1), max(column, 1)} }

// from is the rest of the line at pos. Asked in order, it passes each line once.
func (s *source) from(pos Pos) string {
	if pos.Line != s.cursor.Line || pos.Col < s.cursor.Col {
		s.cursor, s.offset = s.pos(pos.Line, 1), 0
	}
	line := s.line(pos.Line)
	for ; s.cursor.Col < pos.Col; s.cursor.Col++ {
		_, size := utf8.DecodeRuneInString(line[s.offset:])
		s.offset += size
	}
	return line[s.offset:]
}

// after is what follows a plain value on the last of its lines.
func (s *source) after(pos Pos, text string) string {
	rest := s.from(pos)
	for line := pos.Line + 1; !strings.HasPrefix(rest, text); line++ {
		more, folded := strings.CutPrefix(text, strings.TrimRight(rest, " \t"))
		if !folded || line > len(s.lines) {
			return ""
		}
		text, rest = strings.TrimLeft(more, " \n"), strings.TrimLeft(s.line(line), " \t")
	}
	return rest[len(text):]
}
