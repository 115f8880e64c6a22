package plant

// Idle reports whether every batch has been answered.
func (p *Plant) Idle() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run != nil && p.run.batches == 0
}

// Saved reports whether no polled value is on its way to the disk.
func (p *Plant) Saved() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run != nil && !p.run.keeping
}
