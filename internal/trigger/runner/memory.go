package runner

import (
	"context"
	"math"

	"sluice/internal/memory"
)

const (
	// decodedFactor is about the most memory that evaluation takes for a byte of payload.
	decodedFactor = 24
	// compressedFactor is what a compressed payload is taken to expand by.
	compressedFactor = 32
)

// memoryFor gives the bytes to reserve for a payload of this size. That is none for
// an ordinary message, which therefore never waits behind a large one.
func (e *evaluation) memoryFor(size int) int64 {
	if e.plan.Config.Compression != "" {
		size *= compressedFactor
	}
	if size <= memory.Small {
		return 0
	}
	return int64(size) * decodedFactor
}

// reserve takes the memory for the present message, and reports whether it has that.
// If not, the caller must let go of the journal's records, and wait for e.wanted.
// A message that has been through a crash takes the whole pool, so that no other large
// message is evaluated beside it and is blamed with it.
func (e *evaluation) reserve(crashed bool) bool {
	bytes := e.memoryFor(len(e.message.Payload))
	if crashed {
		bytes = math.MaxInt64
	}
	if bytes <= e.reservedBytes {
		return true
	}
	e.releaseMemory()
	reserved, ok := e.Memory.TryReserve(bytes)
	if ok {
		e.reserved, e.reservedBytes = reserved, bytes
	} else {
		e.wanted = bytes
	}
	return ok
}

// awaitMemory waits for the memory that the next message wants, or until ctx ends.
func (e *evaluation) awaitMemory(ctx context.Context) {
	reserved, err := e.Memory.Reserve(ctx, e.wanted)
	if err == nil {
		e.reserved, e.reservedBytes = reserved, e.wanted
	}
	e.wanted = 0
}

func (e *evaluation) releaseMemory() {
	e.reserved.Release()
	e.reservedBytes = 0
}
