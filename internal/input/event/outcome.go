package event

import (
	"unicode/utf8"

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
}

// AppendFields implements Body. A response that is not JSON is text, or else bytes.
func (r *Reply) AppendFields(dst []byte) []byte {
	call, _ := value.FromDatum(r.Call.Value) // null, for a payload that was passed on undecoded
	reply, err := value.ParseJSON(r.Response)
	switch {
	case err == nil:
	case utf8.Valid(r.Response):
		reply = Optional(string(r.Response))
	default:
		reply = value.Bytes(r.Response)
	}
	return AppendField(AppendField(dst, "call", call), "reply", reply)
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
