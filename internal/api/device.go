package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/device"
)

// maxOwnDevices keeps one user from using up the limit on devices.
const maxOwnDevices = 1000

// DevicePath is the part of a request that names a device.
type DevicePath struct {
	Name string `path:"name"`
}

func (p *DevicePath) device() string { return p.Name }

type devicesRequest struct {
	User  string `query:"user" doc:"Only this user's. A user gets their own in any case."`
	Text  string `query:"text" doc:"Only those whose name contains this, in any letter case."`
	After string `query:"after" doc:"The next of the page before."`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type historyRequest struct {
	DevicePath
	Module string    `query:"module" default:"m1"`
	From   time.Time `query:"from" doc:"Default: a day before to."`
	To     time.Time `query:"to" doc:"Default: now."`
	Points int       `query:"points" default:"500" minimum:"1" maximum:"2000" doc:"About the most buckets to give."`
}

type describeRequest struct {
	DevicePath
	Module string `path:"module"`
	Body   device.Description
}

// owned keeps a route about one device to its owner and the admin. To anybody
// else the device does not exist.
func owned[I interface{ device() string }, O any](registry *device.Registry, handle func(context.Context, I) (*O, error)) func(context.Context, I) (*O, error) {
	return func(ctx context.Context, r I) (*O, error) {
		if !callerOf(ctx).actsFor(registry.Owner(r.device())) {
			return nil, refusal(device.Unknown(r.device()))
		}
		return handle(ctx, r)
	}
}

// cut makes a page of items that were listed with one more than its limit.
func cut[T any](items []T, limit int, mark func(T) string) Page[T] {
	if len(items) <= limit {
		return Page[T]{Items: items}
	}
	return Page[T]{Items: items[:limit], Next: mark(items[limit-1])}
}

// mayAdd keeps a user from a name that the config's rules use, which would hand
// them the rule's commands, or let their readings drive it.
func (s *Server) mayAdd(caller Caller, d device.Spec) error {
	user, _ := s.engine.Devices().Users.Get(d.User)
	switch {
	case caller.Admin:
		return nil
	case !caller.actsFor(d.User):
		return errAdminOnly()
	case s.engine.Config().NamesDevice(d.Name):
		return huma.Error403Forbidden("the config uses this name, so only the admin may give it; choose another")
	case user.Devices >= maxOwnDevices:
		return huma.Error403Forbidden(fmt.Sprintf("a user may add up to %d devices; remove one, or ask the admin", maxOwnDevices))
	}
	return nil
}

func (s *Server) routeDevices(api huma.API) {
	registry := s.engine.Devices()
	huma.Register(api, operation("list-devices", http.MethodGet, "/devices", "List the devices"),
		func(ctx context.Context, r *devicesRequest) (*body[Page[device.Status]], error) {
			caller := callerOf(ctx)
			user := cmp.Or(caller.User, r.User)
			if !caller.actsFor(user) {
				return nil, errAdminOnly()
			}
			return respond(cut(registry.List(user, r.Text, r.After, r.Limit+1), r.Limit, func(d device.Status) string { return d.Name }), nil)
		})
	huma.Register(api, operation("add-device", http.MethodPost, "/devices", "Add a device, and get its key"),
		func(ctx context.Context, r *body[device.Spec]) (*body[device.Access], error) {
			if err := s.mayAdd(callerOf(ctx), r.Body); err != nil {
				return nil, err
			}
			return respond(registry.Add(ctx, r.Body))
		})
	huma.Register(api, operation("remove-device", http.MethodDelete, "/devices/{name}", "Remove a device with its history"),
		owned(registry, func(ctx context.Context, r *DevicePath) (*struct{}, error) {
			return nil, refusal(registry.Remove(ctx, r.Name))
		}))
	huma.Register(api, operation("get-device", http.MethodGet, "/devices/{name}", "Show a device with its modules"),
		owned(registry, func(ctx context.Context, r *DevicePath) (*body[device.Status], error) {
			return respond(registry.Get(ctx, r.Name))
		}))
	huma.Register(api, operation("rotate-key", http.MethodPost, "/devices/{name}/rotate-key", "Give a device a new key, and cut off the old"),
		owned(registry, func(ctx context.Context, r *DevicePath) (*body[device.Access], error) {
			return respond(registry.RotateKey(ctx, r.Name))
		}))
	huma.Register(api, operation("chart-module", http.MethodGet, "/devices/{name}/history", "Sum up a module's numbers over time"),
		owned(registry, func(ctx context.Context, r *historyRequest) (*body[device.Chart], error) {
			to := cmp.Or(r.To, time.Now())
			return respond(registry.History.Chart(ctx, r.Name, r.Module, cmp.Or(r.From, to.Add(-24*time.Hour)), to, r.Points))
		}))
	huma.Register(api, operation("get-access", http.MethodGet, "/devices/{name}/access",
		"How a board connects, with KEY in place of its key"),
		owned(registry, func(_ context.Context, r *DevicePath) (*body[device.Access], error) {
			return respond(registry.Access(r.Name))
		}))
	huma.Register(api, operation("describe-module", http.MethodPut, "/devices/{name}/modules/{module}",
		"Give a module a name, a unit and a kind"),
		owned(registry, func(ctx context.Context, r *describeRequest) (*struct{}, error) {
			return nil, refusal(registry.Describe(ctx, r.Name, r.Module, r.Body))
		}))
}
