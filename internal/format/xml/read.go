package xml

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"sluice/internal/format/codec"
	"sluice/internal/value"
)

const space = " \t\r\n"

var declaredCharset = regexp.MustCompile(`^\s*<\?xml\s[^>]*?encoding\s*=\s*["']([^"']+)["']`)

type decoder struct {
	*Format
	options   codec.Options
	documents value.Scratch[document]
}

// document is the reading of one payload. encoding/xml knows only XML's own five
// entities and opens no file, so no external entity is ever resolved.
type document struct {
	codec.Builder
	format *Format
	mark   byte
	text   string
	source strings.Reader
	tokens *xml.Decoder
	// content is a stack of the text of the open elements.
	content []byte
}

func (d *decoder) Decode(in *codec.Input) (value.Value, error) {
	payload, err := d.toUTF8(in)
	if err != nil {
		return value.Null(), err
	}
	text, err := codec.Text(payload)
	text = strings.TrimRight(text, space)
	if text == "" {
		return value.Null(), err
	}
	if !strings.HasPrefix(strings.TrimLeft(text, space), "<") {
		return value.Null(), fmt.Errorf("the payload %s is not XML; choose another decode, or a narrower topic", value.Excerpt(text))
	}
	doc := d.documents.For(len(text))
	doc.Reset()
	doc.source.Reset(text)
	doc.format, doc.text, doc.content, doc.tokens, doc.mark = d.Format, text, doc.content[:0], xml.NewDecoder(&doc.source), '.'
	if d.options.DecimalComma {
		doc.mark = ','
	}
	doc.tokens.CharsetReader = func(_ string, converted io.Reader) (io.Reader, error) { return converted, nil }
	v, err := doc.element(xml.StartElement{}, 0)
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		return value.Null(), fmt.Errorf("line %d of the XML is not well formed: %.100s; the sender must close each tag, "+
			"and write & and < in text as &amp; and &lt;", syntax.Line, syntax.Msg)
	}
	return v, err
}

// toUTF8 converts a document that states its own charset, unless it has been converted already.
func (d *decoder) toUTF8(in *codec.Input) ([]byte, error) {
	payload, name := in.Payload, ""
	switch {
	case d.options.Charset != "" || in.IsText:
	case bytes.HasPrefix(payload, []byte("\xff\xfe")) || bytes.HasPrefix(payload, []byte("\xfe\xff")):
		name = "utf-16"
	case !slices.ContainsFunc(payload, func(b byte) bool { return b >= 0x80 }):
	default:
		// .NET declares utf-16 in a string that is then sent as UTF-8.
		if found := declaredCharset.FindSubmatch(payload); found != nil && !bytes.HasPrefix(bytes.ToLower(found[1]), []byte("utf")) {
			name = string(found[1])
		}
	}
	if name == "" {
		return payload, nil
	}
	if set := codec.Charset(name); set != nil {
		converted, err := set.NewDecoder().Bytes(payload)
		if err == nil && !bytes.Contains(converted, []byte("\ufffd")) {
			return converted, nil
		}
	}
	return nil, fmt.Errorf("the XML cannot be read as %s, which it declares; set charset to what the sender uses", value.Excerpt(name))
}

// element reads up to the end of start. At depth 0, that is the whole document.
func (d *document) element(start xml.StartElement, depth int) (value.Value, error) {
	if depth > value.MaxDepth {
		return value.Null(), value.TooDeep("XML")
	}
	fields, content := len(d.Fields), len(d.content)
	for _, a := range start.Attr {
		d.Field("@"+fullName(a.Name), d.scalar(a.Value))
	}
	children := len(d.Fields)
	for !d.Full() {
		from := d.tokens.InputOffset()
		token, err := d.tokens.RawToken()
		switch t := token.(type) {
		case xml.StartElement:
			if depth == 0 && len(d.Fields) > 0 {
				return value.Null(), d.malformed("a second root element follows the first")
			}
			child, err := d.element(t, depth+1)
			if err != nil {
				return child, err
			}
			d.Field(fullName(t.Name), child)
		case xml.CharData:
			d.content = append(d.content, withoutLayout(t, d.text[from:d.tokens.InputOffset()])...)
		case xml.EndElement:
			if t.Name != start.Name {
				return value.Null(), d.malformed("</" + fullName(t.Name) + "> closes an element that is not open")
			}
			return d.close(fields, children, content), nil
		}
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return value.Null(), err
		case depth > 0:
			return value.Null(), errors.New("the XML ends too early; the sender may have cut it off")
		case len(d.Fields) == 0 || len(bytes.Trim(d.content, space)) > 0:
			return value.Null(), d.malformed("the document must be one element, with no text around it")
		default:
			return d.Object(0), nil
		}
	}
	return value.Null(), value.TooMany("XML")
}

func (d *document) malformed(problem string) error {
	line, _ := d.tokens.InputPos()
	return &xml.SyntaxError{Msg: problem, Line: line}
}

// withoutLayout trims text whose source starts or ends with a line break, as that
// of an indented document does. A break that is written as &#10; is data.
func withoutLayout(text []byte, source string) []byte {
	if strings.ContainsAny(source[:len(source)-len(strings.TrimLeft(source, space))], "\r\n") {
		text = bytes.TrimLeft(text, space)
	}
	if strings.ContainsAny(source[len(strings.TrimRight(source, space)):], "\r\n") {
		text = bytes.TrimRight(text, space)
	}
	return text
}

// close takes an element's attributes, children and text off the stacks at these marks.
func (d *document) close(fields, children, content int) value.Value {
	text := d.content[content:]
	d.content = d.content[:content]
	if len(d.Fields) > children {
		if len(bytes.Trim(text, space)) == 0 {
			text = nil
		}
		d.group(children)
	}
	switch {
	case len(text) > 0 && len(d.Fields) == fields:
		return d.scalar(d.Keep(text))
	case len(text) > 0:
		d.Field(textField, d.scalar(d.Keep(text)))
	case len(d.Fields) == fields:
		return value.Null()
	}
	return d.Object(fields)
}

// group makes a list of the children from mark on that share a name, or are named in lists.
func (d *document) group(mark int) {
	children := d.Fields[mark:]
	const few = 16
	plain := len(children) <= few
	for i := 0; plain && i < len(children); i++ {
		name := children[i].Name
		repeated := slices.ContainsFunc(children[:i], func(f value.Field) bool { return f.Name == name })
		plain = !repeated && !slices.Contains(d.format.Lists, name)
	}
	if plain {
		return
	}
	var names []string
	items := map[string][]value.Value{}
	for _, f := range children {
		if items[f.Name] == nil {
			names = append(names, f.Name)
		}
		items[f.Name] = append(items[f.Name], f.Value)
	}
	d.Fields = d.Fields[:mark]
	for _, name := range names {
		v := items[name][0]
		if len(items[name]) > 1 || slices.Contains(d.format.Lists, name) {
			d.Items = append(d.Items, items[name]...)
			v = d.List(0)
		}
		d.Field(name, v)
	}
}

func (d *document) scalar(text string) value.Value {
	if d.format.Numbers {
		if n, ok := codec.PlainNumber(strings.Trim(text, space), d.mark); ok {
			return n
		}
	}
	return value.String(text)
}

// fullName keeps a prefix as it was written.
func fullName(name xml.Name) string {
	if name.Space == "" {
		return name.Local
	}
	return name.Space + ":" + name.Local
}
