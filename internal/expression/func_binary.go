package expression

import (
	"crypto/hmac"
	"crypto/md5"  //nolint:gosec // For matching what devices send.
	"crypto/sha1" //nolint:gosec // The same.
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"math"
	"strconv"
	"strings"

	"sluice/internal/value"
)

func binaryFunctions() []function {
	const text = value.KindString
	return []function{
		{"unpack(frame, offset, type)", value.KindFloat, unpack, "The number at an offset in bytes. The types are `int8` and `uint8`, the same with 16, 24, 32 or 64, `float32` and `float64`: big-endian, or little-endian with `le` after the name.", `unpack(fromHex("ff85"), 0, "int16") → -123`},
		{"fromRegisters(list)", value.KindBytes, fromRegisters, "16-bit registers as bytes for `unpack`, two for each, high byte first. If the low word comes first, `reverse` the list.", `unpack(fromRegisters([16864, 49552]), 0, "float32") → 28.094513`},
		{"hex(x)", text, toHex, "Bytes, text or a whole number in hexadecimal.", `hex("Hi") → "4869"`},
		{"toHex(x)", text, toHex, "The same as `hex`.", `toHex(255) → "ff"`},
		{"fromHex(text)", value.KindBytes, fromHex, "Hexadecimal as bytes. It may start with `0x`, and have spaces, colons or hyphens.", `fromHex("0A:ff")[1] → 255`},
		{"toBase64(data)", text, stock("toBase64"), "In base64.", `toBase64("hi") → "aGk="`},
		{"fromBase64(text)", text, fromBase64, "What base64, or its URL form, stands for: a string that `len` counts in bytes. Padding may be left out.", `fromBase64("aGk") → "hi"`},
		{"md5(data)", text, digest(md5.New), "The MD5 digest in hexadecimal.", `md5("abc")[:8] → "90015098"`},
		{"sha1(data)", text, digest(sha1.New), "The SHA-1 digest in hexadecimal.", `sha1("abc")[:8] → "a9993e36"`},
		{"sha256(data)", text, digest(sha256.New), "The SHA-256 digest in hexadecimal.", `sha256("abc")[:8] → "ba7816bf"`},
		{"sha512(data)", text, digest(sha512.New), "The SHA-512 digest in hexadecimal.", `sha512("abc")[:8] → "ddaf35a1"`},
		{"hmacSha256(data, secret)", text, hmacSHA256, "The HMAC-SHA256 signature in hexadecimal.", `hmacSha256("what do ya want for nothing?", "Jefe")[:8] → "5bdcc146"`},
		{"crc32(data)", value.KindInt, checksum, "The IEEE CRC-32, as a number.", `crc32("123456789") → 3421780262`},
	}
}

// layout is a type for unpack.
type layout struct {
	size                  int
	signed, float, little bool
}

func parseLayout(name string) (layout, error) {
	var l layout
	rest := strings.ToLower(name)
	rest, l.little = strings.CutSuffix(rest, "le")
	if !l.little {
		rest = strings.TrimSuffix(rest, "be")
	}
	family := strings.TrimRight(rest, "0123456789")
	bits, _ := strconv.Atoi(rest[len(family):])
	l.size, l.signed, l.float = bits/8, family == "int", family == "float"
	wide := bits == 32 || bits == 64
	if l.float && wide || (l.signed || family == "uint") && (wide || bits == 8 || bits == 16 || bits == 24) {
		return l, nil
	}
	return l, fmt.Errorf("unpack() has no type %.20q; use one such as uint8, int16, uint32le or float32", name)
}

