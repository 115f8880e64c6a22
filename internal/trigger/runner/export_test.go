package runner

import (
	"sluice/internal/message"
	"sluice/internal/trigger"
)

// OnEvaluate has hook called with each payload, as part of its evaluation.
func (r *Runner) OnEvaluate(hook func(payload string)) {
	r.evaluate = func(logic *trigger.Logic, m *message.Message, out trigger.Output) {
		logic.Handle(m, out)
		hook(string(m.Payload))
	}
}
