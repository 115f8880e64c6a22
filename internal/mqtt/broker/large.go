package broker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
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
	file, err := b.spoolFile(source, size)
	if err != nil {
		return nil, err
	}
	defer discard(file)
	c.packetMemory, err = b.large.pool.Reserve(ctx, copies*int64(size))
	if err != nil {
		return nil, err
	}
	return readAll(io.NewSectionReader(file, 0, int64(size)), size)
}

// writeLarge writes w.out and then w.large. If the queues' memory is used up, that
// payload waits in a temporary file, since its subscriber may never read it.
func (c *client) writeLarge(w *writer, sent []func()) error {
	b, s, shared, size := c.broker, c.session, w.next.blob, len(w.large)
	payload := io.ReaderAt(bytes.NewReader(w.large))
	b.memory.pin(shared)
	s.memory += size
	if b.memory.bytes > brokerMemory && size > roundSize && b.large.spooled.TryAcquire(int64(size)) {
		defer b.large.spooled.Release(int64(size))
		b.mu.Unlock()
		file, err := b.spoolFile(bytes.NewReader(w.large), size)
		b.mu.Lock()
		if err == nil {
			defer func() { b.tasks.Go(func() { discard(file) }) }()
			b.memory.unpin(shared)
			payload, shared = file, nil
		}
	}
	w.large, w.next = nil, delivery{}
	err := c.writeUnlocked(w.out, true, sent)
	for done := 0; done < size && err == nil; done += len(w.out) {
		step := min(size-done, 2*writeSize)
		b.mu.Unlock()
		w.out = slices.Grow(w.out[:0], step)[:step]
		_, err = payload.ReadAt(w.out, int64(done))
		b.mu.Lock()
		if err != nil {
			// Part of the packet is written, so nothing else may follow it.
			b.tasks.Go(c.abort)
			c.close(nil)
			break
		}
		err = c.writeUnlocked(w.out, true, nil)
	}
	s.memory -= size
	if shared != nil {
		b.memory.unpin(shared)
	}
	return err
}

// spoolFile copies size bytes from source into a temporary file, for discard to remove.
func (b *Broker) spoolFile(source io.Reader, size int) (*os.File, error) {
	file, err := b.store.CreateTemp()
	if err != nil {
		return nil, cannotSpool(err)
	}
	for left := int64(size); left > 0 && err == nil; left -= spoolStep {
		if full := b.full(); full != nil {
			err = cannotSpool(full)
		} else {
			_, err = io.CopyN(file, source, min(left, spoolStep))
		}
	}
	if err == nil {
		return file, nil
	}
	discard(file)
	if _, ofFile := errors.AsType[*os.PathError](err); ofFile {
		return nil, cannotSpool(err)
	}
	return nil, err
}

func discard(file *os.File) { _, _ = file.Close(), os.Remove(file.Name()) }

func cannotSpool(cause error) *mqtt.Error {
	return refusal(mqtt.QuotaExceeded, "its large packet fits neither limits.memory nor the disk now: %v", cause)
}
