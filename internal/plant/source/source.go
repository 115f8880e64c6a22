// Package source is the seam between points and the servers that have their
// values. A kind of source is a package below this one, listed in point/kinds.go.
// It has an Address (its key in a point), a Server (its key under `servers`) and
// a Client, which may also be a Subscriber, a Writer or a Browser.
package source

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Server is the config of a server.
type Server interface {
	// Check validates an entry of `servers`. It runs before any Address.Check.
	Check(k *setting.Checker)
	// Open makes a client. It does no I/O: a client connects when it is first
	// used, and again after each failure.
	Open(env *Environment) Client
}

// Address is the config that says where on a server a point's value is.
type Address interface {
	// Check validates the address and finds its server, usually with Named.
	Check(k *setting.Checker, servers Servers) Binding
}

// Binding is all that code outside a kind's package knows about an address.
type Binding struct {
	Server Server
	// Name is the server's name under `servers`. If it is empty, the point describes
	// its server itself, and the points with the same Key share one client.
	Name, Key string
	// Subscribes means that the client is a Subscriber. The point is then
	// subscribed, unless it has a schedule.
	Subscribes bool
	// Local means that only this machine can reach the server, as on a serial line.
	Local bool
	// Fits is nil unless the client is a Writer and the address can be written. It
	// refuses the values that are known not to fit without asking the server.
	Fits func(v value.Value) error
}

// Servers is the section `servers`.
type Servers = setting.Map[Server]

// Named finds the server of that name, which must be of the kind S.
func Named[S Server](k *setting.Checker, servers Servers, name string, pos setting.Pos) (server S, ok bool) {
	found, exists := servers.Get(name)
	if !k.Refer("server", name, pos) || !exists {
		return server, false
	}
	server, ok = found.(S)
	if !ok {
		k.Errorf(pos, "server %s speaks another protocol; name a server of this point's kind", name)
	}
	return server, ok
}

// Sample is what a server says of one address.
type Sample struct {
	// Value must not point into memory that is reused.
	Value value.Value
	// Time is the server's time of the value in Unix nanoseconds, or 0 if it gives none.
	Time int64
	// Err makes the point bad; it keeps its last value. The text must not differ
	// between two failures of one cause, or each would fire `changed`.
	Err error
	// Uncertain is why the server doubts Value. The point takes it and is stale.
	Uncertain string
}

// Client talks to one server.
type Client interface {
	// Read fills in a sample for each address. Its error is the server's health: nil
	// if the server was reached, whatever it said of single addresses. After an
	// error, the samples that are left empty get it. Reads never overlap each other,
	// but Subscribe and Write may be running.
	Read(ctx context.Context, addresses []Address, samples []Sample) error
	// Close hangs up. No other method is running, or is called afterwards.
	Close()
}

// Subscriber is a Client whose server reports changes by itself.
type Subscriber interface {
	// Subscribe reports the present values and then each change, and reconnects by
	// itself, until ctx ends. When a reload changes the addresses, ctx ends and
	// Subscribe is called again once it has returned.
	Subscribe(ctx context.Context, addresses []Address, to Receiver)
}

// Receiver takes what a subscription reports, from one goroutine at a time.
type Receiver interface {
	// Update takes changes in order. It waits until the events that they cause for
	// triggers are on disk, so hand it many at a time. It does not keep the slice.
	Update(changes []Change)
	// Health says that the server is reached (nil), or why not. An error makes all
	// subscribed points bad, until Update brings their values again.
	Health(err error)
}

// Change is a sample of one of the addresses given to Subscribe.
type Change struct {
	Index int
	Sample
	// Age is how long the change has waited at the server, as during an outage. Its events are that old.
	Age time.Duration
}

// Writer is a Client that can write.
type Writer interface {
	// Write sends the value at most once, and never after ctx has ended. It returns
	// nil when the server has confirmed it. Mark an error with NotSent or Refused
	// if that is certain; any other means that the outcome is unknown. Writes
	// never overlap each other.
	Write(ctx context.Context, address Address, v value.Value) error
}

// What is known of a write that failed.
var (
	ErrNotSent = errors.New("not written")
	ErrRefused = errors.New("refused")
)

type marked struct{ cause, mark error }

func (m marked) Error() string   { return m.cause.Error() }
func (m marked) Unwrap() []error { return []error{m.cause, m.mark} }

// NotSent marks the error of a write that had no effect, and may work later.
func NotSent(err error) error { return marked{err, ErrNotSent} }

// Refused marks the error of a write that had no effect, and would fail again.
func Refused(err error) error { return marked{err, ErrRefused} }

// Browser is a Client whose server can list its variables, for `sluice browse`.
type Browser interface {
	// Browse calls found for each variable, and stops at its first error.
	Browse(ctx context.Context, found func(Variable) error) error
}

// Variable is something on a server that could be a point.
type Variable struct {
	// Name is any text. `sluice browse` makes a valid and unique point name of it.
	Name string
	// Address has the keys of the address besides `server`, each with its text.
	Address setting.Map[string]
	// Unit and Comment may be empty.
	Unit, Comment string
}

// Environment is what clients get from Sluice.
type Environment struct {
	// DataDir is where a client may keep a file, such as its certificate. It may
	// not exist yet.
	DataDir string
	Logger  *slog.Logger
	// Points and Topics are for expressions. They are nil in `sluice browse`.
	Points expression.Points
	Topics expression.Topics

	shared map[string]io.Closer
}

// Share gives what clients have in common under a key, such as a pool of
// connections, and makes it on first use. Only Server.Open may call it.
func Share[T io.Closer](env *Environment, key string, create func() T) T {
	if env.shared == nil {
		env.shared = map[string]io.Closer{}
	}
	if env.shared[key] == nil {
		env.shared[key] = create()
	}
	return env.shared[key].(T)
}

// Close closes what was shared, once all clients are closed.
func (env *Environment) Close() {
	for _, shared := range env.shared {
		_ = shared.Close() // nothing is waiting to be written
	}
	env.shared = nil
}
