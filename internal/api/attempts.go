package api

import (
	"hash/maphash"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	attemptsByName, attemptPauseByName       = 5, 30 * time.Second
	attemptsByAddress, attemptPauseByAddress = 30, 2 * time.Second
	attemptSlots                             = 1 << 14
)

// attempts limits the guessing of passwords. Names and addresses are hashed into
// a fixed number of slots, so a flood of them takes no memory and resets no count.
type attempts struct {
	mu               sync.Mutex
	seed             maphash.Seed
	names, addresses map[uint64]*rate.Limiter
}

func newAttempts() *attempts {
	return &attempts{seed: maphash.MakeSeed(), names: map[uint64]*rate.Limiter{}, addresses: map[uint64]*rate.Limiter{}}
}

// try counts an attempt unless there have been too many. Calling succeeded takes
// it back, since all the users behind a proxy share one address.
func (a *attempts) try(name, remote string) (succeeded func(), allowed bool) {
	from, _ := netip.ParseAddrPort(remote)
	network, _ := from.Addr().Unmap().Prefix(min(from.Addr().Unmap().BitLen(), 64))
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	ofAddress := limiter(a.addresses, a.slot(network.String()), attemptsByAddress, attemptPauseByAddress).ReserveN(now, 1)
	if ofAddress.DelayFrom(now) > 0 || !limiter(a.names, a.slot(name), attemptsByName, attemptPauseByName).AllowN(now, 1) {
		ofAddress.CancelAt(now)
		return nil, false
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		ofAddress.CancelAt(now)
		delete(a.names, a.slot(name))
	}, true
}

func (a *attempts) slot(key string) uint64 {
	return maphash.String(a.seed, strings.ToLower(key)) % attemptSlots
}

func limiter(slots map[uint64]*rate.Limiter, slot uint64, burst int, pause time.Duration) *rate.Limiter {
	if slots[slot] == nil {
		slots[slot] = rate.NewLimiter(rate.Every(pause), burst)
	}
	return slots[slot]
}
