package delivery

import "sluice/internal/sleep"

// Shed drops the calls of the outbox records before floor, and counts them. A
// try that is under way is let finish.
func (d *Delivery) Shed(floor uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if floor <= max(d.floor, d.progress.next) {
		return
	}
	d.floor = floor
	if d.interrupt != nil {
		d.interrupt()
	}
	sleep.Wake(d.shedding)
}

// position gives the next outbox record to read, and the floor.
func (d *Delivery) position() (next, floor uint64) {
	first := d.Outbox.Extent().First
	d.mu.Lock()
	defer d.mu.Unlock()
	// Records are trimmed only once none of their calls is waiting.
	d.progress.next = max(d.progress.next, first)
	return d.progress.next, d.floor
}
