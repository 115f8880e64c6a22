package trigger

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// Counts is what a Logic holds, and has done since it was made.
type Counts struct {
	// Filtered counts what stages held back, and Discarded what `others` and `on_edit` dropped.
	Filtered, Discarded uint64
	// Forgotten counts the keys that a limit made a stage forget.
	Forgotten uint64
	// Buffered is the number of messages that stages hold.
	Buffered uint64
	// Notice says which limits on state have been reached, if any.
	Notice string
	// Missing lists the fields that messages keep lacking.
	Missing []expression.MissingField
}

// Counts gives the present counts.
func (l *Logic) Counts() Counts {
	c := Counts{Filtered: l.chain.Filtered, Discarded: l.discarded, Missing: l.chain.Missing.Fields()}
	var notices []string
	for _, p := range l.parts {
		of := p.state.Counts()
		c.Buffered, c.Discarded, c.Forgotten = c.Buffered+of.Buffered, c.Discarded+of.Discarded, c.Forgotten+of.Forgotten
		if of.Notice != "" {
			notices = append(notices, of.Notice)
		}
	}
	c.Notice = strings.Join(notices, "; ")
	return c
}

// StageStatus describes one stage.
type StageStatus struct {
	Name     string   `json:"name"`
	Kind     string   `json:"kind"`
	Services []string `json:"services,omitempty"`
	Entered  uint64   `json:"entered" doc:"Messages that have come to the stage since the trigger was started."`
	Keys     int      `json:"keys" doc:"Keys that the stage has state for."`
	Buffered uint64   `json:"buffered" doc:"Messages that the stage holds now."`
}

// Stages describes the stages, in order.
func (l *Logic) Stages() []StageStatus {
	var list []StageStatus
	for _, e := range l.chain.Stages() {
		status := StageStatus{Name: e.Name, Kind: e.Kind, Services: e.Traits.Services, Entered: e.Entered}
		if s, ok := e.Stage.(stage.Stateful); ok {
			counts := s.Counts()
			status.Keys, status.Buffered = counts.Keys, counts.Buffered
		}
		list = append(list, status)
	}
	return list
}

// OpenBuffers lists the oldest open buffers, with the time that each has left at now.
func (l *Logic) OpenBuffers(limit int, now message.Stamp) []OpenBuffer {
	list := []OpenBuffer{}
	for _, e := range l.chain.Stages() {
		if lister, ok := e.Stage.(stage.Lister); ok {
			list = append(list, lister.List(limit-len(list), l.own(now))...)
		}
	}
	return list
}

// Variables yields each key of each `state` stage, with an object of its variables. The
// keys of a stage come in no order, and are valid until the next message is handled.
func (l *Logic) Variables(yield func(stage string, key, variables value.Value) bool) {
	for _, e := range l.chain.Stages() {
		keeper, ok := e.Stage.(stage.Keeper)
		if !ok {
			continue
		}
		for key, variables := range keeper.Variables {
			if !yield(e.Name, key, variables) {
				return
			}
		}
	}
}

// SetVariables gives a key the variables that are the fields of an object, each in the
// stages that have a variable of its name.
func (l *Logic) SetVariables(key, variables value.Value) error {
	var taken []string
	for _, e := range l.chain.Stages() {
		if keeper, ok := e.Stage.(stage.Keeper); ok {
			names, err := keeper.SetVariables(key, variables)
			if err != nil {
				return err
			}
			taken = append(taken, names...)
		}
	}
	for _, f := range variables.Fields() {
		if !slices.Contains(taken, f.Name) {
			return fmt.Errorf("no state stage of the trigger sets %q; give only the variables that stand under set", f.Name)
		}
	}
	return nil
}
