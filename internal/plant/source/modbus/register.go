package modbus

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"sluice/internal/setting"
	"sluice/internal/value"
)

// Address says where on a Modbus server a point's value is.
type Address struct {
	setting.Place
	Server   string        `yaml:"server" doc:"The name of the server, under servers."`
	URL      string        `yaml:"url" doc:"The address of a server that has no name, in place of server."`
	UnitID   int           `yaml:"unit_id" default:"1" min:"0" max:"255" doc:"The unit behind the server."`
	Coil     int           `yaml:"coil" min:"0" max:"65535" doc:"The zero-based address of a coil."`
	Discrete int           `yaml:"discrete" min:"0" max:"65535" doc:"The zero-based address of a discrete input."`
	Holding  int           `yaml:"holding" min:"0" max:"65535" doc:"The zero-based address of a holding register: 40001 in a manual is 0."`
	Input    int           `yaml:"input" min:"0" max:"65535" doc:"The zero-based address of an input register: 30001 in a manual is 0."`
	Type     string        `yaml:"type" default:"uint16" choice:"bool,int16,uint16,int32,uint32,int64,uint64,float32,float64,string" doc:"How registers are read. Coils and discrete inputs are always bool."`
	Order    string        `yaml:"order" default:"ABCD" choice:"ABCD,CDAB,BADC,DCBA" doc:"The order of the bytes: ABCD is big-endian, CDAB has the low word first, BADC swaps the bytes of each word, DCBA does both."`
	Length   int           `yaml:"length" min:"1" max:"125" doc:"The number of registers of a string."`
	Bit      int           `yaml:"bit" min:"0" max:"15" doc:"One bit of a register, as a bool; 0 is the lowest."`
	Scale    float64       `yaml:"scale" default:"1" doc:"What a number is multiplied by."`
	Offset   float64       `yaml:"offset" doc:"What is then added to it."`
	Timeout  time.Duration `yaml:"timeout" default:"2s" min:"10ms" max:"5s" doc:"How long to wait for an answer, in place of the server's timeout. The points of one server share the longest."`

	span span
	mask uint16 // of a bool in a register
}

// area is one of the four tables of a Modbus unit, by its key in the config.
type area string

const (
	coils     area = "coil"
	discretes area = "discrete"
	holdings  area = "holding"
	inputs    area = "input"
)

func (a area) bits() bool { return a == coils || a == discretes }

// span is a run of addresses, from first up to but not including end.
type span struct {
	unit       uint8
	area       area
	first, end int
}

func (s span) compare(o span) int {
	return cmp.Or(cmp.Compare(s.unit, o.unit), cmp.Compare(s.area, o.area), cmp.Compare(s.first, o.first))
}

// join extends s over o, which does not start before it, if they are neighbours
// and fit one request (Modbus application protocol 1.1b3, 6.1 to 6.4). It never
// bridges a gap, since a server may refuse addresses that it does not have.
func (s span) join(o span) (span, bool) {
	most := 125
	if s.area.bits() {
		most = 2000
	}
	touches := s.unit == o.unit && s.area == o.area && o.first <= s.end
	s.end = max(s.end, o.end)
	return s, touches && s.end-s.first <= most
}

func (m *Address) checkSpan(k *setting.Checker) {
	given := 0
	for a, first := range map[area]int{coils: m.Coil, discretes: m.Discrete, holdings: m.Holding, inputs: m.Input} {
		if m.Has(string(a)) {
			m.span, given = span{unit: uint8(m.UnitID), area: a, first: first}, given+1
		}
	}
	if given != 1 {
		k.Errorf(m.Pos(), "modbus needs exactly one address; give coil, discrete, holding or input")
		return
	}
	m.checkType(k)
	m.span.end = m.span.first + m.width()
	if m.span.end > 1<<16 {
		k.Errorf(m.At(string(m.span.area)), "a %s at %d ends past the last address, 65535; lower the address", m.Type, m.span.first)
	}
}

func (m *Address) checkType(k *setting.Checker) {
	if m.span.area.bits() || m.Has("bit") {
		if m.Has("type") && m.Type != "bool" {
			k.Errorf(m.At("type"), "a coil, a discrete input or a bit is a bool, not a %s; remove type", m.Type)
		}
		m.Type = "bool"
	}
	m.mask = math.MaxUint16
	if m.Has("bit") {
		m.mask = 1 << m.Bit
	}
	switch {
	case m.span.area.bits() && (m.Has("bit") || m.Has("order")):
		k.Errorf(m.Pos(), "bit and order only apply to registers; remove them, or use holding or input")
	case m.Has("length") != (m.Type == "string"):
		k.Errorf(m.At("length"), "type: string and length, its number of registers, go together; give both or neither")
	case (m.Has("scale") || m.Has("offset")) && (m.Type == "bool" || m.Type == "string"):
		k.Errorf(m.Pos(), "scale and offset only apply to numbers, and this is a %s; remove them", m.Type)
	}
}

// width is the number of addresses that the value takes.
func (m *Address) width() int {
	switch m.Type {
	case "int32", "uint32", "float32":
		return 2
	case "int64", "uint64", "float64":
		return 4
	case "string":
		return m.Length
	}
	return 1
}

// decode reads the value from its registers, or from a bit given as 0 or 1.
func (m *Address) decode(words []uint16) (value.Value, error) {
	// The characters of a string follow the addresses in any word order.
	if (m.Order == "CDAB" || m.Order == "DCBA") && m.Type != "string" {
		words = slices.Clone(words)
		slices.Reverse(words)
	}
	var order binary.AppendByteOrder = binary.BigEndian
	if m.Order == "BADC" || m.Order == "DCBA" {
		order = binary.LittleEndian
	}
	var raw []byte
	for _, w := range words {
		raw = order.AppendUint16(raw, w)
	}
	var n uint64
	for _, b := range raw {
		n = n<<8 | uint64(b)
	}
	switch m.Type {
	case "string":
		text, _, _ := bytes.Cut(raw, []byte{0})
		return value.String(strings.TrimRight(string(text), " ")), nil
	case "bool":
		return value.Bool(uint16(n)&m.mask != 0), nil
	case "float32":
		return m.scaled(value.Float32(math.Float32frombits(uint32(n))))
	case "float64":
		return m.scaled(value.Float(math.Float64frombits(n)))
	case "int16", "int32", "int64":
		unused := 64 - 8*len(raw)
		return m.scaled(value.Int(int64(n<<unused) >> unused))
	}
	return m.scaled(value.Uint(n))
}

func (m *Address) scaled(v value.Value) (value.Value, error) {
	if v.IsNull() || math.IsInf(v.Float(), 0) {
		return value.Null(), errors.New("the registers hold no finite number; check the sensor, and the point's type and order")
	}
	if m.Scale == 1 && m.Offset == 0 {
		return v, nil
	}
	// 0.1 has no exact binary form but 10 has, so dividing makes 217 into 21.7
	// where multiplying gives 21.700000000000003.
	if divisor := 1 / m.Scale; divisor == math.Round(divisor) && m.Scale != 0 {
		return value.Float((v.Float() + m.Offset*divisor) / divisor), nil
	}
	return value.Float(v.Float()*m.Scale + m.Offset), nil
}
