package table

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"sluice/internal/format/codec"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// maxYAMLBytes is lower than maxBytes, since the parser holds a whole document as a tree.
const maxYAMLBytes = 4 << 20

func (c *Config) readFile(_ context.Context, b *builder) error {
	info, err := os.Stat(c.path)
	switch {
	case err != nil:
		return fmt.Errorf("%w; make the file, or mend the table's file", err)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file; mend the table's file", c.File)
	case info.Size() > maxBytes:
		return fmt.Errorf("%s is larger than the limit of %v; leave out the rows or columns that nothing reads", c.File, setting.Size(maxBytes))
	}
	content, err := os.ReadFile(c.path)
	if err != nil {
		return fmt.Errorf("%w; let the user that runs Sluice read the file", err)
	}
	text, err := c.text.NewDecoder(false).Decode(content)
	if err != nil {
		err = charsetError(content, err)
	} else if strings.TrimSpace(text.Str()) == "" {
		err = errors.New("the file is empty; for a table with no rows, write a header or []")
	}
	if err == nil {
		err = c.parse(text.Str(), b)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	return nil
}

// charsetError words for a file what package format says of a payload.
func charsetError(content []byte, err error) error {
	if !errors.Is(err, value.ErrNotUTF8) {
		return errors.New(strings.NewReplacer("the payload", "the file", "the sender uses", "the file was saved in").Replace(err.Error()))
	}
	lines := 0
	for line := range bytes.Lines(content) {
		if lines++; !utf8.Valid(line) {
			break
		}
	}
	return fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8, or give the table its charset, such as charset: windows-1252", lines)
}

func (c *Config) parseCSV(text string, b *builder) error {
	return c.csv.Rows(text, func(row value.Value) error {
		// The key was read as text, so that 1.10 and 1.1 stay apart. As a field it is a
		// number where that reads the same.
		fields := row.Fields()
		for i, f := range fields {
			if f.Name != c.Key || slices.Contains(c.Text, c.Key) {
				continue
			}
			fields[i].Value = value.String(strings.TrimSpace(f.Value.Str()))
			if n, ok := codec.PlainNumber(fields[i].Value.Str(), '.'); ok && string(appendKey(b.text[:0], n)) == fields[i].Value.Str() {
				fields[i].Value = n
			} else if fields[i].Value.Len() == 0 {
				fields[i].Value = value.Null()
			}
		}
		return b.add(row)
	})
}

// parseJSON takes one row at a time, since the whole may be past the limits on one value.
func parseJSON(text string, b *builder) error {
	d := json.NewDecoder(strings.NewReader(text))
	line := func(offset int64) int { return 1 + strings.Count(text[:min(offset, int64(len(text)))], "\n") }
	malformed := func(err error) error {
		offset := d.InputOffset()
		offset += int64(len(text[offset:]) - len(strings.TrimLeft(text[offset:], ", \t\r\n")))
		return fmt.Errorf("the JSON from line %d on is malformed: %w", line(offset), err)
	}
	open, err := d.Token()
	if err != nil {
		return malformed(err)
	}
	if open != json.Delim('[') && open != json.Delim('{') {
		return errors.New("the JSON is a single value; write a list of rows, or an object from keys to rows")
	}
	var raw json.RawMessage
	for d.More() {
		var key json.Token
		if open == json.Delim('{') {
			if key, err = d.Token(); err != nil {
				return malformed(err)
			}
		}
		if err := d.Decode(&raw); err != nil {
			return malformed(err)
		}
		row, err := value.ParseJSON(raw)
		if name, keyed := key.(string); err == nil && keyed {
			err = b.addUnder(value.String(name), row)
		} else if err == nil {
			err = b.add(row)
		}
		if err != nil {
			return fmt.Errorf("the row on line %d %w", line(d.InputOffset()-int64(len(raw))), err)
		}
	}
	if _, err := d.Token(); err != nil {
		return malformed(err)
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("more follows the table on line %d; put all rows into one list", line(d.InputOffset()))
	}
	return nil
}

func parseYAML(text string, b *builder) error {
	if len(text) > maxYAMLBytes {
		return fmt.Errorf("a table in YAML has at most %v; save it as CSV or JSON", setting.Size(maxYAMLBytes))
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return err
	}
	if len(document.Content) == 0 || document.Content[0].Kind == yaml.ScalarNode {
		return errors.New("the YAML has no rows; write a list of rows, or a mapping from keys to rows")
	}
	root, y := document.Content[0], yamlReader{budget: value.MaxItems}
	for i, n := range root.Content {
		var err error
		switch {
		case root.Kind == yaml.SequenceNode:
			err = b.add(y.value(n, 0))
		case i%2 == 1:
			err = b.addUnder(value.String(root.Content[i-1].Value), y.value(n, 0))
		}
		if y.budget < 0 {
			return fmt.Errorf("the row on line %d is nested too deep, or its aliases repeat too much; write it out", n.Line)
		}
		if err != nil {
			return fmt.Errorf("the row on line %d %w", n.Line, err)
		}
	}
	return nil
}

// yamlReader turns nodes into values, and counts them since aliases can multiply them.
type yamlReader struct{ budget int }

func (y *yamlReader) value(n *yaml.Node, depth int) value.Value {
	y.budget--
	if depth > value.MaxDepth {
		y.budget = -1
	}
	switch {
	case y.budget < 0:
		return value.Null()
	case n.Kind == yaml.AliasNode:
		return y.value(n.Alias, depth+1)
	case n.Kind == yaml.SequenceNode:
		items := make([]value.Value, len(n.Content))
		for i, item := range n.Content {
			items[i] = y.value(item, depth+1)
		}
		return value.List(items)
	case n.Kind == yaml.MappingNode:
		var merged, fields []value.Field
		for pair := range slices.Chunk(n.Content, 2) {
			v := y.value(pair[1], depth+1)
			if pair[0].ShortTag() == "!!merge" {
				merged = append(merged, v.Fields()...)
			} else {
				fields = append(fields, value.Field{Name: pair[0].Value, Value: v})
			}
		}
		return value.Object(append(merged, fields...))
	}
	switch number, plain := codec.PlainNumber(n.Value, '.'); n.ShortTag() {
	case "!!null":
		return value.Null()
	case "!!bool":
		return value.Bool(strings.EqualFold(n.Value, "true"))
	case "!!int", "!!float":
		if plain {
			return number
		}
	}
	return value.String(n.Value)
}
