package value

import "weak"

// LargePayload is the size above which a payload's scratch memory is not kept.
const LargePayload = 1 << 16

// Scratch holds memory of type T that is reused from one payload to the next.
// What large payloads use is held only weakly: a run of them still reuses it, and
// the garbage collector takes it back with no need for another message.
type Scratch[T any] struct {
	small T
	large weak.Pointer[T]
}

// For gives the memory for a payload of that size.
func (s *Scratch[T]) For(size int) *T {
	if size <= LargePayload {
		return &s.small
	}
	return s.forLarge()
}

func (s *Scratch[T]) forLarge() *T {
	large := s.large.Value()
	if large == nil {
		large = new(T)
		s.large = weak.Make(large)
	}
	return large
}
