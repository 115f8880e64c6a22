package log_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"sluice/internal/storage/log"
)

// The checksum covers the compressed bytes, so only this shows that they hold the record.
// Records above 8 MiB are compressed in another way.
func TestARecordOfAnySizeUnpacksAsItWasPacked(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	sizes := []int{0, 1, 8 << 20, 8<<20 + 1}
	for range 500 {
		sizes = append(sizes, random.IntN(2<<random.IntN(18)))
	}
	var packer log.Packer
	for _, size := range sizes {
		var data []byte
		for len(data) < size {
			for range random.IntN(1 << random.IntN(8)) {
				data = append(data, byte(random.Uint32()))
			}
			from := random.IntN(len(data) + 1)
			data = append(data, data[from:min(len(data), from+random.IntN(1<<random.IntN(14)))]...)
		}
		packed := packer.Pack(data[:size])
		if got, err := log.Unpack(*packed); err != nil || !bytes.Equal(got, data[:size]) {
			t.Fatalf("a record of %d bytes came back changed, with %d (%v)", size, len(got), err)
		}
		packer.Release(packed)
	}
}
