package value

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
	"unsafe"
)

// scanner checks a JSON document and builds its Value in one pass, in memory that
// it reuses. Strings and numbers point into the document.
//
// It is ours because neither gjson nor fastjson both validates and reads in one
// pass, and gjson refuses the bare nan that firmware sends. BenchmarkJSON
// compares them on the same job.
type scanner struct {
	maxDepth, maxItems int

	data  []byte
	err   error
	count int
	// The members of the lists and objects still open.
	openItems  []Value
	openFields []Field
	// The memory for those that are closed, and for unescaped strings.
	items  []Value
	fields []Field
	text   []byte
}

// failed is the position that a scanner's methods give once err is set.
const failed = -1

var errEndsEarly = errors.New("the JSON ends too early; the sender may have cut it off")

// ErrMoreJSON is in the error for a document that something else follows.
var ErrMoreJSON = errors.New("the end of the document")

func (s *scanner) begin(data []byte) {
	s.data, s.count = data, 0
	s.openItems, s.openFields = s.openItems[:0], s.openFields[:0]
	s.items, s.fields, s.text = s.items[:0], s.fields[:0], s.text[:0]
}

func (s *scanner) parse(data []byte) (Value, error) {
	s.begin(data)
	v, i := s.value(0, 0)
	if i == failed {
		return Value{}, s.err
	}
	i = skipSpace(data, i)
	if i < len(data) {
		found, _ := utf8.DecodeRune(data[i:])
		return Value{}, fmt.Errorf("the JSON has %q at byte %d, where %w should be", found, i+1, ErrMoreJSON)
	}
	return v, nil
}

// parseLines reads documents up to the end of data. One that is not a list, an
// object or a string must end its line, or "1 2" and "2026-02-11" would pass.
func (s *scanner) parseLines(data []byte) (Value, error) {
	s.begin(data)
	for start := skipSpace(data, 0); start < len(data); {
		v, end := s.value(start, 1)
		next := skipSpace(data, max(end, 0))
		s.count++
		if end != failed && s.count > s.maxItems {
			_, end = s.tooMany()
		}
		if end != failed && v.kind < KindString && next < len(data) && !bytes.ContainsAny(data[end:next], "\r\n") {
			_, end = s.expected(next, "the end of the line")
		}
		if end == failed {
			return Value{}, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:start], []byte("\n")), s.err)
		}
		s.openItems, start = append(s.openItems, v), next
	}
	return List(s.openItems), nil
}

func (s *scanner) fail(err error) (Value, int) {
	s.err = err
	return Value{}, failed
}

func (s *scanner) expected(i int, what string) (Value, int) {
	if i >= len(s.data) {
		return s.fail(errEndsEarly)
	}
	found, _ := utf8.DecodeRune(s.data[i:])
	return s.fail(fmt.Errorf("the JSON has %q at byte %d, where %s should be", found, i+1, what))
}

func skipSpace(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i] <= ' ' && 1<<data[i]&uint64(1<<' '|1<<'\n'|1<<'\r'|1<<'\t') != 0 {
		i++
	}
	return i
}

// at is the byte at i, or 0 past the end.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

// value reads the value at or after i, and gives the position that follows it.
func (s *scanner) value(i, depth int) (Value, int) {
	i = skipSpace(s.data, i)
	switch c := at(s.data, i); {
	case c == '"':
		return s.string(i + 1)
	case c-'0' <= 9 || c == '-':
		return s.number(i)
	case c != '{' && c != '[':
		return s.word(i)
	case depth == s.maxDepth:
		return s.fail(fmt.Errorf("the JSON nests deeper than the limit of %d levels", s.maxDepth))
	case c == '{':
		return s.object(i+1, depth+1)
	default:
		return s.list(i+1, depth+1)
	}
}

func (s *scanner) tooMany() (Value, int) {
	return s.fail(fmt.Errorf("the JSON holds more than the limit of %d values; send it in parts", s.maxItems))
}

