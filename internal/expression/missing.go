package expression

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

// maxMissing is how many fields a Missing counts.
const maxMissing = 32

// mendedAfter is how many messages in a row must have a field before it is no longer listed.
const mendedAfter = 100

// Missing counts the reads of fields that a message did not have. A read that
// expects that, with ??, ?. or == nil, is not counted. The zero value is ready,
// and it is safe for concurrent use.
type Missing struct {
	mu     sync.Mutex
	fields []MissingField
	// messages counts those since the first that lacked a field, which is number 1.
	messages atomic.Uint64
}

// NextMessage is called before each message is handled.
func (m *Missing) NextMessage() {
	if m.messages.Load() > 0 {
		m.messages.Add(1)
	}
}

// MissingField is a field, such as value.temp, and how often it was missing.
type MissingField struct {
	Name  string `json:"name"`
	Count uint64 `json:"count"`
	// last is the number of the message that last lacked it, and interval the distance to the
	// one before. That is long for a field which is read only when a buffer closes.
	last, interval uint64
}

func (m *Missing) add(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.messages.CompareAndSwap(0, 1)
	now := m.messages.Load()
	for i := range m.fields {
		if f := &m.fields[i]; f.Name == name {
			f.Count++
			if now > f.last {
				f.last, f.interval = now, now-f.last
			}
			return
		}
	}
	if len(m.fields) < maxMissing {
		m.fields = append(m.fields, MissingField{Name: name, Count: 1, last: now})
	}
}

// Fields lists the fields that recent messages have lacked, the one most often missing first.
func (m *Missing) Fields() []MissingField {
	m.mu.Lock()
	fields := slices.Clone(m.fields)
	m.mu.Unlock()
	now := m.messages.Load()
	fields = slices.DeleteFunc(fields, func(f MissingField) bool { return now-f.last >= max(mendedAfter, 2*f.interval) })
	if len(fields) == 0 {
		return nil
	}
	slices.SortStableFunc(fields, func(a, b MissingField) int { return cmp.Compare(b.Count, a.Count) })
	return fields
}
