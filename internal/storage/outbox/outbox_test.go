package outbox_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"sluice/internal/message"
	"sluice/internal/storage/outbox"
)

func TestARecordReadsBackAsItWasWritten(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		mark, state := rapid.Make[outbox.Mark]().Draw(t, "mark"), rapid.SliceOf(rapid.Byte()).Draw(t, "state")
		calls := rapid.SliceOfN(rapid.Make[message.Call](), 0, 5).Draw(t, "calls")
		var b outbox.Builder
		for i := range calls {
			c, again := &calls[i], i > 0 && rapid.Bool().Draw(t, "again")
			if again {
				c.Message = calls[i-1].Message
			}
			if rapid.Bool().Draw(t, "plain") {
				c.Key, c.Value.Data = c.Message.Topic, c.Message.Payload
			}
			c.ID = message.CallID{Stream: "hot", Run: 7, N: uint64(40 + i)}
			c.Message.QoS, c.Message.Size, c.Value.Form = c.Message.QoS%3, max(c.Message.Size, 0), c.Value.Form%4
			b.Add(c, again)

			var alone message.Call
			if err := alone.Unmarshal(c.Marshal()); err != nil || !cmp.Equal(*c, alone, cmpopts.EquateEmpty()) {
				t.Fatalf("%v: %s", err, cmp.Diff(*c, alone, cmpopts.EquateEmpty()))
			}
		}
		record, err := outbox.Open(b.Seal(&mark, func(dst []byte) []byte { return append(dst, state...) }))
		if err != nil {
			t.Fatal(err)
		}
		got, err := record.AppendCalls(nil, "hot")
		empty := cmpopts.EquateEmpty()
		if diff := cmp.Diff(calls, got, empty) + cmp.Diff(mark, record.Mark, empty) + cmp.Diff(state, record.State, empty); err != nil || diff != "" {
			t.Fatalf("%v: %s", err, diff)
		}
	})
}

func FuzzOpen(f *testing.F) {
	var b outbox.Builder
	b.Add(&message.Call{Key: "k", Placeholders: []message.Placeholder{{Source: "topic"}}, Message: message.Message{Topic: "a", Payload: []byte("1")}}, false)
	f.Add(b.Seal(&outbox.Mark{Services: []outbox.Account{{Service: "erp"}}}, func(dst []byte) []byte { return dst }))
	f.Fuzz(func(t *testing.T, data []byte) {
		if record, err := outbox.Open(data); err == nil {
			if calls, _ := record.AppendCalls(nil, "hot"); len(calls) > len(data) {
				t.Fatalf("%d calls from %d bytes", len(calls), len(data))
			}
		}
	})
}