func (s *scanner) object(i, depth int) (Value, int) {
	data, first := s.data, len(s.openFields)
	i = skipSpace(data, i)
	if at(data, i) == '}' {
		return Object(nil), i + 1
	}
	for {
		if at(data, i) != '"' {
			return s.expected(i, "a name in double quotes")
		}
		// Names, strings and numbers are nearly all of a message, so they are read
		// with as few calls as can be.
		var (
			name string
			v    Value
		)
		if end := skipPlain(data, i+1); at(data, end) == '"' {
			name, i = unsafe.String(&data[i+1], end-i-1), end+1
		} else if v, i = s.unescape(i + 1); i == failed {
			return Value{}, failed
		} else {
			name = v.Str()
		}
		if at(data, i) != ':' {
			i = skipSpace(data, i)
			if at(data, i) != ':' {
				return s.expected(i, "a colon")
			}
		}
		if c := at(data, i+1); c == '"' {
			v, i = s.string(i + 2)
		} else if c-'0' <= 9 {
			v, i = s.number(i + 1)
		} else {
			v, i = s.value(i+1, depth)
		}
		if i == failed {
			return Value{}, failed
		}
		s.count++
		if s.count > s.maxItems {
			return s.tooMany()
		}
		// A Field built first and then copied stalls the processor's store buffer.
		n := len(s.openFields)
		if n == cap(s.openFields) {
			s.openFields = slices.Grow(s.openFields, n+8)
		}
		s.openFields = s.openFields[:n+1]
		f := &s.openFields[n]
		f.Name, f.Value = name, v
		switch i = skipSpace(data, i); at(data, i) {
		case ',':
			i = skipSpace(data, i+1)
		case '}':
			return Object(closeMembers(&s.openFields, first, &s.fields, depth)), i + 1
		default:
			return s.expected(i, "a comma or }")
		}
	}
}

func (s *scanner) list(i, depth int) (Value, int) {
	data, first := s.data, len(s.openItems)
	i = skipSpace(data, i)
	if at(data, i) == ']' {
		return List(nil), i + 1
	}
	for {
		var v Value
		v, i = s.value(i, depth)
		if i == failed {
			return Value{}, failed
		}
		s.count++
		if s.count > s.maxItems {
			return s.tooMany()
		}
		s.openItems = append(s.openItems, v)
		switch i = skipSpace(data, i); at(data, i) {
		case ',':
			i++
		case ']':
			return List(closeMembers(&s.openItems, first, &s.items, depth)), i + 1
		default:
			return s.expected(i, "a comma or ]")
		}
	}
}

// closeMembers moves the members from first on out of open and into closed. Those of
// the outermost value stay, since nothing comes after them.
func closeMembers[T any](open *[]T, first int, closed *[]T, depth int) []T {
	members := (*open)[first:]
	if depth == 1 {
		return members
	}
	*open = (*open)[:first]
	if cap(*closed)-len(*closed) < len(members) {
		*closed = make([]T, 0, max(2*cap(*closed), len(members), 16))
	}
	*closed = append(*closed, members...)
	return (*closed)[len(*closed)-len(members):]
}

// skipPlain finds the first byte from i on that is a quote, a backslash, a
// control character or not ASCII. It looks at eight bytes at a time.
func skipPlain(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		w := binary.LittleEndian.Uint64(data[i : i+8 : len(data)])
		// A borrow can set a false bit only above a true one.
		if found := (w | (w - ones*' ') | (w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones)) & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i]-' ' < 0x60 && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// string reads a string whose content starts at start.
func (s *scanner) string(start int) (Value, int) {
	data := s.data
	i := skipPlain(data, start)
	if at(data, i) != '"' {
		return s.unescape(start)
	}
	return Value{ptr: unsafe.Pointer(&data[start]), n: uint64(i - start), tag: tag{KindString, plain}}, i + 1
}

