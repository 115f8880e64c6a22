package broker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"sluice/internal/memory"
	"sluice/internal/mqtt"
)

// A packet above 64 KiB reserves its memory from limits.memory. Packets that are
// still arriving may hold only a quarter of that pool. Any other arrives into a
// temporary file, so a sender that stalls never keeps memory from one that does not.

const (
	// copies is how often a message is in memory on its way into the store.
	copies = 4
	// maxSpooled is the size of all temporary files together.
	maxSpooled = 4 << 30
	// spoolStep is how much is written between two checks of the disk.
	spoolStep = 1 << 20
)

// largePackets keeps count of those that are arriving.
type largePackets struct {
	pool *memory.Pool
	// arriving is the memory reserved for packets that are not yet whole, and
	// spooled the size of those in temporary files.
	arriving atomic.Int64
	spooled  *semaphore.Weighted
}

// readLarge implements mqtt.Reader.Large. The caller releases c.packetMemory.
func (c *client) readLarge(held []byte, size int) ([]byte, error) {
	b, cost := c.broker, copies*int64(size)
	c.packetMemory.Release()
	c.midPacket = true
	defer func() { c.midPacket = false }()
	source := io.MultiReader(bytes.NewReader(held), c)

	ok := b.large.arriving.Add(cost) <= b.large.pool.Size()/4
	if ok {
		c.packetMemory, ok = b.large.pool.TryReserve(cost)
	}
	if !ok {
		b.large.arriving.Add(-cost)
		return c.spool(source, size)
	}
	defer b.large.arriving.Add(-cost)
	return readAll(source, size)
}

func readAll(source io.Reader, size int) ([]byte, error) {
	packet := make([]byte, size)
	if _, err := io.ReadFull(source, packet); err != nil {
		return nil, err
	}
	return packet, nil
}

// spool reads a packet into a temporary file, and from there once memory is free.
func (c *client) spool(source io.Reader, size int) ([]byte, error) {
	b := c.broker
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b.tasks.Go(func() {
		select {
		case <-c.left:
			cancel()
		case <-ctx.Done():
		}
	})
	if err := b.large.spooled.Acquire(ctx, int64(size)); err != nil {
		return nil, err
	}
	defer b.large.spooled.Release(int64(size))
	file, err := b.store.CreateTemp()
	if err != nil {
		return nil, cannotSpool(err)
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }()
	for left := int64(size); left > 0 && err == nil; left -= spoolStep {
		if full := b.full(); full != nil {
			return nil, cannotSpool(full)
		}
		_, err = io.CopyN(file, source, min(left, spoolStep))
	}
	if _, ofFile := errors.AsType[*os.PathError](err); ofFile {
		return nil, cannotSpool(err)
	}
	if err != nil {
		return nil, err
	}
	c.packetMemory, err = b.large.pool.Reserve(ctx, copies*int64(size))
	if err != nil {
		return nil, err
	}
	return readAll(io.NewSectionReader(file, 0, int64(size)), size)
}

func cannotSpool(cause error) *mqtt.Error {
	return refusal(mqtt.QuotaExceeded, "its large packet fits neither limits.memory nor the disk now: %v", cause)
}
