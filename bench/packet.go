package main

import (
	"bufio"
	"encoding/binary"
	"io"
)

// First bytes of the MQTT packets. The benchmark frames packets itself, so
// that a fault in Sluice's codec cannot cancel out against the same fault here.
const (
	connect    = 0x10
	connack    = 0x20
	publish    = 0x30
	puback     = 0x40
	pubrec     = 0x50
	pubrel     = 0x62
	pubcomp    = 0x70
	subscribe  = 0x82
	suback     = 0x90
	pingreq    = 0xc0
	pingresp   = 0xd0
	disconnect = 0xe0
)

func appendPacket(dst []byte, first byte, body []byte) []byte {
	return append(binary.AppendUvarint(append(dst, first), uint64(len(body))), body...)
}

func appendString(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

// cutString splits a length-prefixed string from what follows it.
func cutString(b []byte) (s, rest []byte) {
	end := 2 + int(binary.BigEndian.Uint16(b))
	return b[2:end], b[end:]
}

// skipProperties returns what follows an MQTT 5 property list.
func skipProperties(b []byte) []byte {
	size, n := binary.Uvarint(b)
	return b[n+int(size):]
}

// readPackets waits for at least one packet, then calls handle for every whole
// packet that has arrived. A packet must fit into r's buffer.
func readPackets(r *bufio.Reader, handle func(first byte, body []byte) error) error {
	for need := 2; ; {
		if _, err := r.Peek(need); err != nil {
			return err
		}
		buffered, _ := r.Peek(r.Buffered())
		rest := buffered
		for len(rest) >= 2 {
			size, n := binary.Uvarint(rest[1:])
			if n < 0 {
				return io.ErrUnexpectedEOF
			}
			need = 1 + n + int(size)
			if n == 0 {
				need = len(rest) + 1
			}
			if len(rest) < need {
				break
			}
			if err := handle(rest[0], rest[1+n:need]); err != nil {
				return err
			}
			rest = rest[need:]
		}
		if len(rest) < len(buffered) {
			_, err := r.Discard(len(buffered) - len(rest))
			return err
		}
	}
}
