package value

import (
	"bytes"
	"encoding/json"
	"iter"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

// number draws from around the places where integers and floats change their ways.
func number(r *rand.Rand) Value {
	n := [...]uint64{0, 1 << 32, 1 << 53, 1 << 63, r.Uint64()}[r.IntN(5)] + uint64(r.IntN(5)-2)
	return [...]Value{Uint(n), Int(int64(n)), Int(-int64(n)), Float(float64(n)), Float(float64(int64(n)) / 4)}[r.IntN(5)]
}

// sample draws a value whose scalars are of the kinds up to last.
func sample(r *rand.Rand, last Kind, depth int) Value {
	if depth > 0 && r.IntN(2) == 0 {
		n := [...]int{0, 1, 2, 3, 3 * narrow}[r.IntN(6-depth)]
		items, fields := make([]Value, n), make([]Field, n)
		for i := range n {
			items[i] = sample(r, last, depth-1)
			fields[i] = Field{strconv.Itoa(r.IntN(n)), items[i]}
		}
		return [...]Value{List(items), Object(fields)}[r.IntN(2)]
	}
	text := [...]string{"", "a", "\"\\\n\x01é😀"}[r.IntN(3)]
	zone := time.FixedZone("", 3600*r.IntN(2))
	return [...]Value{
		Null(), Bool(r.IntN(2) == 0), number(r), number(r), number(r), String(text), Bytes(append([]byte{}, text...)),
		Time(time.Unix(r.Int64N(2), r.Int64N(2)).In(zone)), Duration(time.Duration(r.IntN(2))),
	}[r.IntN(int(last)+1)]
}

func samples(n int, last Kind) iter.Seq[Value] {
	r := rand.New(rand.NewPCG(1, 2))
	return func(yield func(Value) bool) {
		for i := 0; i < n && yield(sample(r, last, 2)); i++ {
		}
	}
}

func TestWrittenForms(t *testing.T) {
	for v := range samples(1000, KindDuration) {
		checkWritten(t, v)
		if back, err := FromDatum(v.Datum()); err != nil || back.String() != v.String() {
			t.Fatalf("the datum of %v gave %v, %v", v, back, err)
		}
	}
}

func TestKeysAreEqualExactlyForEqualValues(t *testing.T) {
	var earlier []Value
	for a := range samples(300, KindDuration) {
		for _, b := range earlier {
			if Equal(a, b) != bytes.Equal(a.AppendKey(nil), b.AppendKey(nil)) {
				t.Fatalf("Equal and the keys disagree on %v and %v", a, b)
			}
		}
		earlier = append(earlier, a)
	}
}

func exact(v Value) *big.Rat {
	if v.Kind() == KindFloat {
		return new(big.Rat).SetFloat64(v.Float())
	}
	n, _ := new(big.Rat).SetString(v.String())
	return n
}

func TestNumbersAgreeWithExactArithmetic(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 10_000 {
		a, b := number(r), number(r)
		if order, err := Compare(a, b); err != nil || order != exact(a).Cmp(exact(b)) {
			t.Fatalf("%v against %v gave %d, %v", a, b, order, err)
		}
		if !integers(a, b) {
			continue
		}
		for _, c := range []struct {
			op   func(a, b Value) (Value, error)
			want func(z, a, b *big.Rat) *big.Rat
		}{{Add, (*big.Rat).Add}, {Subtract, (*big.Rat).Sub}, {Multiply, (*big.Rat).Mul}} {
			got, err := c.op(a, b)
			want := fromBig(c.want(new(big.Rat), exact(a), exact(b)).Num())
			near := want.Kind() == KindFloat && math.Abs(got.Float()/want.Float()-1) < 1e-15
			if err != nil || got.Kind() != want.Kind() || !near && !Equal(got, want) {
				t.Fatalf("%v and %v gave %v, %v; want %v", a, b, got, err, want)
			}
		}
	}
}

func TestWideObjectKeepsFirstPlaceAndLastValue(t *testing.T) {
	var fields []Field
	for i := range 200 {
		fields = append(fields, Field{strconv.Itoa(i % 100), Int(int64(i))})
	}
	v := Object(fields)
	got, _ := v.Get("7")
	if _, stray := v.Get("100"); v.Len() != 100 || v.Fields()[7].Name != "7" || got.Int() != 107 || stray {
		t.Fatalf("got %v", v)
	}
}

func TestInsideEncodingJSON(t *testing.T) {
	const text = `{"V":{"z":18446744073709551615,"a":"b"}}`
	var holder struct{ V Value }
	if err := json.Unmarshal([]byte(text), &holder); err != nil {
		t.Fatal(err)
	}
	if out, err := json.Marshal(holder); err != nil || string(out) != text {
		t.Fatalf("got %s, %v", out, err)
	}
}

func TestToTime(t *testing.T) {
	want := time.Date(2026, 2, 11, 8, 25, 0, 0, time.UTC)
	for _, v := range []Value{
		Int(1770798300), Int(1770798300e3), Int(1770798300e6), Int(1770798300e9), Float(1770798300), String(" 1770798300\n"), Time(want),
		String("2026-02-11T08:25:00Z"), String("2026-02-11t08:25:00z"), String("2026-02-11 09:25:00.000+01:00"), String("2026-02-11T09:25:00+0100"),
		String("2026-02-11 08:25"), String("2026-02-11 08:25:00 UTC"), String("2026/02/11 08:25:00"), String("20260211T082500Z"), String("20260211082500"),
		String("Wed, 11 Feb 2026 08:25:00 GMT"), String("Wed Feb 11 08:25:00 2026"),
	} {
		if got, err := ToTime(v); err != nil || !got.Equal(want) {
			t.Errorf("%v gave %v, %v", v, got, err)
		}
	}
	for _, v := range []Value{Null(), Bool(true), String(""), String("02/11/2026"), String("2026-02-30"), Float(1e30), Uint(1 << 63)} {
		if got, err := ToTime(v); err == nil {
			t.Errorf("%v gave %v", v, got)
		}
	}
}

func fromBig(n *big.Int) Value {
	v, _ := decimal(n.String())
	return v
}
