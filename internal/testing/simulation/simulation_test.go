//go:build linux

package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
)

const (
	crashesPerSeed = 20
	// seedsAtOnce is far above the number of cores, since a life mostly waits for timers.
	seedsAtOnce = 32
)

var (
	crashes = flag.Int("crashes", 200, "how many crashes to simulate")
	from    = flag.Uint64("from", 1, "the first seed")
	only    = flag.Uint64("seed", 0, "run this seed alone")
	repeat  = flag.Int("repeat", 1, "how often to run the seed")

	// SQLite has one default VFS for the process.
	theVFS = sync.OnceValue(installVFS)
)

// figures counts what a run came to.
type figures map[string]int

func TestTheGuaranteeHoldsThroughCrashes(t *testing.T) {
	seeds := slices.Repeat([]uint64{*only}, *repeat)
	if *only == 0 {
		seeds = make([]uint64, (*crashes+crashesPerSeed-1)/crashesPerSeed)
		for i := range seeds {
			seeds[i] = *from + uint64(i)
		}
	}
	if testing.Short() {
		seeds = seeds[:min(len(seeds), 2)]
	}
	outcomes := make([]figures, len(seeds))
	var group errgroup.Group
	group.SetLimit(seedsAtOnce)
	for i, seed := range seeds {
		group.Go(func() error {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { outcomes[i] = simulate(t, seed, crashesPerSeed) })
			return nil
		})
	}
	must(t, group.Wait())

	total := figures{"seeds": len(seeds)}
	for _, outcome := range outcomes {
		for name, n := range outcome {
			total[name] += n
		}
	}
	for _, name := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%7d %s", total[name], name)
	}
}