func unpack(_ *Scope, args []value.Value) (value.Value, error) {
	data, offset := args[0].Bytes(), args[1].Int()
	l, err := parseLayout(args[2].Str())
	switch {
	case err != nil:
		return value.Null(), err
	case offset < 0:
		return value.Null(), errors.New("unpack() takes an offset from 0 up")
	case offset > int64(len(data)-l.size):
		return value.Null(), fmt.Errorf("the %s at offset %d runs past the end of the data, which has %d bytes", args[2].Str(), offset, len(data))
	}
	var bits uint64
	for i, b := range data[offset:][:l.size] {
		if l.little {
			bits |= uint64(b) << (8 * i)
		} else {
			bits = bits<<8 | uint64(b)
		}
	}
	switch spare := 64 - 8*l.size; {
	case l.float && l.size == 4:
		return value.Float32(math.Float32frombits(uint32(bits))), nil
	case l.float:
		return value.Float(math.Float64frombits(bits)), nil
	case l.signed:
		return value.Int(int64(bits<<spare) >> spare), nil
	default:
		return value.Uint(bits), nil
	}
}

func fromRegisters(s *Scope, args []value.Value) (value.Value, error) {
	return packed(s, args[0], 2, "fromRegisters() takes whole numbers from -32768 to 65535, not %s")
}

// packed writes each number of a list, signed or not, in size bytes. A null among them gives null.
func packed(s *Scope, list value.Value, size int, refusal string) (value.Value, error) {
	if !s.spend(list.Len()) {
		return value.Null(), nil
	}
	data, span := make([]byte, 0, size*list.Len()), int64(1)<<(8*size)
	for _, item := range list.Items() {
		switch n := item.Int(); {
		case item.IsNull():
			return item, nil
		case !typeInteger.admits(item) || n < -span/2 || n >= span:
			return value.Null(), fmt.Errorf(refusal, value.Excerpt(string(item.AppendText(nil))))
		case size == 2:
			data = append(data, byte(n>>8), byte(n))
		default:
			data = append(data, byte(n))
		}
	}
	return value.Bytes(data), nil
}

func toHex(s *Scope, args []value.Value) (value.Value, error) {
	switch v := args[0].Whole(); {
	case v.IsNull() || !s.spend(2*len(v.Str())/bytesPerStep):
		return value.Null(), nil
	case v.Kind().IsText():
		return value.String(hex.EncodeToString(v.Bytes())), nil
	case v.Kind() == value.KindInt:
		return value.String(strconv.FormatInt(v.Int(), 16)), nil
	case v.Kind() == value.KindUint:
		return value.String(strconv.FormatUint(v.Uint(), 16)), nil
	default:
		return value.Null(), fmt.Errorf("hex() needs bytes, text or a whole number, not %s", describe(v))
	}
}

func fromHex(_ *Scope, args []value.Value) (value.Value, error) {
	var data []byte
	for part := range strings.FieldsFuncSeq(args[0].Str(), func(r rune) bool { return r <= ' ' || r == ':' || r == '-' }) {
		var err error
		if data, err = hex.AppendDecode(data, []byte(strings.TrimPrefix(strings.ToLower(part), "0x"))); err != nil {
			return value.Null(), fmt.Errorf("fromHex() needs pairs of hexadecimal digits: %w", err)
		}
	}
	return value.Bytes(data), nil
}

func fromBase64(_ *Scope, args []value.Value) (value.Value, error) {
	text, encoding := strings.TrimRight(args[0].Str(), "=\r\n"), base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	data, err := encoding.DecodeString(text)
	if err != nil {
		return value.Null(), fmt.Errorf("fromBase64(): %w", err)
	}
	return value.Octets(value.Bytes(data).Str()), nil
}

func hexSum(h hash.Hash, data value.Value) (value.Value, error) {
	h.Write(data.Bytes())
	return value.String(hex.EncodeToString(h.Sum(nil))), nil
}

// stepsPerDigest is what a hash costs however short its input.
const stepsPerDigest = 32

func digest(start func() hash.Hash) runner {
	return func(s *Scope, args []value.Value) (value.Value, error) {
		s.spend(stepsPerDigest)
		return hexSum(start(), args[0])
	}
}

func hmacSHA256(s *Scope, args []value.Value) (value.Value, error) {
	s.spend(stepsPerDigest)
	return hexSum(hmac.New(sha256.New, args[1].Bytes()), args[0])
}

func checksum(_ *Scope, args []value.Value) (value.Value, error) {
	return value.Int(int64(crc32.ChecksumIEEE(args[0].Bytes()))), nil
}
