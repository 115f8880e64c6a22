package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/minio/minlz"
)

// pooledSize is the largest buffer that is worth keeping for the next record.
const pooledSize = 2 << 20

// Packer makes the stored blob of a record: its data compressed, and a checksum.
// Telemetry shrinks to about a quarter, which saves more time in storage than it
// takes, and spares flash. SQLite itself has no checksum on its pages.
type Packer struct{ buffers sync.Pool }

// Pack gives the blob of data. Release it once it is stored.
func (p *Packer) Pack(data []byte) *[]byte {
	blob, _ := p.buffers.Get().(*[]byte)
	if blob == nil {
		blob = new([]byte)
	}
	buffer := slices.Grow((*blob)[:0], s2.MaxEncodedLen(len(data))+crc32.Size)
	block, err := minlz.Encode(buffer, data, minlz.LevelSuperFast)
	if err != nil { // MinLZ takes up to 8 MiB, and its decoder reads Snappy too.
		block = s2.EncodeSnappy(buffer, data)
	}
	*blob = binary.BigEndian.AppendUint32(block, crc32.ChecksumIEEE(block))
	return blob
}

// Release keeps a blob's buffer for reuse.
func (p *Packer) Release(blob *[]byte) {
	if cap(*blob) <= pooledSize {
		p.buffers.Put(blob)
	}
}

// Unpack gives the data of a blob, in new memory.
func Unpack(blob []byte) ([]byte, error) {
	end := len(blob) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(blob[:end]) != binary.BigEndian.Uint32(blob[end:]) {
		return nil, errors.New("its checksum is wrong")
	}
	data, err := minlz.Decode([]byte{}, blob[:end])
	if err != nil {
		return nil, err
	}
	return data, nil
}
