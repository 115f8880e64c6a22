package value

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestShortDecimalsAreThoseOfStrconv(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		digits := (1 + random.Int64()>>random.IntN(63)>>8) * (1 - 2*random.Int64N(2))
		decimal := float64(digits) / math.Pow10(random.IntN(9))
		for _, f := range [...]float64{decimal, math.Nextafter(decimal, 0), float64(math.Nextafter32(float32(decimal), 0))} {
			if got, want := string(appendDecimal(nil, f)), strconv.FormatFloat(f, 'f', -1, 64); got != want {
				t.Fatalf("%s is written as %s", want, got)
			}
			want, err := strconv.ParseFloat(strconv.FormatFloat(float64(float32(f)), 'g', -1, 32), 64)
			if got := Float32(float32(f)).Float(); err != nil || got != want {
				t.Fatalf("the float32 %v became %v (%v)", want, got, err)
			}
		}
	}
}
