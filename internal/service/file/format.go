package file

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	table "sluice/internal/format/csv"
	"sluice/internal/message"
	"sluice/internal/service"
)

// maxHeader is how much of a csv file is read to find its header.
const maxHeader = 1 << 20

// appendRecord adds call to dst as it is to stand in o.
func (s *Service) appendRecord(dst []byte, o *output, call *message.Call) ([]byte, error) {
	var err error
	switch s.config.Format {
	case "csv":
		dst, err = s.appendRow(dst, o, call)
	case "raw":
		var payload []byte
		payload, err = s.config.Payload(call)
		if e := s.config.Encoding(); e != nil && e.Encode.Traits().Lines && !s.config.binary() {
			payload = bytes.TrimSuffix(payload, []byte{'\n'}) // The delimiter ends the last line.
		}
		dst = append(dst, payload...)
	default:
		dst, err = service.AppendJSON(dst, call.Value)
	}
	return append(dst, s.delimiter...), err
}

// header is the first line of a csv file.
type header struct {
	names []string
	index map[string]int
	size  int64
}

func (s *Service) appendRow(dst []byte, o *output, call *message.Call) ([]byte, error) {
	fields, err := s.rows.Fields(call.Value)
	if err != nil {
		return dst, err
	}
	names := o.header.names
	s.cells = slices.Grow(s.cells[:0], len(names))[:len(names)]
	clear(s.cells)
	for i, f := range fields {
		if i >= len(names) || names[i] != f.Name {
			var known bool
			i, known = o.header.index[f.Name]
			if !known {
				if len(s.config.Columns) > 0 || f.Value.IsNull() {
					continue
				}
				return dst, message.Rejection(fmt.Errorf(
					"%s has no column %.80q; list the fields in columns or the trigger's map, and move the file aside to get a new header", o.path, f.Name))
			}
		}
		s.cells[i] = f.Value
	}
	return s.config.AppendRow(dst, s.cells, true), nil
}

// settleHeader reads the header of o, or else gives it one: the configured
// columns, or the fields of the first call.
func (s *Service) settleHeader(o *output, first *message.Call) error {
	names, err := s.columnsFor(first)
	if err != nil {
		return err
	}
	line := append(s.config.AppendHeader(nil, names, true), '\n')
	head := make([]byte, min(o.size, maxHeader))
	if len(head) > 0 {
		if _, err := s.disk.ReadAt(o.path, head, 0); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	rest := pastDamage(head)
	if mark := s.config.Mark(); len(head) < len(mark) && strings.HasPrefix(mark, string(head)) { // a new file, or a torn mark
		line = append([]byte(mark), line...)
	}
	var size int64
	if len(rest) < len(line) && bytes.HasPrefix(line, rest) { // none yet, or a torn one
		if len(rest) == 0 && o.torn {
			o.endLine(0, s.delimiter)
		}
		o.complete(line, len(rest))
		size = int64(len(o.buffer))
	} else if names, size, err = s.parseHeader(rest); err != nil {
		return fmt.Errorf("%s does not start with a csv header (%w); move it aside, or change path", o.path, err)
	}
	size += int64(len(head) - len(rest))
	index := make(map[string]int, len(names))
	for i, name := range names {
		index[name] = i
	}
	for _, name := range s.config.Columns {
		if _, ok := index[name]; !ok {
			return fmt.Errorf("%s has no column %q; move it aside to get a new header, or change columns or separator", o.path, name)
		}
	}
	o.header = header{names, index, size}
	return nil
}

func (s *Service) columnsFor(first *message.Call) ([]string, error) {
	if len(s.config.Columns) > 0 {
		return s.config.Columns, nil
	}
	fields, err := s.rows.Fields(first.Value)
	if err == nil && len(fields) == 0 {
		err = message.Rejection(errors.New("an empty object makes no csv row; filter it out with where, or list the fields in columns"))
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = strings.Clone(f.Name)
		if strings.ContainsAny(f.Name, "\x00\r\n") {
			err = message.Rejection(fmt.Errorf("%.80q cannot be a column's name; rename the field in the trigger's map", f.Name))
		}
	}
	return names, err
}

// pastDamage skips a byte order mark, and the lines in which a power cut left zeros.
func pastDamage(head []byte) []byte {
	head = bytes.TrimPrefix(head, []byte("\uFEFF"))
	for {
		line, after, _ := bytes.Cut(head, []byte{'\n'})
		if len(head) == 0 || len(line) > 0 && bytes.IndexByte(line, 0) < 0 {
			return head
		}
		head = after
	}
}

// parseHeader gives the names in the first row of text, and the size of that row.
func (s *Service) parseHeader(text []byte) (names []string, size int64, err error) {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma = s.config.Comma()
	names, err = r.Read()
	for i, name := range names {
		names[i] = table.Unguarded(name)
	}
	return names, r.InputOffset(), err
}
