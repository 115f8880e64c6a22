package stage

import (
	"slices"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
)

// Output takes what a chain makes. A call is valid only until the method returns.
type Output interface {
	// Call takes a call for these services. The list never changes.
	Call(c *message.Call, services []string)
	// Dead takes a dead letter. Its ID.N is 0; Message, Time and Resume say what to replay.
	Dead(c *message.Call, err error)
}

// Service is what a trigger must know of a service in order to call it.
type Service struct {
	// Placeholders are the expressions in the service's config.
	Placeholders []*expression.Program
	// IgnoresNull means that a null value is no mistake.
	IgnoresNull bool
	// Acts means that the service acts on equipment, or has events that may, and so needs
	// to know a call's age.
	Acts bool
}

// Options is what a chain needs beside its stages.
type Options struct {
	// Stream and Run go into the id of each call.
	Stream string
	Run    uint64
	// SameID makes the variable `id` the same for every call, so that results can be compared.
	SameID bool
	// Services describes the trigger's services, by name.
	Services map[string]Service
	// View, if it is set, makes the View through which expressions read points. Points then
	// answers only for what the journal has not recorded, and may be nil. It answers for
	// `topics.` too, if it is an expression.Topics.
	View   func(o *Options, now *Clock) View
	Points expression.Points
	// Tables answers for `tables.`.
	Tables expression.Tables
	// Publish, if it is set, takes what the decoder wants published on the trigger's
	// connection. It must not wait. Only a live run sets it.
	Publish func(message.Publication)
	// Pins replaces the steps of expression chains that it names. The caller may change
	// it between messages.
	Pins map[string]value.Value
	// InitialState has the variables with which a new key starts, for `test` and `eval`.
	InitialState map[string]value.Value
	// Trace, if set, is told what each stage and step gives.
	Trace func(Step)
	// Held, if set, is told each message that a stage keeps for a later result.
	Held func(stage string, group uint32)
	// Trying means that one message is being tried, so a stage makes the checks that
	// it would make only on some messages.
	Trying bool
	// Limits bounds the state of each stage, and ItemSteps the work for the items of one
	// message. Where they are zero, the usual limits apply.
	Limits    keyed.Limits
	ItemSteps int64
}

// Checked is one stage of a checked config.
type Checked struct {
	// Name is the Kind for the first stage of a kind, and then "where 2" and so on.
	Name, Kind string
	// Mark is what NewMark gives.
	Mark   string
	Config Config
	Traits Traits
}

// Chain is a trigger's stages, joined to each other and to its services.
type Chain struct {
	Options
	// Now is the trigger's time, and Out takes the calls. The owner sets both.
	Now Clock
	Out Output
	// Seen is nil for a trigger that reads no points.
	Seen View
	// Filtered counts the messages that stages have held back.
	Filtered uint64
	// Source and Closed describe the buffer that the call being made comes from, if any.
	Source message.Source
	Closed int64
	// Missing counts the fields that messages lack.
	Missing expression.Missing
	// Decoding is how the trigger reads its payloads. The owner sets it before the first frame is made.
	Decoding *format.Decoding

	decimalComma bool
	// envs has one entry for each stage, and then one that calls the trigger's `service`.
	envs   []*Env
	final  *Caller
	frames []*Frame
	// sends means that a stage calls services, so a message may end with no call.
	sends bool

	calls uint64
	// call and scratch are reused from one call to the next.
	call    message.Call
	scratch []byte
}

// NewChain joins stages, which end in a call to services. Build must follow.
func NewChain(stages []Checked, services []string, decimalComma bool, o Options) *Chain {
	c := &Chain{Options: o, decimalComma: decimalComma}
	if o.View != nil {
		c.Seen = o.View(&o, &c.Now)
		c.Points = c.Seen
	}
	c.final = c.NewCaller(services)
	next := &Env{Chain: c, Checked: Checked{Name: "service", Traits: Traits{Services: services}}, index: len(stages)}
	next.Stage = finalCall{next}
	next.reads, next.nullIgnored = readsOf(c.final.placeholders), c.final.refusingNull == nil
	c.envs = append(c.envs, next)
	for i, s := range slices.Backward(stages) {
		caller := c.NewCaller(s.Traits.Services)
		e := &Env{Chain: c, Checked: s, index: i, next: next, nullIgnored: next.nullIgnored && caller.refusingNull == nil}
		e.reads = readsOf(slices.Concat(s.Traits.Programs, caller.placeholders)).and(next.reads)
		e.readsLater, c.sends = next.readsLater, c.sends || len(s.Traits.Services) > 0
		if s.Traits.Holds {
			e.readsLater = next.reads
		}
		c.envs, next = append(c.envs, e), e
	}
	slices.Reverse(c.envs)
	return c
}

// Build makes each stage anew, with no state.
func (c *Chain) Build() {
	c.frames = c.frames[:min(1, len(c.frames))]
	for _, e := range c.Stages() {
		e.Stage = e.Config.New(e)
	}
}

// Stages lists the stages in order.
func (c *Chain) Stages() []*Env { return c.envs[:len(c.envs)-1] }

// NewFrame makes a frame. The first is for arriving messages; a stage that makes
// messages of its own needs another, since the one that caused it is still in use.
func (c *Chain) NewFrame() *Frame {
	f := &Frame{}
	topics, _ := c.Points.(expression.Topics)
	f.Scope = expression.Scope{
		DecimalComma: c.decimalComma, Decoding: c.Decoding,
		Points: c.Points, Topics: topics, Tables: c.Tables, Pins: c.Pins, Missing: &c.Missing,
	}
	if c.Trace != nil {
		f.Trace = func(step string, v value.Value, pinned bool) {
			c.Trace(Step{Stage: f.Reached(), Name: step, Value: new(v.Clone()), Pinned: pinned})
		}
	}
	c.frames = append(c.frames, f)
	return f
}

