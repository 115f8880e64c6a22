package expression

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"
	"github.com/expr-lang/expr/parser/utils"

	"sluice/internal/setting"
	"sluice/internal/value"
)

// maxText bounds the tokens, which are all made before the parser counts them.
const maxText = 256 << 10

var (
	bareDate    = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
	spacedField = regexp.MustCompile(`\.\w+ $`)
)

// source is the text of the one expression that is being compiled.
type source struct {
	node *setting.Node
	// long has the integer literals that expr's parser cannot hold on every
	// machine, by their offset.
	long map[int]value.Value
	// whole is the tree's root.
	whole ast.Node
}

// position finds a character of the expression in the config. Where the text is
// not as it was written, it gives the start.
func (s *source) position(offset int) setting.Pos {
	n, pos := s.node, s.node.Pos
	if pos.Line == 0 || n.Written() != n.Text || strings.Contains(n.Text, "\n") {
		return pos
	}
	if n.Quoted {
		pos.Col++
	}
	pos.Col += offset
	return pos
}

// expression compiles a scalar, and also gives its Source.
func (c *compiler) expression(n *setting.Node) (term, string) {
	c.source = source{node: n, long: map[int]value.Value{}}
	if strings.TrimSpace(n.Text) == "" {
		c.errorAt(n.Pos, `the expression is empty; for empty text, write '""'`)
		return unknown(), ""
	}
	if len(n.Text) > maxText {
		c.errorAt(n.Pos, "the expression is longer than %s; split it into the steps of a chain", setting.Size(maxText))
		return unknown(), ""
	}
	if bareDate.MatchString(n.Text) {
		c.errorAt(n.Pos, `as an expression this subtracts; write '"%s"' for the text, or date("%[1]s")`, n.Text)
		return unknown(), ""
	}
	tokens, _ := lexer.Lex(file.NewSource(n.Text)) // The parser reports what is wrong.
	tree, err := parser.Parse(c.setAsideLong(tokens))
	if err != nil {
		c.syntaxError(err, tokens)
		return unknown(), ""
	}
	c.whole = tree.Node
	t, text := c.compile(tree.Node), c.conceal(tokens)
	return t.labelled(label(text)), text
}

// setAsideLong gives the text with a 0 in place of each long integer.
func (s *source) setAsideLong(tokens []lexer.Token) string {
	text := []rune(s.node.Text)
	for _, t := range tokens {
		if t.Kind != lexer.Number {
			continue
		}
		digits, base := strings.ReplaceAll(t.Value, "_", ""), 10
		if strings.ContainsAny(digits, "xXoObB") {
			base = 0
		}
		if n, err := strconv.ParseUint(digits, base, 64); err == nil && n > math.MaxInt32 {
			s.long[t.From] = value.Uint(n)
			copy(text[t.From:t.To], []rune(strings.Repeat("0", t.To-t.From)))
		}
	}
	return string(text)
}

// conceal gives the text with digests in place of the strings that may be keys,
// since it goes into the store and into errors. A field's name is no key.
func (s *source) conceal(tokens []lexer.Token) string {
	const shortestKey = 8
	digest := func(text string) []byte { sum := sha256.Sum256([]byte(text)); return sum[:6] }
	if written := s.node.Written(); written != s.node.Text {
		return fmt.Sprintf("%s /* %x */", strings.TrimSpace(written), digest(s.node.Text))
	}
	var out strings.Builder
	text, done := []rune(s.node.Text), 0
	for i, t := range tokens {
		isField := i > 0 && tokens[i-1].Is(lexer.Bracket, "[")
		if (t.Kind == lexer.String || t.Kind == lexer.Bytes) && len(t.Value) >= shortestKey && !isField {
			fmt.Fprintf(&out, `%s"…%x"`, string(text[done:t.From]), digest(t.Value))
			done = t.To
		}
	}
	return strings.TrimSpace(out.String() + string(text[done:]))
}

// label shortens a source to one line for an error message.
func label(source string) string {
	const most = 80
	text := []rune(strings.Join(strings.Fields(source), " "))
	if len(text) > most {
		text = append(text[:most], '…')
	}
	return "`" + string(text) + "`"
}

func (c *compiler) syntaxError(err error, tokens []lexer.Token) {
	e, ok := errors.AsType[*file.Error](err)
	if !ok {
		e = &file.Error{Message: err.Error()}
	}
	remedy := `text goes in quotes inside the expression, as in '"some text"'`
	found := ""
	for _, t := range tokens {
		if t.From == e.From && t.Kind != lexer.EOF {
			found = t.Value
		}
	}
	meant := bracketed(c.source.node.Text, e.From)
	switch lower := strings.ToLower(found); {
	case strings.HasPrefix(strings.TrimSpace(c.source.node.Text), "{{"):
		remedy = "this is an expression and not a template, so leave out {{ and }}"
	case meant != "":
		remedy = "a field with such a name is read as " + meant
	case strings.Contains(e.Message, "EOF") || strings.Contains(e.Message, "not terminated"):
		remedy = "finish the expression, and close its brackets and quotes"
	case strings.Contains(e.Message, "exceeds maximum"):
		remedy = "split it into the steps of a chain"
	case found == "=":
		remedy = "compare with == or !="
	case found != lower && (lower == "and" || lower == "or" || lower == "not" || lower == "in"):
		remedy = "write " + lower + " in lower case"
	case strings.Contains(e.Message, "expected name") || strings.HasPrefix(found, "."):
		remedy = `a field with such a name is read as in value["66"]`
	case found != "" && spacedField.MatchString(c.source.node.Text[:min(e.From, len(c.source.node.Text))]) && utils.IsValidIdentifier(found):
		remedy = `an operator is missing here, or a field with a space in its name must be read as in value["living room"]`
	case strings.Contains(e.Message, "U+201"):
		remedy = `use straight quotes, " or '`
	}
	c.errorAt(c.position(e.From), "the expression cannot be read: %s; %s", e.Message, remedy)
}
