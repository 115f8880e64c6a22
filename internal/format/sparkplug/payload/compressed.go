package payload

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

// compressedUUID marks a payload whose body is another payload, compressed. The
// specification does not have this, but Eclipse's libraries and Ignition send it.
const compressedUUID = "SPBV1.0_COMPRESSED"

// ParseCompressed is Parse for a payload that may be compressed, to at most limit bytes.
func ParseCompressed(data []byte, limit int) (Payload, error) {
	p, err := Parse(data)
	if err != nil || p.UUID != compressedUUID {
		return p, err
	}
	var inflated io.Reader
	if algorithm, _ := p.Find("algorithm"); strings.EqualFold(string(algorithm.Data), "gzip") {
		inflated, err = gzip.NewReader(bytes.NewReader(p.Body))
	} else {
		inflated, err = zlib.NewReader(bytes.NewReader(p.Body))
	}
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(inflated, int64(limit)+1))
	}
	switch {
	case err != nil:
		return Payload{}, fmt.Errorf("the compressed payload is damaged (%w); check the sender", err)
	case len(data) > limit:
		return Payload{}, fmt.Errorf("the payload is larger than limits.message (%d bytes) when decompressed; "+
			"raise the limit, or send less", limit)
	}
	return Parse(data)
}
