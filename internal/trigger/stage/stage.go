// Package stage is the seam between a trigger and the kinds of stage. It has the
// interfaces that a kind provides, and the chain that takes a message from one
// stage to the next. Each kind is a package below this one. No stage does I/O,
// and each is handed its time.
package stage

import (
	"slices"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/setting"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// Config is the config of one kind of stage.
type Config interface {
	// Check compiles the stage at its place in the list, and updates the place
	// for the stages that follow.
	Check(k *setting.Checker, at *Place) Traits
	// New makes the stage of a checked config, with no state.
	New(env *Env) Stage
}

// Place is what is known at one position in a trigger's list of stages.
type Place struct {
	// Options has the variables that exist here.
	expression.Options
	// Timed means that an earlier stage has set the messages' own time.
	Timed bool
	// Reduced means that what comes here is the results of an earlier stage, made
	// some time after their messages arrived.
	Reduced bool
	// Delay is the longest that earlier stages hold a message back, to sort it or to let
	// its window fill.
	Delay time.Duration
	// ByTopic means that the variable `key` differs from one topic to another.
	ByTopic bool
	// Upstream is a fingerprint of the decoding and of the earlier stages, but for those that
	// only test a message or only call services.
	Upstream string
	// Last means that only the trigger's `service` follows.
	Last bool
}

// Compile compiles an expression that stands here. It gives nil for a nil node.
func (p *Place) Compile(k *setting.Checker, n *setting.Node, want expression.Want) *expression.Program {
	o := p.Options
	o.Want = want
	return expression.Compile(n, o, k)
}

// Reshape records that a stage replaces `value`, and adds variables.
func (p *Place) Reshape(adds expression.Vars) { p.Vars, p.Value = p.Vars|adds, value.KindNull }

// SplitsTopics reports whether two topics never have the same value of by.
func (p *Place) SplitsTopics(by *expression.Program) bool {
	if by == nil {
		return false
	}
	for _, f := range by.Fields() {
		if p.SplitsTopics(f.Program) {
			return true
		}
	}
	return by.Source() == "topic" || by.Source() == "key" && p.ByTopic
}

// Traits is all that code outside a kind's package knows about a checked stage.
type Traits struct {
	// Programs are the stage's expressions. Some may be nil.
	Programs []*expression.Program
	// Services are those that the stage calls.
	Services []string

	// Reshapes means that the stage only works out values, so that every replay of a
	// dead letter runs it again.
	Reshapes bool
	// Replaces means that the stage's result is the message's new value, and all that it does.
	Replaces bool
	// OnlyTests means that nothing of the stage's expressions shows but whether a message goes on.
	OnlyTests bool
	// Once means that the stage remembers a message or acts on it, so that a replay
	// must not take the message through it a second time.
	Once bool
	// Filters means that the stage may pass on nothing for a message.
	Filters bool
	// Holds means that the stage keeps messages, and passes something on later.
	Holds bool
	// TakesResults means that the stage can take the result of any other. After an edit
	// has removed a stage, what that held goes through the last stages that do.
	TakesResults bool
	// Windows means that the stage compares the messages' own time with the clock.
	Windows bool
	// SharesTopics means that a key of the stage's state may span several topics.
	SharesTopics bool

	// Identity is set for a Stateful stage. Stored state is given to a stage only if
	// their identities are equal, so it covers all that gives the state its meaning.
	Identity string
	// Signs tell the stage from others of its kind after its config is edited. Two that share one
	// are taken for the same. If there are none, Identity serves.
	Signs []string
	// EndsOnAnyEdit adds all of the trigger's stages to the identity.
	EndsOnAnyEdit bool
	// WhenTrying says what the stage does differently under Options.Trying.
	WhenTrying string
}

// Stage handles messages. It belongs to one goroutine.
type Stage interface {
	// Handle takes one message, and passes on none, one or many through its Env. The
	// frame is valid only until Handle returns.
	Handle(f *Frame)
}

// Stateful is a Stage whose state is committed with the trigger's position.
type Stateful interface {
	// Dirty reports whether Append has anything to add.
	Dirty() bool
	// Append adds the whole state to dst, or the changes since the last Append. Of a large whole
	// state it adds only a piece. The stage then stays Dirty, and gives the rest as changes.
	Append(dst []byte, whole bool) []byte
	// Read applies what Append wrote. Env.Now is as it was then. A whole state is read
	// into a new stage.
	Read(r *wire.Reader, whole bool)
	// Counts says what the stage holds, and has done since it was made.
	Counts() Counts
}

// Resumer is a Stateful stage that has work to do after its last Read.
type Resumer interface{ Resume() }

// Joiner is a Stateful stage whose results may span the time at which a replay starts it.
type Joiner interface {
	// JoinAt says that the stage has missed the messages before a Unix time. It is to leave
	// out the results that those belong to, and count their other messages as discarded.
	JoinAt(now int64)
}

// Keeper is a Stage that keeps users' variables.
type Keeper interface {
	// Names lists the variables.
	Names() []string
	// Variables yields each key with an object of its variables, in no order. The values
	// are valid until the stage next handles a message.
	Variables(yield func(key, variables value.Value) bool)
	// SetVariables sets those fields of an object that are the stage's variables, and names them.
	SetVariables(key, variables value.Value) (taken []string, err error)
}

// Never is the Wait of a stage that has no deadline.
const Never = 1<<63 - 1

// Timed is a Stage with deadlines.
type Timed interface {
	// Wait is the time from now until the next deadline, which is negative if that
	// has passed, or Never.
	Wait(now Clock) int64
	// Fire does what Wait(now) spoke of. Env.Now is the time of the deadline.
	Fire(now Clock)
}

// Holder is a Stage that holds messages which it has yet to pass on.
type Holder interface {
	// Flush passes them on, since no more messages will come. Results have the given reason.
	Flush(reason string)
}

// Lister is a Holder that can say what it holds.
type Lister interface {
	// List gives the oldest open buffers, with the time that each has left at now.
	List(limit int, now Clock) []OpenBuffer
}

// OpenBuffer describes an open buffer.
type OpenBuffer struct {
	Stage string      `json:"stage"`
	Key   value.Value `json:"key"`
	Count int         `json:"count"`
	// Size is the count at which it closes, or 0.
	Size   int       `json:"size,omitempty"`
	Bytes  int       `json:"bytes"`
	Opened time.Time `json:"opened"`
	// SecondsLeft is the time until it closes, or nil if only its size closes it.
	SecondsLeft *float64 `json:"seconds_left"`
}

// Retirer is a Config whose stored state may hold messages, which must still be
// passed on after an edit has removed the stage or changed its identity.
type Retirer interface {
	// Retired makes a stage that can only read such a state and end it. It is called
	// on an empty config.
	Retired(env *Env) Retired
}

// Retired is the state of a stage of an earlier config.
type Retired interface {
	Stateful
	// End passes on what is held. successor is the new stage that takes its place, or nil.
	End(successor Stage)
}

// Counts says what a stage holds and has done.
type Counts struct {
	// Keys is how many keys the stage has state for.
	Keys int
	// Buffered counts the messages held now, Discarded those that the config asked to
	// drop, and Forgotten the keys that a limit removed.
	Buffered, Discarded, Forgotten uint64
	// Notice says which limit has been reached, if one has.
	Notice string
}

// Lull is how long a connected key must be quiet before what it has sent is taken
// to be all that it had.
const Lull = int64(2 * time.Second)

// Clock is a trigger's own time. Its Steady and Listening never step back.
type Clock struct {
	message.Stamp
	// Resumed is the Listening time at which the trigger last began to listen again.
	Resumed int64
}

// Until is the wait for a deadline on the Listening clock. It lasts at least until a
// lull after the trigger began to listen again, since messages that would meet the
// deadline may have been queued meanwhile.
func (c Clock) Until(deadline int64) int64 { return max(deadline, c.Resumed+Lull) - c.Listening }

// Expression is the config of a kind that is written as one expression.
type Expression struct{ Node *setting.Node }

// Decode implements setting.Decoder.
func (e *Expression) Decode(n *setting.Node, _ *setting.Checker) { e.Node = n }

// CheckServices checks the names of the services that are listed under key.
func CheckServices(k *setting.Checker, place setting.Place, key string, names []string) {
	for i, name := range names {
		if k.Refer("service", name, place.AtItem(key, i)) && slices.Contains(names[:i], name) {
			k.Errorf(place.AtItem(key, i), "the service %s is named twice; remove one", name)
		}
	}
}
