package engine

import (
	"context"

	"sluice/internal/device"
	"sluice/internal/input/event"
)

// openDevices reads the registry, which outlasts reloads and so finds the broker
// and its settings anew each time.
func (e *Engine) openDevices(ctx context.Context) (*device.Registry, error) {
	return device.Open(ctx, device.Options{
		Store: e.store, Logger: e.logger, Clock: e.clock,
		Config: func() *device.Config { return &e.Config().Devices },
		Disk:   func() int64 { return int64(e.Config().Limits.Disk) },
		Emit: func(name event.Name, body event.Body) {
			e.plant.local.Emit(name, body)
			e.plant.share(name, body)
		},
		Announce: func(name event.Name, body event.Body) {
			e.plant.local.Announce(name, body)
			e.plant.share(name, body)
		},
		Broker: e.broker,
	})
}

// share tells a cluster's points and topics of a device's event, if they run here.
func (s *plantSide) share(name event.Name, body event.Body) {
	if s.node != nil {
		s.node.Emit(name, body)
	}
}

// Devices has this node's users and devices.
func (e *Engine) Devices() *device.Registry { return e.devices }
