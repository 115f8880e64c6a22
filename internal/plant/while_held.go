package plant

import (
	"context"
	"time"

	"sluice/internal/sleep"
)

// heldCheck is how often WhileHeld looks at who holds the work.
const heldCheck = 100 * time.Millisecond

// WhileHeld calls run each time that this node starts to run the plant, with a context
// that ends when it stops. It returns when ctx ends.
func (n *Node) WhileHeld(ctx context.Context, run func(context.Context)) {
	for sleep.For(ctx, heldCheck) {
		h := n.held.Load()
		if h == nil {
			continue
		}
		holding, stop := context.WithCancel(ctx)
		done := make(chan struct{})
		go func() {
			defer close(done)
			run(holding)
		}()
		for n.held.Load() == h && ctx.Err() == nil {
			sleep.For(ctx, heldCheck)
		}
		stop()
		<-done
	}
}
