package event

import (
	"testing"

	"sluice/internal/message"
)

func TestReplyKeepsWhatTheResponseSays(t *testing.T) {
	t.Parallel()
	call := &message.Call{Value: message.Datum{Form: message.Bytes, Data: []byte{0xfa}}}
	for _, c := range []struct{ contentType, response, want string }{
		{"application/json", "\xef\xbb\xbf" + `{"a":1}`, `{"a":1}`},
		{"", "\xef\xbb\xbfok", `"ok"`},
		{"application/json; charset=ISO-8859-1", "[\"M\xfcller\"]", `["Müller"]`},
		{`text/xml; charset="iso-8859-1"`, "<a>\xfc</a>", `"<a>ü</a>"`},
		{"text/xml; charset=utf-16", "\xfe\xff\x00<\x00\xfc", `"<ü"`},
		{"application/json; charset=utf-16le", "[\x001\x00]\x00", `[1]`},
		{"text/plain; charset=unheard-of", "ü", `"ü"`},
		{"application/pdf; charset=utf-8", "\xfa\xfb", `"+vs="`},
		{"application/octet-stream", "\xfa\xfb", `"+vs="`},
		{"text/plain", "3404341610940425571234", `"3404341610940425571234"`},
		{"text/plain", "12E3", `"12E3"`},
		{"text/plain", "nan", `"nan"`},
		{"text/plain", "null", `null`},
		{"", "1.10", `"1.10"`},
		{"", "21.5\n", `21.5`},
		{"text/plain", `{"a":1.10}`, `{"a":1.1}`},
		{"application/ld+json", "12E3", `12000`},
		{"text/plain", "", `null`},
	} {
		reply := Reply{Call: call, Response: []byte(c.response), ContentType: c.contentType}
		if got, want := string(reply.AppendFields(nil)), `,"call":"+g==","reply":`+c.want; got != want {
			t.Errorf("%q as %s: got %s, want %s", c.response, c.contentType, got, want)
		}
	}
}