// unescape refuses bytes that are not UTF-8, and reads half a surrogate pair as U+FFFD.
func (s *scanner) unescape(i int) (Value, int) {
	data, first := s.data, len(s.text)
	for {
		end := skipPlain(data, i)
		s.text = append(s.text, data[i:end]...)
		r, size := utf8.DecodeRune(data[end:])
		switch {
		case r == '"':
			return String(view(s.text[first:])), end + 1
		case r == '\\':
			r, size = escape(data[end:])
			if size == 0 {
				return s.expected(end+1, "a valid escape")
			}
		case r < ' ' || size == 0:
			return s.expected(end, "an escape or the closing quote")
		case r == utf8.RuneError && size == 1:
			return s.fail(ErrNotUTF8)
		}
		s.text, i = utf8.AppendRune(s.text, r), end+size
	}
}

// escape reads the escape at the front of data. A bad one has size 0.
func escape(data []byte) (r rune, size int) {
	if i := strings.IndexByte(`"\/bfnrt`, at(data, 1)); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	r, ok := codeUnit(data)
	if !ok {
		return 0, 0
	}
	if utf16.IsSurrogate(r) {
		low, _ := codeUnit(data[6:])
		r = utf16.DecodeRune(r, low)
		if r != utf8.RuneError {
			return r, 12
		}
	}
	return r, 6
}

func codeUnit(data []byte) (rune, bool) {
	if len(data) < 6 || data[0] != '\\' || data[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(view(data[2:6]), 16, 16)
	return rune(n), err == nil
}

// word reads true, false, null, or what printf makes of a float that is none.
func (s *scanner) word(start int) (Value, int) {
	i := start
	if at(s.data, i) == '-' {
		i++
	}
	for at(s.data, i)|0x20-'a' < 26 {
		i++
	}
	switch word := view(s.data[start:i]); {
	case word == "true" || word == "false":
		return Bool(word == "true"), i
	case word == "null" || notFinite(word):
		return Value{}, i
	case i == len(s.data):
		return s.fail(errEndsEarly)
	default:
		return s.expected(start, "a value")
	}
}

// exactDigits is how many decimal digits a float64 always keeps.
const exactDigits = 15

var powersOfTen = [exactDigits + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// digits adds the decimal digits at i to n.
func digits(data []byte, i int, n uint64) (uint64, int) {
	for ; uint(i) < uint(len(data)) && data[i]-'0' <= 9; i++ {
		n = n*10 + uint64(data[i]-'0')
	}
	return n, i
}

// number keeps the text of a number that is already written as AppendJSON would
// write it, which saves formatting it again.
func (s *scanner) number(start int) (Value, int) {
	data, first, sign := s.data, start, int64(1)
	if data[start] == '-' {
		first, sign = start+1, -1
	}
	n, i := digits(data, first, 0)
	whole, fraction := i-first, 0
	switch {
	case whole == 0:
		return s.word(start)
	case whole > 1 && data[first] == '0':
		return s.expected(start, "a number with no leading zero")
	}
	if at(data, i) == '.' {
		point := i + 1
		n, i = digits(data, point, n)
		if i == point {
			return s.expected(i, "a digit")
		}
		fraction = i - point
	}
	if at(data, i)|0x20 == 'e' || whole+fraction > exactDigits {
		return s.longNumber(start, i)
	}
	v := Int(sign * int64(n))
	if fraction > 0 {
		// Both sides are exact, so the quotient is correctly rounded.
		v.kind, v.n = KindFloat, math.Float64bits(float64(sign*int64(n))/powersOfTen[fraction])
	}
	if n != 0 && (fraction == 0 || data[i-1] != '0') {
		v.ptr, v.aux = unsafe.Pointer(&data[start]), uint32(i-start)
	}
	return v, i
}

// longNumber reads any exponent at i, and leaves the conversion to strconv.
func (s *scanner) longNumber(start, i int) (Value, int) {
	if at(s.data, i)|0x20 == 'e' {
		first := i + 1
		if c := at(s.data, first); c == '+' || c == '-' {
			first++
		}
		_, i = digits(s.data, first, 0)
		if i == first {
			return s.expected(i, "a digit")
		}
	}
	v, _ := decimal(view(s.data[start:i]))
	return v, i
}
