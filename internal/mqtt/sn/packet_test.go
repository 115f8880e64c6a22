package sn

import (
	"reflect"
	"strings"
	"testing"
)

func examples() map[string]packet {
	return map[string]packet{
		"\x08\x04\x04\x01\x00\x3cid":          {kind: connect, flags: cleanFlag, code: 1, seconds: 60, data: []byte("id")},
		"\x02\x07":                            {kind: willTopic},
		"\x07\x0a\x00\x00\x00\x05a":           {kind: register, id: 5, data: []byte("a")},
		"\x08\x0c\x30\x01\x02\x00\x03x":       {kind: publish, flags: qosFlags(1) | retainFlag, topic: 258, id: 3, data: []byte("x")},
		"\x08\x13\x40\x00\x01\x00\x02\x03":    {kind: suback, flags: qosFlags(2), topic: 1, id: 2, code: notSupported},
		"\x02\x18":                            {kind: disconnect},
		"\x04\x18\x01\x00":                    {kind: disconnect, seconds: 256},
		"\xff\x09" + strings.Repeat("x", 253): {kind: willMsg, data: []byte(strings.Repeat("x", 253))},

		"\x01\x01\x02\x09" + strings.Repeat("x", 254): {kind: willMsg, data: []byte(strings.Repeat("x", 254))},
	}
}

func TestPacketsHaveTheSpecifiedBytes(t *testing.T) {
	for datagram, want := range examples() {
		if got, err := decode([]byte(datagram)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q decodes as %+v, %v; want %+v", datagram, got, err, want)
		}
		if got := string(want.encode()); got != datagram {
			t.Errorf("%+v encodes as %q; want %q", want, got, datagram)
		}
	}
}

func TestMalformedDatagramsAreRefused(t *testing.T) {
	for _, datagram := range []string{"", "\x02", "\x01\x00\x03", "\x03\x16", "\x02\x16x", "\x03\x18\x01", "\x05\x10\x00\x01\x00", "\x04\x0c\x00\x00", "\x02\xfe"} {
		if p, err := decode([]byte(datagram)); err == nil {
			t.Errorf("%q decodes as %+v", datagram, p)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for datagram := range examples() {
		f.Add([]byte(datagram))
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		p, err := decode(datagram)
		if err != nil {
			return
		}
		encoded := p.encode()
		again, err := decode(encoded)
		if len(p.data) == 0 && len(again.data) == 0 {
			again.data = p.data
		}
		if err != nil || !reflect.DeepEqual(again, p) || len(encoded) > len(datagram) {
			t.Fatalf("%q is %+v, which encodes as %q, which is %+v, %v", datagram, p, encoded, again, err)
		}
	})
}
