package value

import (
	"math"
	"strconv"
)

// Most measurements are decimals with a few places. For those, one division shows what
// the general search for the shortest digits would find.

// appendDecimal is strconv.AppendFloat(dst, f, 'f', -1, 64) for an f that is not zero.
func appendDecimal(dst []byte, f float64) []byte {
	const scale = 10_000
	// Two decimals of up to 15 digits are never the same float64.
	size := math.Abs(f)
	n := uint64(int64(size*scale + 0.5))
	if size >= 1e11 || float64(int64(n))/scale != size {
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
	if f < 0 {
		dst = append(dst, '-')
	}
	dst = strconv.AppendUint(dst, n/scale, 10)
	places := n % scale
	if places > 0 {
		dst = append(dst, '.')
	}
	for ; places > 0; places = places * 10 % scale {
		dst = append(dst, '0'+byte(places/(scale/10)))
	}
	return dst
}

// shortFloat32 finds the decimal of up to six digits that rounds to f, if it has at
// most six places. Two such decimals are never the same float32.
func shortFloat32(f float32) (decimal float64, ok bool) {
	size := math.Abs(float64(f))
	for _, scale := range [...]float64{1e6, 1e5, 1e4, 1e3, 100, 10, 1} {
		if size*scale < 1e6 {
			decimal = math.RoundToEven(float64(f)*scale) / scale
			return decimal, float32(decimal) == f
		}
	}
	return 0, false
}
