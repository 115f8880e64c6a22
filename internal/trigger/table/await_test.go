package table

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestATriggerSaysThatItWaitsForATableThatIsSlowToRead(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*slowRead)
		defer cancel()
		began, why := time.Now(), ""
		Set{"assets": &Table{}}.Await(ctx, func(err error) {
			if why = err.Error(); time.Since(began) < slowRead {
				t.Errorf("a short wait is no problem, but was reported: %v", err)
			}
		})
		if !strings.Contains(why, "assets, which is still being read") {
			t.Errorf("the reason is %q", why)
		}
	})
}
