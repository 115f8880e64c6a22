package wire_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"sluice/internal/wire"
)

// A record gives back its fields, and one that is cut anywhere is reported as damaged.
func TestFieldsComeBackOrTheRecordIsDamaged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		flag, unsigned, signed := byte(random.Uint32()), random.Uint64()>>random.IntN(64), int64(random.Uint64())>>random.IntN(64)
		payload := bytes.Repeat([]byte{flag}, random.IntN(300))
		record := wire.AppendInt(wire.AppendUint([]byte{flag}, unsigned), signed)
		record = wire.AppendBytes(wire.AppendString(record, "plant/a"), payload)
		same := func(r *wire.Reader) bool {
			gotFlag, gotUnsigned, gotSigned, topic, gotPayload := r.Byte(), r.Uint(), r.Int(), r.String(), r.Bytes()
			return gotFlag == flag && gotUnsigned == unsigned && gotSigned == signed && topic == "plant/a" && bytes.Equal(gotPayload, payload)
		}

		r := wire.NewReader(append(record, "rest"...))
		if !same(&r) || string(r.Rest()) != "rest" || r.Len() != 0 || r.Err() != nil {
			t.Fatalf("%x did not give back its fields: %v", record, r.Err())
		}
		for end := range record {
			r := wire.NewReader(record[:end])
			same(&r)
			if !errors.Is(r.Err(), wire.ErrDamaged) || r.Len() != 0 {
				t.Fatalf("%x cut at %d: error %v with %d bytes left", record, end, r.Err(), r.Len())
			}
		}
	}
}

func TestAppendingToAFieldLeavesTheRecordAlone(t *testing.T) {
	r := wire.NewReader(wire.AppendString(wire.AppendString(nil, "a"), "b"))
	first := append(r.Bytes(), "xy"...)
	if second := r.String(); string(first) != "axy" || second != "b" {
		t.Fatalf("got %q and %q", first, second)
	}
}
