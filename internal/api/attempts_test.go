package api

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyFailuresCountAgainstAnAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAttempts()
		for i := range 10 * attemptsByAddress {
			succeeded, allowed := a.try("ann", "[2001:db8::1]:1")
			if !allowed {
				t.Fatalf("sign-in %d is refused", i)
			}
			time.Sleep(time.Millisecond)
			succeeded()
		}
		for i := range attemptsByAddress + 1 {
			if _, allowed := a.try(fmt.Sprint("user", i), fmt.Sprintf("[2001:db8::%d]:1", i)); allowed != (i < attemptsByAddress) {
				t.Fatalf("guess %d from one network: allowed is %v", i, allowed)
			}
		}
		time.Sleep(attemptPauseByAddress)
		if _, allowed := a.try("ann", "[2001:db8::1]:1"); !allowed {
			t.Error("the limit does not pass")
		}
	})
}

func TestPassesExpireAndTheOldestMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ps := newPasses()
		var secrets []string
		for range passesEach + 1 {
			secrets = append(secrets, ps.issue(pass{expires: time.Now().Add(LinkLife)}))
		}
		_, first := ps.find(secrets[0])
		_, second := ps.find(secrets[1])
		time.Sleep(LinkLife)
		_, found := ps.find(secrets[2])
		if _, taken := ps.take(secrets[2]); first || !second || found || taken {
			t.Error(first, second, found, taken)
		}
	})
}
