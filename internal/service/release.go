package service

import "context"

// Releaser is a service that locks the files that it writes.
type Releaser interface {
	// Release makes all that was delivered durable, and unlocks the files until the
	// next Deliver. No Deliver is running meanwhile.
	Release(ctx context.Context) error
}
