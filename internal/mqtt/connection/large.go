package connection

import (
	"io"

	"sluice/internal/memory"
)

// largeCopies is how often a large message is in memory until its commit: as the
// packet, in the batch, and compressed.
const largeCopies = 3

// readLarge implements mqtt.Reader.Large. It waits for the packet's memory, so that
// many sessions do not all hold a large message at once.
func (in *inbound) readLarge(held []byte, size int) (packet []byte, err error) {
	in.reading.Release()
	in.stalled.Store(true)
	in.reading, err = in.s.pool.Reserve(in.link.alive, largeCopies*int64(size))
	in.stalled.Store(false)
	if err != nil {
		return nil, err
	}
	packet = make([]byte, size)
	_, err = io.ReadFull(in.link, packet[copy(packet, held):])
	return packet, err
}

// reservations is the memory of the large messages in a batch. It is given back
// after their commit, or at once if that must wait for a full journal, which
// would otherwise hold up the other sessions.
type reservations []memory.Reservation

func (r *reservations) take(from *memory.Reservation) {
	if *from != (memory.Reservation{}) {
		*r, *from = append(*r, *from), memory.Reservation{}
	}
}

func (r *reservations) release() {
	for i := range *r {
		(*r)[i].Release()
	}
	*r = nil
}
