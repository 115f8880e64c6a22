package mqtt

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	idleBuffer = 512
	busyBuffer = 64 << 10
	// KeptBytes is how much of an oversized payload a Reader keeps.
	KeptBytes = 1024
	// defaultControlLimit is far above any honest packet that has no payload.
	defaultControlLimit = 1 << 20
)

// Frame is one packet, cut from the stream but not yet decoded. It is no larger than
// four words, so that the compiler keeps it in registers.
type Frame struct {
	// Body is what follows the fixed header. It lasts until the next frame.
	Body []byte
	// Size is set only for a PUBLISH whose payload was cut. It is the true size.
	Size  int32
	Type  Type
	Flags byte
}

// Buffers lends read buffers to the Readers that are busy. The zero value works.
type Buffers struct{ pool, idle sync.Pool }

// Reader cuts a stream into frames, many for each read. Set its fields before
// use; any of them may change between frames.
type Reader struct {
	Source io.Reader
	// Version is that of the link, or 0 until CONNECT has told.
	Version Version
	// PayloadLimit is the largest payload of a PUBLISH, or 0 for any.
	PayloadLimit int
	// Cut makes a PUBLISH above the limit a frame with the first KeptBytes of
	// its payload. Without it, that is an Error before the payload is read.
	Cut bool
	// ControlLimit is the largest size of any other packet, and of the
	// properties of a PUBLISH above PayloadLimit. The default is 1 MiB.
	ControlLimit int
	// Buffers, if set, lets the Reader wait with a buffer of 512 bytes. Without it,
	// the buffer stays as large as its reads have needed.
	Buffers *Buffers
	// Large, if set, reads what does not fit into 64 KiB, so that the caller decides
	// where it is kept meanwhile. It gives held, followed by bytes from Source up to size.
	Large func(held []byte, size int) ([]byte, error)

	buf        []byte
	start, end int
	idle       []byte
}

// Drained reports whether Next would have to read from the source, and so might
// wait. That is the moment to hand on a batch.
func (r *Reader) Drained() bool {
	held := r.buf[r.start:r.end]
	if len(held) < 2 {
		return true
	}
	length, size := varint(held[1:])
	return size == 0 || 1+size+length > len(held)
}

// Release gives the small buffer back to Buffers, if it is empty, for a Reader that
// will not be used for a while.
func (r *Reader) Release() {
	if r.Buffers != nil && r.start == r.end && len(r.buf) == idleBuffer {
		r.Buffers.idle.Put((*[idleBuffer]byte)(r.buf))
		r.buf, r.idle, r.start, r.end = nil, nil, 0, 0
	}
}

// Next gives the next frame. The error is io.EOF if the stream ended between
// frames, an *Error if the peer broke the protocol, and else the source's.
func (r *Reader) Next() (Frame, error) {
	var length, size int
	for want := 2; size == 0; want++ {
		if r.end-r.start < want {
			if err := r.need(want); err != nil {
				return Frame{}, err
			}
		}
		length, size = varint(r.buf[r.start+1 : r.end])
	}
	f := Frame{Type: Type(r.buf[r.start] >> 4), Flags: r.buf[r.start] & 15}
	head := 1 + size
	switch {
	case size < 0 || size > 1 && r.Version == V5 && size != varintSize(length): // MQTT-1.5.5-1
		return Frame{}, malformed("its length is not a valid number")
	case f.Type != PUBLISH:
		if err := r.checkControl(f, length); err != nil {
			return Frame{}, err
		}
	case r.PayloadLimit > 0 && length > r.PayloadLimit:
		return r.large(f, head, length)
	}
	if r.end-r.start < head+length {
		if err := r.need(head + length); err != nil {
			return Frame{}, err
		}
	}
	f.Body = r.take(head, length)
	return f, nil
}

func (r *Reader) take(head, length int) []byte {
	from := r.start + head
	r.start = from + length
	return r.buf[from:r.start:r.start]
}

func (r *Reader) controlLimit() int {
	if r.ControlLimit > 0 {
		return r.ControlLimit
	}
	return defaultControlLimit
}

func (r *Reader) checkControl(f Frame, length int) error {
	flags := f.Flags
	if r.Version == V31 && f.Type.flags() != 0 {
		flags &^= dupFlag // 3.1 marks any packet that it sends again.
	}
	switch {
	case f.Type == 0 || f.Type == AUTH && r.Version != V5:
		return malformed("there is no packet type %d", f.Type)
	case flags != f.Type.flags(): // MQTT-2.1.3-1
		return malformed("%v with flags %#x", f.Type, f.Flags)
	case length > 0 && (f.Type == PINGREQ || f.Type == PINGRESP):
		return malformed("%v with a body", f.Type)
	case length > r.controlLimit():
		return tooLarge("a "+f.Type.String(), length, r.controlLimit())
	}
	return nil
}

