package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"sluice/internal/value"
)

// compressionOf names the compression whose header starts the payload, or is empty.
func compressionOf(p []byte) string {
	switch {
	case bytes.HasPrefix(p, []byte("\x1f\x8b\x08")):
		return "gzip"
	case bytes.HasPrefix(p, []byte("\x28\xb5\x2f\xfd")):
		return "zstd"
	case len(p) >= 8 && p[0] == 0x78 && (p[1] == 0x01 || p[1] == 0x9c || p[1] == 0xda):
		return "zlib" // The fourth usual header, "x^", is left out since text may start so.
	}
	return ""
}

// compressed is the error for a compressed payload, or nil for another.
func compressed(payload []byte) error {
	if name := compressionOf(payload); name != "" {
		return fmt.Errorf("the payload is compressed with %s; set compression: %[1]s", name)
	}
	return nil
}

// inflater decompresses payloads of one kind of compression, and reuses its memory.
type inflater struct {
	output bytes.Buffer
	source bytes.Reader
	gzip   gzip.Reader
	zlib   io.ReadCloser
	zstd   *zstd.Decoder
}

// inflate gives at most limit bytes, which hold until it is next called.
func (f *inflater) inflate(name string, payload []byte, limit int) ([]byte, error) {
	f.source.Reset(payload)
	f.output.Reset()
	reader, err := f.open(name, limit)
	if err == nil {
		_, err = f.output.ReadFrom(io.LimitReader(reader, int64(limit)+1))
	}
	out, rest := f.output.Bytes(), f.source.Len()
	f.source.Reset(nil)
	if len(out) > value.LargePayload {
		f.output, f.zstd = bytes.Buffer{}, nil
	}
	switch actual := compressionOf(payload); {
	case len(out) > limit || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded):
		return nil, fmt.Errorf("the payload is larger than limits.message (%d bytes) when decompressed; "+
			"raise the limit, or send less", limit)
	case err == nil && rest > 0:
		return nil, fmt.Errorf("the payload has %d more bytes after its %s data; check the sender and compression", rest, name)
	case err == nil:
		return out, nil
	case actual != "" && actual != name:
		return nil, compressed(payload)
	case actual == "":
		return nil, fmt.Errorf("the payload %s is not compressed with %s; remove compression, or use a narrower topic",
			value.Excerpt(string(payload)), name)
	}
	return nil, fmt.Errorf("the %s data is damaged or cut off (%w); check the sender", name, err)
}

func (f *inflater) open(name string, limit int) (_ io.Reader, err error) {
	switch {
	case name == "gzip":
		return &f.gzip, f.gzip.Reset(&f.source)
	case name == "zlib" && f.zlib == nil:
		f.zlib, err = zlib.NewReader(&f.source)
		return f.zlib, err
	case name == "zlib":
		return f.zlib, f.zlib.(zlib.Resetter).Reset(&f.source, nil)
	case f.zstd == nil:
		// RFC 8878 asks every decoder to take a window of 8 MiB. With a concurrency of 1 no goroutine starts.
		memory := zstd.WithDecoderMaxMemory(uint64(max(limit, 8<<20)))
		f.zstd, err = zstd.NewReader(&f.source, zstd.WithDecoderConcurrency(1), memory)
		return f.zstd, err
	}
	return f.zstd, f.zstd.Reset(&f.source)
}

// deflater compresses one payload after each Reset.
type deflater interface {
	io.WriteCloser
	Reset(w io.Writer)
}

func newDeflater(name string) deflater {
	switch name {
	case "gzip":
		return gzip.NewWriter(nil)
	case "zlib":
		return zlib.NewWriter(nil)
	}
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17)) // The options are valid.
	return w
}
