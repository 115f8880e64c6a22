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
		mark, state := outbox.Mark{Journal: rapid.Uint64().Draw(t, "journal"), Skip: 2, Taken: 3, Base: 4, Filtered: 5, Discarded: 6, Forgotten: 7, Buffered: 8}, rapid.SliceOf(rapid.Byte()).Draw(t, "state")
		calls := rapid.SliceOfN(rapid.Make[message.Call](), 0, 5).Draw(t, "calls")
		var b outbox.Builder
		addressed := map[string][]message.Call{"": calls, "erp": nil, "archive": nil}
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
			c.Message.Queued, c.Age, c.Inherited = 0, max(c.Age, 0), false
			to := rapid.SampledFrom([][]string{{"erp"}, {"archive"}, {"erp", "archive"}}).Draw(t, "to")
			b.Add(c, outbox.Address{Services: to}, again)
			for _, service := range to {
				addressed[service] = append(addressed[service], *c)
			}

			var alone message.Call
			if err := alone.Unmarshal(c.Marshal()); err != nil || !cmp.Equal(*c, alone, cmpopts.EquateEmpty()) {
				t.Fatalf("%v: %s", err, cmp.Diff(*c, alone, cmpopts.EquateEmpty()))
			}
		}
		record, err := outbox.Open(b.Seal(&mark, nil, func(dst []byte) []byte { return append(dst, state...) }))
		if err != nil {
			t.Fatal(err)
		}
		empty := cmpopts.EquateEmpty()
		if diff := cmp.Diff(mark, record.Mark, empty, cmp.AllowUnexported(outbox.Account{})) + cmp.Diff(state, record.State, empty); diff != "" {
			t.Fatal(diff)
		}
		for service, want := range addressed {
			got, err := record.AppendCalls(nil, "hot", service)
			if diff := cmp.Diff(want, got, empty); err != nil || diff != "" {
				t.Fatalf("the calls for %q: %v: %s", service, err, diff)
			}
			if queued := record.Mark.Account(service).Queued; service != "" && queued != uint64(len(want)) {
				t.Fatalf("%s has %d calls, and is counted for %d", service, len(want), queued)
			}
		}
	})
}

func FuzzOpen(f *testing.F) {
	var b outbox.Builder
	b.Add(&message.Call{Key: "k", Placeholders: []message.Placeholder{{Source: "topic"}}, Message: message.Message{Topic: "a", Payload: []byte("1")}}, outbox.Address{Services: []string{"erp"}}, false)
	f.Add(b.Seal(&outbox.Mark{Services: []outbox.Account{{Service: "erp"}}}, nil, func(dst []byte) []byte { return dst }))
	f.Fuzz(func(t *testing.T, data []byte) {
		if record, err := outbox.Open(data); err == nil {
			if calls, _ := record.AppendCalls(nil, "hot", "erp"); len(calls) > len(data) {
				t.Fatalf("%d calls from %d bytes", len(calls), len(data))
			}
		}
	})
}
