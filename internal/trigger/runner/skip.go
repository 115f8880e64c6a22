package runner

import (
	"sluice/internal/service/delivery"
)

// Delivery gives the delivery of the trigger's calls to a service, or nil if it has made none.
func (r *Runner) Delivery(service string) *delivery.Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.deliveries[service]
}
