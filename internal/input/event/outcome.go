package event

import (
	"bytes"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/internal/format/codec"
	"sluice/internal/message"
	"sluice/internal/value"
)

// OfCall reports whether the event tells what became of a call. Such an event is
// journaled in the same commit as its cause, and only triggers can listen to it.
func (n Name) OfCall() bool { return n.What == Replied || n.What == Dead }

// Reply is the body of services.NAME.replied.
type Reply struct {
	Call     *message.Call
	Response []byte
	// ContentType is that of an HTTP response, or empty.
	ContentType string
}

// AppendFields implements Body.
func (r *Reply) AppendFields(dst []byte) []byte {
	call, _ := value.FromDatum(r.Call.Value) // null, for a payload that was passed on undecoded
	return AppendField(AppendField(dst, "call", call), "reply", r.value())
}

// value reads the response as JSON, or else as text, or else as bytes.
func (r *Reply) value() value.Value {
	mediaType, parameters, _ := mime.ParseMediaType(r.ContentType)
	charset := codec.Charset(parameters["charset"])
	if charset == nil || charset == unicode.UTF8 {
		charset = encoding.Nop // The decoder of UTF-8 would replace the bytes of what is not text.
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(charset.NewDecoder()), r.Response)
	if err != nil || !utf8.Valid(text) {
		return value.Bytes(r.Response)
	}
	v, err := value.ParseJSON(text)
	// Text that only looks like a number, such as 12E3 or nan, would lose its spelling.
	respelt := (v.IsNumber() || v.IsNull()) && !bytes.Equal(v.AppendJSON(nil), bytes.TrimSpace(text))
	if err != nil || respelt && !strings.HasSuffix(mediaType, "json") {
		return Optional(string(text))
	}
	return v
}

// DeadLetter is the body of triggers.NAME.dead.
type DeadLetter struct {
	// ID is that of the dead letter, and Service is empty if the trigger itself failed.
	ID             uint64
	Service, Error string
}

// AppendFields implements Body.
func (d *DeadLetter) AppendFields(dst []byte) []byte {
	dst = AppendField(dst, "id", value.Int(int64(d.ID)))
	return AppendField(AppendField(dst, "service", Optional(d.Service)), "error", value.String(d.Error))
}

// AnnouncesDeadLetter reports whether the dead letter of a message on topic fires an event.
// That of a `dead` event does not, or a broken pager would be paged about without end.
func AnnouncesDeadLetter(topic string) bool {
	name, err := Parse(topic)
	return err != nil || name.What != Dead
}
