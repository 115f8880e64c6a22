package table

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"sluice/internal/setting"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// The limits on one table.
const (
	maxBytes   = 256 << 20
	maxColumns = 1000
)

// Rows is one copy of a table. It never changes, and holds no pointer for each row, so
// that a large one costs the garbage collector nothing.
type Rows struct {
	columns []string
	// data has each row in stored form: its key, and then its values by column. A row
	// that is not an object has the count 0, and then that one value.
	data  []byte
	count int
	// slots is a hash index of the keys. Each is one more than a row's offset, or 0.
	slots []uint32
	seed  maphash.Seed
}

// Len is the number of rows.
func (r *Rows) Len() int { return r.count }

// slot finds where the row with this key is, or would go.
func (r *Rows) slot(key []byte) *uint32 {
	mask := uint64(len(r.slots) - 1)
	for h := maphash.Bytes(r.seed, key); ; h++ {
		s := &r.slots[h&mask]
		if *s == 0 {
			return s
		}
		if row := wire.NewReader(r.data[*s-1:]); string(row.Bytes()) == string(key) {
			return s
		}
	}
}

// index adds the row at offset, and reports whether its key is new.
func (r *Rows) index(offset int) bool {
	if 2*(r.count+1) > len(r.slots) {
		old := r.slots
		r.slots = make([]uint32, max(2*len(old), 16))
		for _, s := range old {
			if s != 0 {
				row := wire.NewReader(r.data[s-1:])
				*r.slot(row.Bytes()) = s
			}
		}
	}
	row := wire.NewReader(r.data[offset:])
	s := r.slot(row.Bytes())
	if *s != 0 {
		return false
	}
	*s = uint32(offset) + 1
	r.count++
	return true
}

// appendKey adds the text by which a row is found. A number and its text are the same key.
func appendKey(dst []byte, key value.Value) []byte {
	if key.Kind().IsText() {
		return append(dst, key.Str()...)
	}
	return key.Whole().Clone().AppendText(dst)
}

// column finds the column of that name, or else the only one that has it in another letter case. It gives -1 for none.
func (r *Rows) column(name string) int {
	if i := slices.Index(r.columns, name); i >= 0 {
		return i
	}
	alike := func(column string) bool { return strings.EqualFold(column, name) }
	if i := slices.IndexFunc(r.columns, alike); !slices.ContainsFunc(r.columns[i+1:], alike) {
		return i
	}
	return -1
}

// Lookup gives a field of the row with this key, or the whole row if field is empty. An
// unknown key gives null. known is false only if the table has no such column.
func (r *Rows) Lookup(key value.Value, field string) (v value.Value, known bool) {
	column := r.column(field)
	known = field == "" || column >= 0 || len(r.columns) == 0
	if r.count == 0 || key.IsNull() {
		return v, known
	}
	text := key.Bytes()
	if !key.Kind().IsText() {
		text = appendKey(nil, key)
	}
	offset := *r.slot(text)
	if offset == 0 {
		return v, known
	}
	row := wire.NewReader(r.data[offset-1:])
	row.Bytes()
	if field == "" {
		return r.readRow(&row), true
	}
	if values := row.Count(); column < values {
		for range column + 1 {
			v, _ = value.Read(&row) // it was read once when the table was loaded
		}
	}
	return v, known
}

// readRow reads what follows a row's key.
func (r *Rows) readRow(row *wire.Reader) value.Value {
	values := row.Count()
	if values == 0 {
		v, _ := value.Read(row) // the caller checks row.Err
		return v
	}
	fields := make([]value.Field, max(values, len(r.columns)))
	for i := range fields {
		if i < len(r.columns) {
			fields[i].Name = r.columns[i]
		}
		if i < values {
			fields[i].Value, _ = value.Read(row)
		}
	}
	return value.Object(fields)
}

// builder collects the rows of a table.
type builder struct {
	rows Rows
	key  string
	// places indexes rows.columns. The fields after it are scratch buffers.
	places map[string]int
	values []value.Value
	text   []byte
}

func newBuilder(key string) *builder {
	return &builder{key: key, rows: Rows{seed: maphash.MakeSeed()}, places: map[string]int{}}
}

// add takes a row that holds its own key. An error completes a sentence about the row.
func (b *builder) add(row value.Value) error {
	key, found := row.Get(b.key)
	switch {
	case b.key == "":
		return errors.New("is one of a list, so the table needs key: the column by which rows are looked up")
	case row.Kind() != value.KindObject:
		return fmt.Errorf("is %s; a row is an object with the key %q", row.Kind(), b.key)
	case !found:
		var names []string
		for _, f := range row.Fields() {
			names = append(names, f.Name)
		}
		return fmt.Errorf("has no column %q, only %s; mend key, or set separator or skip for a CSV file",
			b.key, value.Excerpt(strings.Join(names, ", ")))
	}
	return b.addUnder(key, row)
}

// addUnder takes a row and its key.
func (b *builder) addUnder(key, row value.Value) error {
	if key.IsNull() || key.Kind() >= value.KindList {
		return fmt.Errorf("has %s as its key; give every row a text or a number as its key", key.Kind())
	}
	r := &b.rows
	b.values, b.text = b.values[:0], appendKey(b.text[:0], key)
	for _, f := range row.Fields() {
		place, known := b.places[f.Name]
		if !known {
			place = len(r.columns)
			r.columns = append(r.columns, strings.Clone(f.Name))
			b.places[r.columns[place]] = place
		}
		for len(b.values) <= place {
			b.values = append(b.values, value.Null())
		}
		b.values[place] = f.Value
	}
	offset := len(r.data)
	r.data = wire.AppendUint(wire.AppendBytes(r.data, b.text), uint64(len(b.values)))
	if len(b.values) == 0 {
		r.data = row.Append(r.data)
	}
	for _, v := range b.values {
		r.data = v.Append(r.data)
	}
	switch {
	case len(r.columns) > maxColumns:
		return fmt.Errorf("takes the table past its limit of %d columns; give the rows the same fields", maxColumns)
	case len(r.data) > maxBytes:
		return fmt.Errorf("takes the table past its limit of %v; leave out the rows or columns that nothing reads", setting.Size(maxBytes))
	case !r.index(offset):
		return fmt.Errorf("repeats the key %s; remove one of the two rows", value.Excerpt(string(b.text)))
	}
	return nil
}

func (b *builder) finish() *Rows {
	rows := b.rows
	return &rows
}

// FromValue makes a table of a list of rows that hold the key, or of an object from keys to rows.
func FromValue(rows value.Value, key string) (*Rows, error) {
	b := newBuilder(key)
	if rows.Kind() < value.KindList {
		return nil, fmt.Errorf("the rows are %s; write a list of rows, or a mapping from keys to rows", rows.Kind())
	}
	for i, row := range rows.Items() {
		if err := b.add(row); err != nil {
			return nil, fmt.Errorf("row %d %w", i+1, err)
		}
	}
	for _, f := range rows.Fields() {
		if err := b.addUnder(value.String(f.Name), f.Value); err != nil {
			return nil, fmt.Errorf("row %s %w", f.Name, err)
		}
	}
	return b.finish(), nil
}