func tooLarge(what string, size, limit int) error {
	return &Error{Reason: PacketTooLarge, Text: fmt.Sprintf("%s of %d bytes is above the limit of %d", what, size, limit)}
}

// large reads a PUBLISH that is longer than the limit, though its payload may
// not be.
func (r *Reader) large(f Frame, head, length int) (Frame, error) {
	names, props, err := r.measure(f, head, length)
	if err != nil {
		return Frame{}, err
	}
	payload := length - names - props
	fits := props <= r.controlLimit()
	if fits && payload <= r.PayloadLimit {
		if err := r.need(head + length); err != nil {
			return Frame{}, err
		}
		f.Body = r.take(head, length)
		return f, nil
	}
	size := payload
	if !fits {
		size += props
	}
	if !r.Cut {
		return Frame{}, tooLarge("a message", size, r.PayloadLimit)
	}
	f.Size = int32(size) // A packet's length has 28 bits.
	r.start += head
	if fits {
		f.Body, err = r.keep(nil, names+props, 0)
	} else {
		f.Body, err = r.keep(nil, names, props)
		f.Body = append(f.Body, 0)
	}
	if err == nil {
		kept := min(payload, KeptBytes, r.PayloadLimit)
		f.Body, err = r.keep(f.Body, kept, payload-kept)
	}
	return f, err
}

// measure finds the size of a PUBLISH's topic and id, and of its properties.
func (r *Reader) measure(f Frame, head, length int) (names, props int, err error) {
	if err := r.need(head + min(2, length)); err != nil {
		return 0, 0, err
	}
	names = 2
	if length >= 2 {
		names += int(binary.BigEndian.Uint16(r.buf[r.start+head:]))
	}
	if f.Flags&qosFlags != 0 {
		names += 2
	}
	if r.Version == V5 && names < length {
		upTo := head + min(names+4, length)
		if err := r.need(upTo); err != nil {
			return 0, 0, err
		}
		n, size := varint(r.buf[r.start+head+names : r.start+upTo])
		if size <= 0 {
			return 0, 0, malformed("a bad variable-length number")
		}
		props = size + n
	}
	if names+props > length {
		return 0, 0, malformed(cutShort)
	}
	return names, props, nil
}

// keep adds the next n bytes to dst, and passes over the skip that follow.
func (r *Reader) keep(dst []byte, n, skip int) ([]byte, error) {
	for left := n + skip; left > 0; {
		if err := r.need(min(left, busyBuffer)); err != nil {
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			return nil, err
		}
		part := r.take(0, min(left, busyBuffer))
		dst = append(dst, part[:max(0, min(len(part), left-skip))]...)
		left -= len(part)
	}
	return dst, nil
}

// need reads until n bytes are held.
func (r *Reader) need(n int) error {
	if n > busyBuffer && r.Large != nil && r.end-r.start < n {
		whole, err := r.Large(r.buf[r.start:r.end], n)
		r.buf, r.start, r.end = whole, 0, len(whole)
		return err
	}
	for r.end-r.start < n {
		r.makeRoom(n)
		got, err := r.Source.Read(r.buf[r.end:])
		r.end += got
		if err != nil && r.end-r.start < n {
			if r.end > r.start && errors.Is(err, io.EOF) {
				return io.ErrUnexpectedEOF
			}
			return err
		}
	}
	return nil
}

// makeRoom moves what is held to the front of a buffer with space behind it. A
// buffer grows with the bytes that arrive, not with the length that is claimed.
func (r *Reader) makeRoom(n int) {
	held := r.buf[r.start:r.end]
	size := len(r.buf)
	switch {
	case size == 0, r.Buffers != nil && len(held) == 0 && n <= idleBuffer:
		size = idleBuffer
	case len(held) >= busyBuffer && len(held) == size:
		size = min(2*size, n)
	case size < busyBuffer && r.end == size && r.Buffers == nil:
		size *= 2
	case size < busyBuffer && r.end == size, size > busyBuffer && n <= busyBuffer:
		size = busyBuffer
	}
	if size == len(r.buf) && r.start == 0 {
		return
	}
	old := r.buf
	if size != len(old) {
		r.buf = r.buffer(size)
	}
	r.start, r.end = 0, copy(r.buf, held)
	if r.Buffers != nil && len(old) == busyBuffer && size != busyBuffer {
		r.Buffers.pool.Put((*[busyBuffer]byte)(old))
	}
}

func (r *Reader) buffer(size int) []byte {
	if size == idleBuffer {
		if r.idle == nil && r.Buffers != nil {
			if b, ok := r.Buffers.idle.Get().(*[idleBuffer]byte); ok {
				r.idle = b[:]
			}
		}
		if r.idle == nil {
			r.idle = make([]byte, idleBuffer)
		}
		return r.idle
	}
	if size == busyBuffer && r.Buffers != nil {
		if b, ok := r.Buffers.pool.Get().(*[busyBuffer]byte); ok {
			return b[:]
		}
	}
	return make([]byte, size)
}
