//go:build linux

package campaign_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"sluice/internal/testing/testbed"
)

var (
	seed    = flag.Uint64("seed", 1, "what picks the faults and their moments; 0 draws one")
	kills   = flag.Int("kills", 12, "how often TestCampaign kills Sluice")
	version = flag.String("mqtt", "5", "the MQTT version of TestCampaign and TestSoak")
	soak    = flag.Duration("soak", 0, "how long TestSoak runs")
	every   = flag.Duration("commit-every", 0, "the commit_every of TestCampaign and TestSoak")
)

func TestMain(m *testing.M) { os.Exit(testbed.WithBinary(m)) }

// heavy marks a parallel test that -short leaves out.
func heavy(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	t.Parallel()
}

func seeded(t *testing.T) *rand.Rand {
	n := *seed
	if n == 0 {
		n = rand.Uint64()
	}
	fmt.Fprintf(t.Output(), "-seed %d\n", n)
	return rand.New(rand.NewPCG(n, 0))
}
