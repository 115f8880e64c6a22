package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"sluice/internal/config"
	"sluice/internal/input"
	"sluice/internal/input/event"
	"sluice/internal/input/mqtt"
	"sluice/internal/placement"
	"sluice/internal/storage/log"
)

// recordPrefix starts the name of each trigger's record in the metadata. Its id follows.
const recordPrefix = "triggers/"

// record is what is remembered of a trigger, so that its mode survives a
// restart, and its session can be kept and ended after it has left the config.
// A stored record refers to connections by id, and a triggerElement's by name.
type record struct {
	// Off is the config's `enabled: false`. Mode is what a command last chose,
	// and holds until that key is edited.
	Off  bool `json:"off,omitempty"`
	Mode Mode `json:"mode,omitempty"`

	// Stages is its config with no source and no variable's value, with which it
	// finishes its work once Removed is set. In a cluster that is only when a node has
	// taken a config without it, and not when a node has yet to hear of it.
	Stages  string `json:"stages,omitempty"`
	Removed bool   `json:"removed,omitempty"`

	Backlog    int64 `json:"backlog,omitempty"`
	DropOldest bool  `json:"drop_oldest,omitempty"`
	// Layouts are those that it has had in a cluster. The last is the present one.
	Layouts []placement.Layout `json:"layouts,omitempty"`

	// Session is the one that it last ran with, and Left those before, newest first.
	Session session   `json:"session,omitzero"`
	Left    []session `json:"left,omitempty"`

	// Route is the input that it last ran with.
	input.Route
}

// withConnections gives a copy in which rename has replaced each connection.
func (r record) withConnections(rename config.Renamer) record {
	r.Connection = rename(config.Connections, r.Connection)
	r.Session.Connection = rename(config.Connections, r.Session.Connection)
	r.Left = slices.Clone(r.Left)
	for i := range r.Left {
		r.Left[i].Connection = rename(config.Connections, r.Left[i].Connection)
	}
	return r
}

// loadRecords gives the records by their triggers' ids.
func loadRecords(ctx context.Context, from log.Backend) (map[string]record, error) {
	values, err := from.Metadata(ctx, recordPrefix)
	if err != nil {
		return nil, err
	}
	records := make(map[string]record, len(values))
	for name, data := range values {
		var r record
		if err := json.Unmarshal(data, &r); err != nil {
			return nil, fmt.Errorf("reading the stored value %s: %w", name, err)
		}
		if r.Input == "" && r.Connection != "" { // A store of format 1 names no input.
			r.Input = mqtt.Name
		} else if r.Input == "" && len(r.Filters) > 0 {
			r.Input, r.Events = event.Input, true
		}
		records[strings.TrimPrefix(name, recordPrefix)] = r
	}
	return records, nil
}

// records gives those of the triggers that are kept in the cluster, or are not.
func (a *assembly) records(clustered bool) map[string]record {
	records := map[string]record{}
	for _, t := range a.triggers {
		if t.clustered == clustered {
			records[t.id] = t.record.withConnections(a.identities.id)
		}
	}
	return records
}

// saveRecords saves those that differ from the stored ones, side by side so that
// they share commits.
func saveRecords(ctx context.Context, to log.Backend, records, stored map[string]record) error {
	var saves errgroup.Group
	saves.SetLimit(256)
	for name, r := range records {
		if was, ok := stored[name]; !ok || !reflect.DeepEqual(was, r) {
			saves.Go(func() error { return saveRecord(ctx, to, name, was, r) })
		}
	}
	return saves.Wait()
}

// changeRecord stores r as the record of t, and applies it.
func (e *Engine) changeRecord(ctx context.Context, t *triggerElement, r record) error {
	if err := saveRecord(ctx, e.backend(t.clustered), t.id, t.record, r.withConnections(e.current.Load().identities.id)); err != nil {
		return err
	}
	return e.refresh(context.WithoutCancel(ctx), t.clustered)
}

// saveRecord stores r, which was made from was. Another node may have stored a layout
// meanwhile, whose logs would never be drained if the entry were overwritten.
func saveRecord(ctx context.Context, to log.Backend, id string, was, r record) error {
	_, err := to.UpdateMetadata(ctx, recordPrefix+id, func(data []byte) ([]byte, error) {
		var stored record
		if data != nil {
			if err := json.Unmarshal(data, &stored); err != nil {
				return nil, err
			}
		}
		merged := r
		merged.Layouts = placement.Merge(stored.Layouts, r.Layouts...)
		if slices.Equal(was.Layouts, r.Layouts) {
			// This change is not of the layout, so the stored present one stays the last.
			merged.Layouts = placement.Merge(r.Layouts, stored.Layouts...)
		}
		return json.Marshal(merged)
	})
	return err
}
