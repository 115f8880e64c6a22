package expression

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"sluice/internal/message"
	"sluice/internal/setting"
)

// Template is text with {{ expression }} placeholders. It never changes.
type Template struct {
	context Context
	// texts has what stands before each placeholder, and last what follows them all.
	texts        []string
	placeholders []placeholder
}

type placeholder struct {
	*Program
	raw bool
}

// CompileTemplate compiles the text of the setting at pos. It gives nil after
// reporting a problem.
func CompileTemplate(text string, pos setting.Pos, context Context, o Options, k *setting.Checker) *Template {
	t, failed, rest := &Template{context: context}, false, text
	owner := k.ReadsTemplate(text, pos)
	for {
		before, after, found := strings.Cut(rest, "{{")
		t.texts = append(t.texts, before)
		if !found {
			break
		}
		// The column counts the quote that a template nearly always stands in.
		at := pos
		if pos.Line > 0 && !strings.Contains(text, "\n") {
			at.Col += 1 + utf8.RuneCountInString(text[:len(text)-len(after)])
		}
		end := placeholderEnd(after)
		if end < 0 {
			k.Errorf(at, `{{ is not closed; add }} after the expression, or write {{ "{{" }} for the braces themselves`)
			return nil
		}
		c := newCompiler(o, k)
		c.inPlaceholder, c.owner = true, owner
		p := c.finish(c.node(&setting.Node{Kind: setting.Scalar, Text: after[:end], Pos: at}))
		t.placeholders, failed, rest = append(t.placeholders, placeholder{p, c.raw}), failed || p == nil, after[end+len("}}"):]
	}
	if failed {
		return nil
	}
	if err := t.try(); err != nil {
		k.Errorf(pos, "%v", err)
		return nil
	}
	return t
}

// placeholderEnd finds the }} that is outside the expression's strings and braces.
func placeholderEnd(text string) int {
	var quote byte
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && quote != '`' && c == '\\':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'' || c == '`':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case strings.HasPrefix(text[i:], "}}"):
			return i
		}
	}
	return -1
}

// try finds what is wrong with a template whatever fills it.
func (t *Template) try() error {
	_, err := t.fill(nil, func(dst []byte, _ *Program) ([]byte, message.Form, error) {
		return append(dst, 'x'), message.Text, nil
	})
	return err
}

// Placeholders lists the expressions whose results Fill needs. Constant ones are not
// among them, so what they make of a key is never stored. The template may be
// nil.
func (t *Template) Placeholders() []*Program {
	if t == nil {
		return nil
	}
	var programs []*Program
	for _, h := range t.placeholders {
		if !h.constant {
			programs = append(programs, h.Program)
		}
	}
	return programs
}

// Constant gives the text of a template that is always the same.
func (t *Template) Constant() (string, bool) {
	if len(t.Placeholders()) > 0 {
		return "", false
	}
	text, err := t.fill(nil, nil)
	return string(text), err == nil
}

// Prefix is the text before the first placeholder.
func (t *Template) Prefix() string { return t.texts[0] }

// Sample is the text with word in place of each placeholder.
func (t *Template) Sample(word string) string { return strings.Join(t.texts, word) }

var errEdited = errors.New("the service was edited after this call was made; replay the dead letter to work it out again")

// Fill adds the text to dst, with the results that the call carries. An error
// is a message.Rejection, and leaves dst as it was.
func (t *Template) Fill(dst []byte, call *message.Call) ([]byte, error) {
	return t.fill(dst, func(dst []byte, p *Program) ([]byte, message.Form, error) {
		d, ok := call.Placeholder(p.source)
		switch {
		case !ok:
			return dst, 0, fmt.Errorf("there is no result for %s: %w", label(p.source), errEdited)
		case d.Form == message.Failed:
			return dst, 0, errors.New(string(d.Data))
		}
		return append(dst, d.Data...), d.Form, nil
	})
}

// Render is Fill with results that it works out from s.
func (t *Template) Render(dst []byte, s *Scope) ([]byte, error) {
	return t.fill(dst, func(dst []byte, p *Program) ([]byte, message.Form, error) { return p.AppendDatum(dst, s) })
}

// filled is where the result of a placeholder that is not raw stands in the text.
type filled struct {
	from, to int
	source   string
}

func (t *Template) fill(dst []byte, result func([]byte, *Program) ([]byte, message.Form, error)) ([]byte, error) {
	out, places := append(dst, t.texts[0]...), make([]filled, 0, 8) //nolint:gocritic // dst is kept for an error.
	for i, h := range t.placeholders {
		var (
			form message.Form
			err  error
		)
		start := len(out)
		if h.constant {
			out, form = h.sample.AppendDatum(out)
		} else if out, form, err = result(out, h.Program); err != nil {
			return dst, message.Rejection(err)
		}
		if data := out[start:]; form == message.JSON && string(data) == "null" {
			return dst, message.Rejection(fmt.Errorf("%s is null, so the template cannot be filled in; give it a default with ??",
				label(h.source)))
		} else if form == message.JSON && len(data) > 1 && data[0] == '"' { // a time or a duration
			out = append(out[:start], data[1:len(data)-1]...)
		}
		if !h.raw {
			out = t.context.escape(out, start)
			places = append(places, filled{start - len(dst), len(out) - len(dst), h.source})
		}
		out = append(out, t.texts[i+1]...)
	}
	if err := t.context.check(asString(out[len(dst):]).Str(), places); err != nil {
		return dst, message.Rejection(err)
	}
	return out, nil
}
