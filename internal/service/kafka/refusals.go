package kafka

import (
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// highestCode is above every error code that the client knows.
const highestCode = 255

// refusals is a kgo.Logger that keeps the code for which the client last sent a batch
// again. The client reports that nowhere else while it retries. Limiting its retries
// would bring the code out, but could double a batch whose first answer was lost.
type refusals struct{ last atomic.Pointer[kerr.Error] }

func (*refusals) Level() kgo.LogLevel { return kgo.LogLevelDebug }

// Log looks for a summary of a produce response such as `topic[0{retrying@-1,2(NOT_ENOUGH_REPLICAS: …)}]`.
func (r *refusals) Log(_ kgo.LogLevel, event string, pairs ...any) {
	if event != "produced" {
		return
	}
	summary, _ := pairs[len(pairs)-1].(string)
	_, batch, retrying := strings.Cut(summary, "{retrying@")
	_, reason, _ := strings.Cut(batch, "(")
	name, _, _ := strings.Cut(reason, ":")
	for code := int16(1); retrying && code <= highestCode; code++ {
		if known := kerr.TypedErrorForCode(code); known.Message == name {
			r.last.Store(known)
		}
	}
}
