package api

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/device"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// maxWait is the longest that a request waits for a command.
const maxWait = 10 * time.Minute

// Order asks for a command.
type Order struct {
	Module string      `json:"module" example:"m1"`
	Value  value.Value `json:"value" doc:"A number, text, true or false."`
	TTL    string      `json:"ttl,omitempty" doc:"How long it may wait for the device. Default: 1m."`
}

type orderRequest struct {
	DevicePath
	Body Order
}

type commandsRequest struct {
	DevicePath
	After int64 `query:"after" minimum:"0" doc:"The next of the page before."`
	Limit int   `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type commandRequest struct {
	DevicePath
	ID    int64  `path:"id"`
	Wait  string `query:"wait" doc:"How long to wait for the state in until, such as 5s; at most 10m."`
	Until string `query:"until" default:"confirmed" enum:"sent,delivered,confirmed"`
}

func (s *Server) routeCommands(api huma.API) {
	registry := s.engine.Devices()
	huma.Register(api, operation("send-command", http.MethodPost, "/devices/{name}/commands", "Send a command to an actuator"),
		owned(registry, func(ctx context.Context, r *orderRequest) (*body[device.Command], error) {
			ttl, err := duration("ttl", r.Body.TTL, device.DefaultTTL, device.MaxTTL)
			if err != nil {
				return nil, err
			}
			return respond(registry.Commands.Send(ctx, r.Name, r.Body.Module, r.Body.Value, ttl, callerOf(ctx).String()))
		}))
	huma.Register(api, operation("list-commands", http.MethodGet, "/devices/{name}/commands", "List a device's commands, newest first"),
		owned(registry, func(ctx context.Context, r *commandsRequest) (*body[Page[device.Command]], error) {
			commands, err := registry.Commands.List(ctx, r.Name, r.After, r.Limit+1)
			return respond(cut(commands, r.Limit, func(c device.Command) string { return strconv.FormatInt(c.ID, 10) }), err)
		}))
	huma.Register(api, operation("get-command", http.MethodGet, "/devices/{name}/commands/{id}", "Show a command, or wait for it"),
		owned(registry, func(ctx context.Context, r *commandRequest) (*body[device.Command], error) {
			wait, err := duration("wait", r.Wait, 0, maxWait)
			if err != nil {
				return nil, err
			}
			return respond(registry.Commands.Await(ctx, r.Name, r.ID, r.Until, wait))
		}))
}

func duration(name, text string, otherwise, most time.Duration) (time.Duration, error) {
	if text == "" {
		return otherwise, nil
	}
	d, err := setting.ParseDuration(text)
	if err != nil || d < 0 || d > most {
		return 0, huma.Error422UnprocessableEntity(name + " must be a duration such as 5s, and at most " + most.String())
	}
	return d, nil
}
