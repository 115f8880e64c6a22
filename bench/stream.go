package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
)

// Marks in a payload that stamp overwrites with each message's own values.
const (
	seqMark  = "SSSSSSSS"
	tempMark = "TT.TT"
	firstSeq = 10_000_000 // every seq has eight digits, so packets keep their length
)

// A shape describes the messages of a stream.
type shape struct {
	devices int
	qos     byte
	payload func(device int) string
	binary  bool // the marks stand for a uint64 and a float64, not for digits
	// compose, if set, appends the payload of message n, for streams that marks cannot express.
	compose func(dst []byte, s stream, n int) []byte
	// topic, if set, appends the topic of a composed message.
	topic func(dst []byte, s stream, n int) []byte
}

// telemetry is the usual payload, with extra fields before the last one.
func telemetry(extra string) func(int) string {
	return func(device int) string {
		return fmt.Sprintf(`{"device":"d%d","seq":%s,"ts":%d,"temp":%s,"hum":45.1,"status":"ok","site":"north",%s"rssi":-60}`,
			device, seqMark, 1_700_000_000_000+int64(device), tempMark, extra)
	}
}

// binaryTempMark stands for the eight bytes of a float64.
const binaryTempMark = "TTTTTTTT"

// A stream is an endless series of messages. Message n belongs to device
// n % devices, and its content follows from n and the seed alone.
type stream struct {
	shape
	seed uint64
}

// hundredths is the temperature of message n, from 10.01 to 30.00, so that
// half of all messages are above 20. The mixing is that of SplitMix64.
func (s stream) hundredths(n int) int {
	x := s.seed + uint64(n)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return 1001 + int((x^x>>31)%2000)
}

func (s stream) reading(n int) row {
	return row{device: n % s.devices, seq: firstSeq + n, temp: float64(s.hundredths(n)) / 100}
}

// A frame is one device's PUBLISH packet, and the places in it that differ
// from message to message; -1 where there is none.
type frame struct {
	packet        []byte
	id, seq, temp int
}

func (s stream) frame(device int, v5 bool) frame {
	body := appendString(nil, fmt.Sprintf("plant/d%d/telemetry", device))
	topicEnd := len(body)
	if s.qos > 0 {
		body = append(body, 0, 0)
	}
	if v5 {
		body = append(body, 0) // no properties
	}
	body = append(body, s.payload(device)...)
	f := frame{packet: appendPacket(nil, publish|s.qos<<1, body), id: -1}
	if s.qos > 0 {
		f.id = len(f.packet) - len(body) + topicEnd
	}
	f.seq = bytes.Index(f.packet, []byte(seqMark))
	f.temp = bytes.Index(f.packet, []byte(tempMark))
	if s.binary {
		f.temp = bytes.Index(f.packet, []byte(binaryTempMark))
	}
	return f
}

// stamp appends message n, made from its device's frame.
func (s stream) stamp(dst []byte, f *frame, n int, id uint16) []byte {
	dst = append(dst, f.packet...)
	p := dst[len(dst)-len(f.packet):]
	if f.id >= 0 {
		binary.BigEndian.PutUint16(p[f.id:], id)
	}
	temp := s.hundredths(n)
	if s.binary {
		binary.BigEndian.PutUint64(p[f.seq:], uint64(firstSeq+n))
		binary.BigEndian.PutUint64(p[f.temp:], math.Float64bits(float64(temp)/100))
		return dst
	}
	if f.seq >= 0 {
		putDigits(p[f.seq:f.seq+len(seqMark)], uint32(firstSeq+n))
	}
	if f.temp >= 0 {
		putDigits(p[f.temp:f.temp+2], uint32(temp/100))
		putDigits(p[f.temp+3:f.temp+5], uint32(temp%100))
	}
	return dst
}

// A composer builds the PUBLISH packets of a stream that has compose.
type composer struct {
	stream
	v5   bool
	body []byte // a scratch buffer
}

func (c *composer) append(dst []byte, n int, id uint16) []byte {
	body := append(c.body[:0], 0, 0)
	if c.topic != nil {
		body = c.topic(body, c.stream, n)
	} else {
		body = append(appendInt(body, "plant/d", n%c.devices), "/telemetry"...)
	}
	binary.BigEndian.PutUint16(body, uint16(len(body)-2))
	body = binary.BigEndian.AppendUint16(body, id)
	if c.v5 {
		body = append(body, 0) // no properties
	}
	c.body = c.compose(body, c.stream, n)
	return appendPacket(dst, publish|c.qos<<1, c.body)
}

// appendInt appends a text and a number, at a fraction of the cost of fmt.
func appendInt(dst []byte, before string, n int) []byte {
	return strconv.AppendInt(append(dst, before...), int64(n), 10)
}

// appendTemp appends a text and the temperature of message n.
func (s stream) appendTemp(dst []byte, before string, n int) []byte {
	t := s.hundredths(n)
	return append(appendInt(dst, before, t/100), '.', '0'+byte(t/10%10), '0'+byte(t%10))
}

func putDigits(dst []byte, n uint32) {
	for i := len(dst) - 1; i >= 0; i-- {
		dst[i] = '0' + byte(n%10)
		n /= 10
	}
}

// padded is the usual payload, grown to about size bytes by one string of random
// letters, which a store cannot compress to nothing.
func padded(size int) func(int) string {
	return func(device int) string {
		random := rand.NewPCG(uint64(device), 0)
		note := make([]byte, size-len(telemetry("")(device)))
		for i := range note {
			note[i] = 'a' + byte(random.Uint64()%26)
		}
		return telemetry(`"note":"` + string(note) + `",`)(device)
	}
}
