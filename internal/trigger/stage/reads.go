package stage

import (
	"fmt"
	"slices"

	"sluice/internal/expression"
	"sluice/internal/value"
)

// gap stands for what a short parent leaves out: a long list or text, or, as
// an object's field, its other fields. No decoder gives a duration.
func gap() value.Value { return value.Duration(0) }

func isGap(v value.Value) bool { return v.Kind() == value.KindDuration }

// reads is what some expressions need of the variables that are costly to keep.
type reads struct {
	payload, message, state bool
	// parent has the paths of names below `parent`. An empty one is all of it.
	parent [][]string
}

func readsOf(programs []*expression.Program) (r reads) {
	for _, p := range programs {
		if p != nil {
			r.payload = r.payload || p.Uses("payload") || p.Uses("text")
			r.message, r.state = r.message || p.Uses("message"), r.state || p.Uses("state")
			r.parent = append(r.parent, p.ParentPaths()...)
		}
	}
	return r
}

func (r reads) and(other reads) reads {
	return reads{r.payload || other.payload, r.message || other.message, r.state || other.state, slices.Concat(r.parent, other.parent)}
}

// readsAbsent gives an error if the stages from e on read a variable that was not saved.
// absent has the bits that Save gives such variables.
func (e *Env) readsAbsent(absent byte) error {
	var name string
	switch r := &e.reads; {
	case absent&savedValue != 0 && r.message && e.readsLastMessage():
		name = "message"
	case absent&savedState != 0 && r.state && e.readsEarlierState():
		name = "state"
	case absent&savedParent != 0 && len(r.parent) > 0:
		name = "parent"
	case absent&savedNoPayload != 0 && r.payload:
		name = "payload and text"
	default:
		return nil
	}
	return fmt.Errorf("the watch did not save %s with the key's last message, which came before an edit began to read that; "+
		"to send this result, undo the edit and replay it", name)
}

// readsLastMessage reports whether the stages from e on read `message` before a buffer or a watch sets it anew.
func (e *Env) readsLastMessage() bool {
	for ; e != nil; e = e.next {
		if readsOf(e.programs()).message {
			return true
		}
		if _, buffers := e.Stage.(Lister); buffers || e.Traits.Holds && e.Traits.TakesResults {
			break
		}
	}
	return false
}

// readsEarlierState reports whether the stages from e on read a variable that an earlier stage keeps.
func (e *Env) readsEarlierState() bool {
	var later []*expression.Program
	for _, stage := range e.envs[e.index:] {
		later = append(later, stage.programs()...)
	}
	return slices.ContainsFunc(e.envs[:e.index], func(earlier *Env) bool {
		keeper, keeps := earlier.Stage.(Keeper)
		return keeps && slices.ContainsFunc(later, func(p *expression.Program) bool { return slices.ContainsFunc(keeper.Names(), p.ReadsState) })
	})
}

// programs are the stage's expressions, and the placeholders of the services that it calls.
func (e *Env) programs() []*expression.Program {
	return slices.Concat(e.Traits.Programs, e.NewCaller(e.Traits.Services).placeholders)
}

// shorten leaves out the parts of v above long bytes that no path leads to.
func shorten(v value.Value, paths [][]string, long int) value.Value {
	switch {
	case v.Size() <= long || slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 }):
		return v
	case v.Kind() != value.KindObject:
		return gap()
	}
	var fields []value.Field
	left, whole := long, true
	for _, f := range v.Fields() {
		var below [][]string
		for _, path := range paths {
			if path[0] == f.Name {
				below = append(below, path[1:])
			}
		}
		if len(below) == 0 && left < 0 {
			whole = false
			continue
		}
		f.Value = shorten(f.Value, below, long)
		fields, left = append(fields, f), left-len(f.Name)-f.Value.Size()
	}
	if !whole {
		fields = append(fields, value.Field{Name: otherFields, Value: gap()})
	}
	return value.Object(fields)
}

// otherFields names the gap for an object's other fields. It is not UTF-8, so
// no config can spell it.
const otherFields = "\xff"

// meetGap reports whether any of the reads would find a gap in a short parent.
func (r reads) meetGap(parent value.Value) bool {
	return slices.ContainsFunc(r.parent, func(path []string) bool {
		v := parent
		for _, name := range path {
			field, found := v.Get(name)
			if !found {
				_, partial := v.Get(otherFields)
				return partial || isGap(v)
			}
			v = field
		}
		return hasGap(v)
	})
}

func hasGap(v value.Value) bool {
	if v.Kind() != value.KindObject {
		return isGap(v)
	}
	return slices.ContainsFunc(v.Fields(), func(f value.Field) bool { return hasGap(f.Value) })
}
