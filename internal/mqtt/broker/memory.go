package broker

const (
	// Past either of these, more messages for a session go to disk.
	sessionMemory = 4 << 20
	brokerMemory  = 64 << 20
)

// queueMemory counts the memory that the sessions' queues hold.
type queueMemory struct {
	bytes int
	// blobs has the stored batches that are in memory, by id.
	blobs map[uint64]*blob
}

// pin counts a reader of a blob. While a stored blob has any, sessions that load its
// batch share it.
func (m *queueMemory) pin(shared *blob) {
	shared.readers++
	if shared.readers == 1 {
		m.bytes += len(shared.data)
		if shared.batch != 0 {
			m.blobs[shared.batch] = shared
		}
	}
}

func (m *queueMemory) unpin(shared *blob) {
	shared.readers--
	if shared.readers == 0 {
		m.bytes -= len(shared.data)
		delete(m.blobs, shared.batch)
	}
}

// fits reports whether a new part for s can be kept in memory.
func (m *queueMemory) fits(s *session) bool {
	return s.owner != nil && !s.behind() && (s.memory == 0 || s.memory < sessionMemory && m.bytes < brokerMemory)
}

func (m *queueMemory) push(s *session, p *part) {
	m.pin(p.blob)
	p.offset, p.cost = 0, len(p.picks)+partOverhead
	m.bytes += p.cost
	s.memory += p.cost + len(p.blob.data)
	s.parts = append(s.parts, p)
	if p.stored {
		s.loaded = p.batch
	}
}

func (m *queueMemory) pop(s *session) {
	p := s.parts[0]
	s.parts[0], s.parts = nil, s.parts[1:]
	m.unpin(p.blob)
	m.bytes -= p.cost
	s.memory -= p.cost + len(p.blob.data)
}

// rewind frees the queue's memory, and makes it start again from what is stored.
func (m *queueMemory) rewind(s *session) {
	for len(s.parts) > 0 {
		m.pop(s)
	}
	s.parts, s.partEnds, s.loaded, s.sharedCopies, s.copiesSize = nil, nil, s.done, nil, 0
	s.window.next, s.window.inFlight = s.base, 0
}
