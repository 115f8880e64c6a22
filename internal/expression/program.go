// Package expression owns the expressions, chains, mappings and templates of a
// config: it checks them, compiles them and evaluates them.
//
// The syntax is expr's, read by expr's parser. The tree is compiled to Go
// closures over value.Value and not to expr's virtual machine, because null,
// 64-bit integers and ordered objects change the meaning of every operator, and
// because the machine boxes each value. BenchmarkRoute compares the two.
package expression

import (
	"fmt"
	"slices"

	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Options says where an expression stands.
type Options struct {
	// Vars has the variables that exist there. points, devices and topics
	// always do.
	Vars Vars
	// Own names the caller's own variables, whose values are in Scope.Own.
	Own []string
	// State names the variables of `state`. If it is nil, any name is taken.
	State []string
	// Value is the kind of `value` where that is known, as from its format.
	Value value.Kind
	// Want refuses an expression that evidently gives something else.
	Want Want
}

// Want is what the result of an expression is needed as.
type Want uint8

// The things to want.
const (
	Anything Want = iota
	Condition
	Number
	List
)

// refusal says why a value of this kind will not do, or is empty.
func (w Want) refusal(kind value.Kind) string {
	switch {
	case kind == value.KindNull:
		return ""
	case w == Condition && kind != value.KindBool:
		return notCondition(kind).Error()
	case w == Number && !kind.IsNumber():
		return fmt.Sprintf("this gives %s, where a number is needed; pick a field, or convert text with number()", kind)
	case w == List && kind != value.KindList:
		return fmt.Sprintf("this gives %s, where a list is needed", kind)
	}
	return ""
}

// Program is a compiled expression, chain or mapping. It never changes, and
// any number of goroutines may evaluate it, each with its own Scope.
type Program struct {
	term
	*facts
	source string
	pos    setting.Pos
	fields []Field
}

// facts is what compiling found out about a whole program.
type facts struct {
	slots                    int
	variables, points, steps []string
	topics                   []string
	modules                  []Module
	tables                   []string
	readsPoint               map[string]bool // indexes points, of which there may be thousands
	parentPaths              [][]string
	// stateNames has the name after each use of `state`, which is empty where all of it is read.
	stateNames []string
}

// Field is one entry of a mapping.
type Field struct {
	Name    string
	Program *Program
}

// Module names a device's module.
type Module struct{ Device, Name string }

// Source tells one program from another. Long strings in it, which may be
// keys, are replaced by their digests.
func (p *Program) Source() string { return p.source }

// Pos is where the program stands in the config.
func (p *Program) Pos() setting.Pos { return p.pos }

// Kind is the kind of every result but null, if that is known. Of the kinds of
// number it may be any.
func (p *Program) Kind() (kind value.Kind, known bool) { return p.sample.Kind(), !p.sample.IsNull() }

// Fields has the entries of a mapping, and is nil for any other program.
func (p *Program) Fields() []Field { return p.fields }

// Uses reports whether the program reads a variable. The program may be nil.
func (p *Program) Uses(variable string) bool {
	return p != nil && slices.Contains(p.variables, variable)
}

// ReadsState reports whether the program reads a variable of `state`. The program may be nil.
func (p *Program) ReadsState(name string) bool {
	return p != nil && (slices.Contains(p.stateNames, name) || slices.Contains(p.stateNames, ""))
}

// ParentPaths lists the fixed names that follow each use of `parent`.
func (p *Program) ParentPaths() [][]string { return p.parentPaths }

// Points lists the points that the program reads.
func (p *Program) Points() []string { return p.points }

// Topics lists the topics whose attributes the program reads.
func (p *Program) Topics() []string { return p.topics }

// Modules lists the modules of devices that the program reads.
func (p *Program) Modules() []Module { return p.modules }

// Steps lists the names of the program's chain steps.
func (p *Program) Steps() []string { return p.steps }

func (p *Program) begin(s *Scope) {
	s.spent, s.steps, s.extra = s.Spent(), 0, 0
	if s.err != nil {
		s.err = nil
	}
	if len(s.locals) < p.slots {
		s.locals = make([]value.Value, p.slots)
	}
}

// Eval gives the program's result. It may point into the values in s, but not
// into s itself.
func (p *Program) Eval(s *Scope) (value.Value, error) {
	p.begin(s)
	v := s.result(p.eval(s))
	if s.err != nil {
		return value.Null(), s.err
	}
	return v, nil
}

// Test evaluates a condition. Null is false.
func (p *Program) Test(s *Scope) (bool, error) {
	v, err := p.Truth(s)
	return v.Bool(), err
}

// Truth evaluates a condition to true, false or null.
func (p *Program) Truth(s *Scope) (value.Value, error) {
	v, err := p.Eval(s)
	if v.Kind() > value.KindBool {
		return value.Null(), fmt.Errorf("in %s: %w", label(p.source), notCondition(v.Kind()))
	}
	return v, err
}

// AppendDatum adds the data of the result's Datum to dst, or nothing if there
// is an error. A mapping is written without being built.
func (p *Program) AppendDatum(dst []byte, s *Scope) ([]byte, message.Form, error) {
	p.begin(s)
	var out []byte
	form := message.JSON
	if p.write != nil {
		out = p.write(dst, s)
	} else {
		out, form = s.result(p.eval(s)).AppendDatum(dst)
	}
	if s.err != nil {
		return dst, message.Failed, s.err
	}
	return out, form, nil
}
