package api

import (
	"context"
	"encoding/csv"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/device"
)

// csvPage is how many readings are read at a time for a CSV file.
const csvPage = 5000

// ModuleRange is the part of a request that picks readings.
type ModuleRange struct {
	DevicePath
	Module string    `query:"module" default:"m1"`
	From   time.Time `query:"from" doc:"Default: the first reading."`
	To     time.Time `query:"to" doc:"Default: the last reading."`
}

type readingsRequest struct {
	ModuleRange
	After string `query:"after" doc:"The next of the page before."`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

func (s *Server) routeReadings(api huma.API) {
	registry := s.engine.Devices()
	read := func(ctx context.Context, r *ModuleRange, after string, limit int) ([]device.Record, error) {
		return registry.History.RecordsBetween(ctx, r.Name, r.Module, r.From, r.To, after, limit)
	}
	huma.Register(api, operation("list-readings", http.MethodGet, "/devices/{name}/readings", "List a module's readings, newest first"),
		owned(registry, func(ctx context.Context, r *readingsRequest) (*body[Page[device.Record]], error) {
			records, err := read(ctx, &r.ModuleRange, r.After, r.Limit+1)
			return respond(cut(records, r.Limit, device.Record.Mark), err)
		}))
	huma.Register(api, operation("export-readings", http.MethodGet, "/devices/{name}/readings.csv",
		"Get a module's readings as CSV, newest first"),
		owned(registry, func(ctx context.Context, r *ModuleRange) (*huma.StreamResponse, error) {
			first, err := read(ctx, r, "", csvPage)
			if err != nil {
				return nil, refusal(err)
			}
			return &huma.StreamResponse{Body: func(out huma.Context) {
				out.SetHeader("Content-Type", "text/csv; charset=utf-8")
				out.SetHeader("Content-Disposition", fmt.Sprintf("attachment; filename=%q", r.Name+"-"+r.Module+".csv"))
				err := writeReadings(csv.NewWriter(out.BodyWriter()), first, func(after string) ([]device.Record, error) {
					return read(ctx, r, after, csvPage)
				})
				if err != nil {
					// Breaking the connection keeps a part of the file from passing for all of it.
					panic(http.ErrAbortHandler)
				}
			}}, nil
		}))
}

// writeReadings writes a page of readings and all that next gives after it.
func writeReadings(w *csv.Writer, page []device.Record, next func(after string) ([]device.Record, error)) error {
	err := w.WriteAll([][]string{{"time", "value"}})
	for err == nil && len(page) > 0 {
		rows := make([][]string, len(page))
		for i, r := range page {
			rows[i] = []string{r.Time.Format("2006-01-02T15:04:05.000Z07:00"), cellOf(r)}
		}
		err = w.WriteAll(rows)
		if err == nil {
			page, err = next(page[len(page)-1].Mark())
		}
	}
	return err
}

// cellOf keeps a spreadsheet from taking a board's text for a formula.
func cellOf(r device.Record) string {
	text := strings.TrimSpace(r.Text)
	if !r.Value.IsNumber() && text != "" && strings.ContainsAny(text[:1], "=+-@") {
		return "'" + text
	}
	return text
}
