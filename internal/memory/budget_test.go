package memory_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"sluice/internal/memory"
)

func TestLargeWorkWaitsAndSmallWorkDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b memory.Budget
		b.SetLimit(64<<20, false)
		oversized, err := b.Evaluation.Reserve(t.Context(), 1<<30)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := b.Evaluation.Reserve(ctx, memory.Small+1); err == nil {
			t.Error("a full pool granted a reservation")
		}
		if _, ok := b.Evaluation.TryReserve(memory.Small); !ok {
			t.Error("small work has to wait")
		}
		if _, ok := b.Network.TryReserve(1 << 20); !ok {
			t.Error("evaluation holds up the network")
		}
		b.SetLimit(64<<20, false)
		if _, ok := b.Evaluation.TryReserve(1 << 20); ok {
			t.Error("setting the same limit again forgot the reservation")
		}
		oversized.Release()
		oversized.Release()
		if _, ok := b.Evaluation.TryReserve(16 << 20); !ok {
			t.Error("released memory is not free")
		}
	})
}

func TestTheDefaultLimitIsPlausible(t *testing.T) {
	if limit := memory.DefaultLimit(); limit < 16<<20 || limit > 1<<46 {
		t.Errorf("the default is %d bytes", limit)
	}
}