// Release drops all references to messages, so that a large one can be freed.
func (c *Chain) Release() {
	for _, f := range c.frames {
		f.release()
	}
	c.call, c.scratch = message.Call{}, nil
}

// Enter gives a decoded message to the first stage.
func (c *Chain) Enter(f *Frame) { c.envs[0].enter(f) }

// after gives the stage that takes what the marked one passes on.
func (c *Chain) after(mark string) *Env {
	if e := c.find(mark); e != nil {
		return e.next
	}
	return c.takingResults()
}

// takingResults gives the stage that takes the results of one that an edit has removed.
func (c *Chain) takingResults() *Env {
	i := len(c.envs) - 1
	for i > 0 && c.envs[i-1].Traits.TakesResults {
		i--
	}
	return c.envs[i]
}

// Removed makes the Env for the stored state of a stage of an earlier config. outline has the
// marks of all that config's stages. successor is the stage that takes its place, or nil.
func (c *Chain) Removed(mark string, outline []string, successor *Env) *Env {
	e := &Env{Chain: c, Checked: Checked{Name: MarkedName(mark), Mark: mark}, next: c.takingResults(), inPlace: c.placeOf(mark, outline)}
	if successor != nil {
		e.Name, e.Mark, e.next, e.inPlace = successor.Name, successor.Mark, successor.next, successor.next
	}
	e.index = e.next.index - 1
	return e
}

// placeOf gives the stage that now follows those which stood before the marked one in an outline.
func (c *Chain) placeOf(mark string, outline []string) *Env {
	at, place := c.envs[0], max(slices.Index(outline, mark), 0)
	for _, earlier := range outline[:place] {
		passed := c.find(earlier)
		// An edit may have left nothing but its kind and its position to tell a stage by.
		if passed == nil && Liken(earlier, at.Mark) == SameKind &&
			!slices.ContainsFunc(outline[place:], func(later string) bool { return c.find(later) == at }) {
			passed = at
		}
		if passed != nil && passed.index >= at.index {
			at = passed.next
		}
	}
	return at
}

// HoldsMessages is for a removed stage that passes on messages, and not results. Those
// go on from where it stood.
func (e *Env) HoldsMessages() { e.next, e.index = e.inPlace, e.inPlace.index-1 }

// Env is a stage's place in a chain, and all that the stage can do.
type Env struct {
	*Chain
	Checked
	Stage Stage
	// Entered counts the messages that have come to the stage.
	Entered uint64

	index int
	next  *Env
	// inPlace is the stage that now follows the place of a removed one.
	inPlace *Env
	// reads is what this stage and the later ones read. readsLater is the part of it
	// that is read only after a stage has held the message.
	reads, readsLater reads
	// nullIgnored means that every service from here on ignores a null.
	nullIgnored bool
}

// Pass hands f to the next stage.
func (e *Env) Pass(f *Frame) { e.next.enter(f) }

func (e *Env) enter(f *Frame) {
	for f.replay != nil && f.replay.skips(e) {
		e = e.next
		if e == nil {
			return
		}
	}
	e.Entered++
	f.at = e
	e.Stage.Handle(f)
}

// Filter counts a message that the stage holds back for good. The remark says why.
func (e *Env) Filter(f *Frame, remark string) {
	e.Filtered++
	e.Remark(f, remark)
}

// Keeps says that the stage keeps f, in a group whose result will name it as its source.
func (e *Env) Keeps(group uint32) {
	if e.Held != nil {
		e.Held(e.Name, group)
	}
}

// Admit passes f on if a test held, filters it if not, and makes a dead letter if the
// test failed.
func (e *Env) Admit(f *Frame, pass bool, err error, otherwise string) {
	switch {
	case err != nil:
		e.Fail(f, err)
	case pass:
		e.Show(f, value.Bool(true), "")
		e.Pass(f)
	default:
		e.Filtered++
		e.Show(f, value.Bool(false), otherwise)
	}
}

// Step is what one stage, or one step of an expression chain in it, gave.
type Step struct {
	Stage string `json:"stage"`
	// Name is that of a chain's step, and empty for the stage itself.
	Name string `json:"step,omitempty"`
	// Value is nil if the stage gave nothing.
	Value  *value.Value `json:"value,omitempty"`
	Pinned bool         `json:"pinned,omitempty"`
	// Remark says in words what became of the message.
	Remark string `json:"remark,omitempty"`
	// Error is why the message became a dead letter here.
	Error string `json:"error,omitempty"`
}

// Show tells the trace, if there is one, what the stage that has f gave.
func (c *Chain) Show(f *Frame, v value.Value, remark string) {
	if c.Trace != nil {
		c.show(f, v, remark)
	}
}

// show is apart from Show so that Show is inlined.
func (c *Chain) show(f *Frame, v value.Value, remark string) {
	c.Trace(Step{Stage: f.Reached(), Value: new(v.Clone()), Remark: remark})
}

// Remark tells the trace, if there is one, what became of f.
func (c *Chain) Remark(f *Frame, remark string) {
	if c.Trace != nil {
		c.Trace(Step{Stage: f.Reached(), Remark: remark})
	}
}
