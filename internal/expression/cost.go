package expression

import (
	"errors"
	"fmt"

	"sluice/internal/value"
)

// MaxSteps is what one evaluation may cost, besides an allowance for large
// input. A step is an operation in a predicate, a quarter of an item that is
// built, or four bytes of text that are read or built; so the limit bounds both
// time and memory.
const MaxSteps = 10_000_000

const (
	stepsPerItem        = 4
	bytesPerStep        = 4
	stepsPerPayloadByte = 8
	// maxDepth lets an expression put the deepest payload inside lists and objects of its own.
	maxDepth = 2 * value.MaxDepth
)

var (
	errTooCostly = errors.New("the work is past the limit of 10 million steps; use smaller ranges, and fewer predicates inside predicates")
	errTooDeep   = fmt.Errorf("a value nests deeper than the limit of %d levels", maxDepth)
)

// Spent is the steps of all evaluations so far.
func (s *Scope) Spent() int64 { return s.spent + int64(s.steps) }

// spend reports whether the evaluation may go on after n more steps.
func (s *Scope) spend(n int) bool {
	s.steps += n
	return s.err == nil && (s.steps <= MaxSteps || s.allowed())
}

func (s *Scope) allowed() bool {
	if s.left() < 0 {
		s.fail(errTooCostly)
	}
	return s.err == nil
}

// left is how many steps the evaluation may still take.
func (s *Scope) left() int {
	if s.extra == 0 {
		s.extra = max(stepsPerPayloadByte*min(len(s.message().Payload), 1<<26), s.Value.Size())
	}
	return MaxSteps + s.extra - s.steps
}

// afford is spend for a count that a user chose, which may overflow an int.
func (s *Scope) afford(steps float64) bool { return s.spend(int(min(steps, 1<<30))) }

// weigh pays for a walk through all of v. A value may hold the same list many
// times over, and so be far larger than what it cost to build.
func (s *Scope) weigh(v value.Value) bool { return s.weighAt(v, 0) }

func (s *Scope) weighAt(v value.Value, depth int) bool {
	if depth > maxDepth {
		s.fail(errTooDeep)
		return false
	}
	for _, item := range v.Items() {
		if !s.weighAt(item, depth+1) {
			return false
		}
	}
	for _, f := range v.Fields() {
		s.steps += len(f.Name) / bytesPerStep
		if !s.weighAt(f.Value, depth+1) {
			return false
		}
	}
	return s.spend(1 + len(v.Str())/bytesPerStep)
}

// result lets v out only if whoever writes it will finish. What took no steps
// was not built here, and needs no look.
func (s *Scope) result(v value.Value) value.Value {
	if v.Kind() >= value.KindList && s.steps > 0 && !s.weigh(v) {
		return value.Null()
	}
	return v
}
