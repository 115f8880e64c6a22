package api

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"sluice/internal/device"
	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/storage/sqlite"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// Prefix starts every path of the API.
const Prefix = "/api/v1"

func (s *Server) routeAPI(mux *http.ServeMux) {
	c := huma.DefaultConfig("Sluice", s.version)
	c.OpenAPIPath = Prefix + "/openapi"
	// The docs page would load scripts from another site, and the hook would add
	// a $schema field to every response.
	c.DocsPath, c.SchemasPath, c.CreateHooks = "", "", nil
	c.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	c.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[value.Value](), reflect.TypeFor[json.RawMessage]())
	c.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}
	c.Security = []map[string][]string{{"token": {}}}

	api := humago.New(mux, c)
	s.routeSignIn(api)
	s.routeStatus(api)
	s.routeTriggers(api)
	s.routeState(api)
	s.routeServices(api)
	s.routeTry(api)
	s.routeConfig(api)
	s.routeDead(api)
	s.routeHistory(api)
	s.routeRecompute(api)
	s.routePoints(api)
	s.routeTopics(api)
	s.routeMessages(api)
	s.routeReload(api)
	s.routeBackup(api)
	s.routeUsers(api)
	s.routeDevices(api)
	s.routeReadings(api)
	s.routeCommands(api)
	s.routeBroker(api)
}

// schemaName tells apart the many types named Status by their package.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name, pkg := huma.DefaultSchemaNamer(t, hint), path.Base(t.PkgPath())
	if !strings.Contains(t.PkgPath(), "internal/") || pkg == "api" {
		return name
	}
	return strings.ToUpper(pkg[:1]) + pkg[1:] + name
}

func operation(id, method, route, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: Prefix + route, Summary: summary}
}

// body is a request or response that has only a JSON body.
type body[T any] struct{ Body T }

// respond gives the result of an engine's method as a response.
func respond[T any](result T, err error) (*body[T], error) {
	if err != nil {
		return nil, refusal(err)
	}
	return &body[T]{result}, nil
}

// refusal gives an engine's error its HTTP status. It keeps nil.
func refusal(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, engine.ErrUnknown), errors.Is(err, point.ErrUnknown), errors.Is(err, device.ErrUnknown):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, point.ErrInvalid), errors.Is(err, source.ErrRefused):
		return huma.Error422UnprocessableEntity(err.Error())
	case errors.Is(err, source.ErrNotSent):
		return huma.Error503ServiceUnavailable(err.Error())
	case errors.Is(err, point.ErrOutcomeUnknown):
		return huma.Error504GatewayTimeout(err.Error())
	case message.Sort(err).Severity != message.IsOutage, errors.Is(err, point.ErrNull), errors.As(err, new(device.InvalidError)):
		return huma.Error422UnprocessableEntity(err.Error())
	case sqlite.Failed(err), errors.Is(err, wire.ErrDamaged), errors.As(err, new(*fs.PathError)):
		return huma.Error500InternalServerError(err.Error())
	case errors.Is(err, engine.ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return huma.Error503ServiceUnavailable(err.Error())
	}
	return huma.Error409Conflict(err.Error())
}

// Page is a part of a listing.
type Page[T any] struct {
	Items []T    `json:"items" nullable:"false"`
	Next  string `json:"next,omitempty" doc:"Send this as after to get the next page. The last page has none."`
}

type pageRequest struct {
	After string `query:"after" doc:"The next of the page before."`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

// pageOf lists elements in the order of their names.
func pageOf[E, T any](elements map[string]E, r *pageRequest, item func(name string, element E) T) *body[Page[T]] {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(elements)), func(name string) bool { return name <= r.After })
	page := Page[T]{Items: []T{}}
	if len(names) > r.Limit {
		names = names[:r.Limit]
		page.Next = names[r.Limit-1]
	}
	for _, name := range names {
		page.Items = append(page.Items, item(name, elements[name]))
	}
	return &body[Page[T]]{page}
}
