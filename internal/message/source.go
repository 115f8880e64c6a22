package message

// Source says which held messages a call is the result of. The zero value is none.
type Source struct {
	// Group is a hash that tells apart a trigger's buffers, and Count how many messages
	// this one had.
	Group uint32
	Count int
}
