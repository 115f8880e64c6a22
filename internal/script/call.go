package script

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"sluice/internal/message"
	"sluice/internal/value"
)

// Surroundings is all that a call can learn besides its arguments.
type Surroundings struct {
	// Now is what Date gives, in Unix nanoseconds.
	Now int64
	// Message, which may be nil, and Index seed Math.random, with Now and the arguments.
	Message *message.Message
	Index   int

	args []value.Value
}

// Call calls one of the Functions, as if the file had just been loaded. The result may point into args.
func (c *Config) Call(function string, args []value.Value, s Surroundings) (result value.Value, err error) {
	if function == decodeUplink && c.olderStyle != nil {
		return c.olderStyle.decodeUplink(c, args, s)
	}
	s.args = args
	if r := c.frozen.take(); r != nil {
		result, err = r.call(function, s, func() {})
		c.frozen.giveBack(r, err)
		if err == nil || errors.Is(err, errTime) {
			return result, err
		}
	}
	result, err = c.callInNewRuntime(function, s)
	if errors.Is(err, errMemory) {
		// Memory is measured for the whole process, so the growth may have been another's.
		return c.callInNewRuntime(function, s)
	}
	return result, err
}

func (c *Config) callInNewRuntime(function string, s Surroundings) (value.Value, error) {
	r := newRuntime()
	return r.call(function, s, func() { c.runTopLevel(r) })
}

func (c *Config) runTopLevel(r *runtime) {
	if c.usesDate {
		r.defineLazily("Date", r.dateConstructor())
	}
	if c.usesConsole {
		r.defineLazily("console", r.silentConsole)
	}
	must(r.RunProgram(c.program))
}

// runtime is a JavaScript world. It belongs to one goroutine at a time.
type runtime struct {
	*goja.Runtime
	Surroundings
	random   *rand.Rand
	date     goja.Value // the Date constructor, once it is needed
	watchdog *watchdog
	frozen   bool
	// direct has the functions of a frozen runtime. After a usual call goja runs the jobs of
	// promises, of which there are none here, and frees its stack, which the next call needs.
	direct map[string]func(goja.FunctionCall) goja.Value
	// items is a scratch buffer for the bytes that go in.
	items []any
	// converted is the size in bytes of the values that have gone in and out.
	converted int
	// failures counts the calls in a row that failed, if the runtime is frozen.
	failures int
}

func newRuntime() *runtime {
	r := &runtime{Runtime: goja.New(), watchdog: new(watchdog)}
	r.SetParserOptions(parser.WithDisableSourceMaps)
	r.SetMaxCallStackSize(maxCallDepth)
	r.SetTimeSource(r.now)
	r.SetRandSource(r.nextRandom)
	return r
}

func (r *runtime) call(function string, s Surroundings, prepare func()) (result value.Value, err error) {
	err = r.run(s, func() {
		prepare()
		given := make([]goja.Value, len(s.args))
		for i, arg := range s.args {
			given[i] = r.toScript(arg)
		}
		result = r.fromScript(r.invoke(function, given), 0)
	})
	return result, err
}

func (r *runtime) invoke(function string, args []goja.Value) (result goja.Value) {
	if direct := r.direct[function]; direct != nil {
		exception := r.Try(func() { result = direct(goja.FunctionCall{This: goja.Undefined(), Arguments: args}) })
		if exception != nil {
			panic(exception)
		}
		return result
	}
	f, ok := goja.AssertFunction(r.Get(function))
	if !ok {
		panic(fmt.Errorf("the script's top level has replaced the function %s; give the variable another name", function))
	}
	return must(f(goja.Undefined(), args...))
}

// run does work within the limits of one call. The work fails by panicking, as goja's own functions do.
func (r *runtime) run(s Surroundings, work func()) (err error) {
	r.Surroundings, r.random, r.converted = s, nil, 0
	r.watchdog.start(r.Runtime)
	defer r.watchdog.stop(!r.frozen)
	defer func() {
		if cause := recover(); cause != nil {
			err = r.explain(cause)
		}
	}()
	work()
	return nil
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (r *runtime) now() time.Time { return time.Unix(0, r.Now) }

func (r *runtime) nextRandom() float64 {
	if r.random == nil {
		seed := fmt.Appendf(nil, "%d %d %s", r.Now, r.Index, value.List(r.args).AppendJSON(nil))
		if m := r.Message; m != nil {
			seed = append(append(seed, m.Topic...), m.Payload...)
		}
		r.random = rand.New(rand.NewChaCha8(sha256.Sum256(seed)))
	}
	return r.random.Float64()
}

// defineLazily gives a global its value when the script first reads it.
func (r *runtime) defineLazily(name string, build func() goja.Value) {
	global := r.GlobalObject()
	define := func(v goja.Value) goja.Value {
		check(global.DefineDataProperty(name, v, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE))
		return v
	}
	get := r.ToValue(func(goja.FunctionCall) goja.Value { return define(build()) })
	set := r.ToValue(func(call goja.FunctionCall) goja.Value { return define(call.Argument(0)) })
	check(global.DefineAccessorProperty(name, get, set, goja.FLAG_TRUE, goja.FLAG_FALSE))
}

// silentConsole is there because many codecs still hold their authors' console.log.
func (r *runtime) silentConsole() goja.Value {
	console, nothing := r.NewObject(), r.ToValue(func(goja.FunctionCall) goja.Value { return goja.Undefined() })
	for _, name := range []string{"log", "debug", "info", "warn", "error", "trace", "assert", "table"} {
		check(console.Set(name, nothing))
	}
	return console
}

// explain words what a call panicked with, after the place in the script.
func (r *runtime) explain(cause any) error {
	switch e := cause.(type) {
	case *goja.InterruptedError:
		return located(e.Stack(), e.Unwrap())
	case *goja.StackOverflowError:
		return located(e.Stack(), errCallDepth)
	case *goja.Exception:
		return located(e.Stack(), r.thrown(e.Value()))
	case goja.Value:
		return r.thrown(e)
	case error:
		return e
	default:
		return fmt.Errorf("the JavaScript engine failed: %v", cause)
	}
}

// thrown gives the text of what a script threw. Making it can run the script's code, and fail too.
func (r *runtime) thrown(v goja.Value) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the script threw a value that has no text")
		}
	}()
	text := v.String()
	if text == "[object Object]" {
		text = r.fromScript(v, 0).String()
	}
	return fmt.Errorf("%.500s", text)
}

func located(stack []goja.StackFrame, err error) error {
	for _, frame := range stack {
		if at := frame.Position(); at.Line > 0 && at.Filename != "" && at.Filename != "<eval>" {
			return fmt.Errorf("%s:%d:%d: %w", at.Filename, at.Line, at.Column, err)
		}
	}
	return err
}
