package codec

import (
	"slices"

	"sluice/internal/value"
)

// Builder makes the lists and objects of one payload in memory that is reused for
// the next. The members of those still open are on two stacks: take len(Items) or
// len(Fields) as a mark, append the members, and call List or Object.
type Builder struct {
	Items  []value.Value
	Fields []value.Field

	items  []value.Value
	fields []value.Field
	text   []byte
}

// Reset starts the next payload, and so ends the values of the last.
func (b *Builder) Reset() {
	b.Items, b.Fields, b.items, b.fields, b.text = b.Items[:0], b.Fields[:0], b.items[:0], b.fields[:0], b.text[:0]
}

// Full reports whether the payload holds more than value.MaxItems.
func (b *Builder) Full() bool {
	return len(b.Items)+len(b.Fields)+len(b.items)+len(b.fields) > value.MaxItems
}

// Field appends to Fields.
func (b *Builder) Field(name string, v value.Value) {
	// The compiler would build a whole Field on the stack first, which takes longer.
	b.Fields = append(b.Fields, value.Field{})
	last := &b.Fields[len(b.Fields)-1]
	last.Name, last.Value = name, v
}

// List takes the items from mark on off their stack.
func (b *Builder) List(mark int) value.Value { return value.List(move(&b.Items, mark, &b.items)) }

// Object takes the fields from mark on off their stack.
func (b *Builder) Object(mark int) value.Value { return value.Object(move(&b.Fields, mark, &b.fields)) }

// Record is a faster Object for names that are known to differ. The object starts with n
// more fields, which the caller must set.
func (b *Builder) Record(n, mark int) (object value.Value, first []value.Field) {
	rest, start := b.Fields[mark:], len(b.fields)
	if cap(b.fields)-start < n+len(rest) {
		b.fields = slices.Grow(b.fields, max(start, n+len(rest)))
	}
	b.fields = b.fields[:start+n]
	if len(rest) > 0 {
		b.fields, b.Fields = append(b.fields, rest...), b.Fields[:mark]
	}
	return value.Abridged(b.fields[start:], n+len(rest)), b.fields[start : start+n]
}

// move doubles closed when it is full. Earlier values keep the old array alive.
func move[T any](open *[]T, mark int, closed *[]T) []T {
	members, start := (*open)[mark:], len(*closed)
	if cap(*closed)-start < len(members) {
		*closed = slices.Grow(*closed, max(start, len(members)))
	}
	*closed, *open = append(*closed, members...), (*open)[:mark]
	return (*closed)[start:]
}

// Keep copies text that a library will overwrite.
func (b *Builder) Keep(text []byte) string {
	start := len(b.text)
	b.text = append(b.text, text...)
	return value.Bytes(b.text[start:]).Str()
}
