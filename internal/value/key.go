package value

import (
	"encoding/binary"

	"sluice/internal/wire"
)

// FromKey gives a value whose AppendKey is key. Its text points into key.
func FromKey(key string) Value {
	r := wire.NewReader(String(key).Bytes())
	return readKey(&r, 0)
}

func readKey(r *wire.Reader, depth int) Value {
	ahead := *r
	switch kind := Kind(ahead.Byte()); {
	case depth == maxOwnDepth:
		return Null()
	case kind == KindTime:
		seconds, nanos := ahead.Uint(), [4]byte{ahead.Byte(), ahead.Byte(), ahead.Byte(), ahead.Byte()}
		*r = ahead
		v := UnixNano(0)
		v.n, v.aux = seconds, binary.BigEndian.Uint32(nanos[:])
		return v
	case kind == KindList:
		items := make([]Value, ahead.Count())
		*r = ahead
		for i := range items {
			items[i] = readKey(r, depth+1)
		}
		return List(items)
	case kind == KindObject:
		fields := make([]Field, ahead.Count())
		*r = ahead
		for i := range fields {
			fields[i] = Field{Name: r.String(), Value: readKey(r, depth+1)}
		}
		return Object(fields)
	}
	v, _ := Read(r) // null if the key is damaged
	return v
}
