package script

import (
	"slices"
	"sync"
	"time"

	"github.com/dop251/goja"
)

// A new runtime takes several times as long as a typical codec. So a busy script is
// first tried in a runtime that is used again, in which all that outlasts a call is
// frozen. A write to any of it throws, and a call that throws is made again in a
// new runtime. Results are therefore the same with and without reuse.

const (
	// callsPerFreeze is how many calls find no frozen runtime before one is made.
	// Making one takes about as long as 300 calls, and half a megabyte.
	callsPerFreeze = 1000
	// maxFailures is how many calls in a row may fail in a frozen runtime before it is dropped.
	maxFailures = 8
	// sweepEvery is how long a frozen runtime must have had no call to be dropped.
	sweepEvery = 250 * time.Millisecond
)

// frozenRuntimes keeps the frozen runtimes of one script. A sync.Pool would lose them
// too often: a goroutine that has moved to another processor does not find its own.
type frozenRuntimes struct {
	program   *goja.Program // nil if the script cannot run in one
	lexical   []string      // the top-level let and const
	functions []string

	mu sync.Mutex
	// idle is a stack. The lowest unused of its runtimes have had no call since the last sweep.
	idle   []*runtime
	unused int
	// sweeping means that a timer is set for the next sweep.
	sweeping bool
	misses   uint
}

// take gives a frozen runtime, or nil.
func (f *frozenRuntimes) take() *runtime {
	if f.program == nil {
		return nil
	}
	r, due := f.pop()
	if due {
		return f.build()
	}
	return r
}

// pop gives an idle runtime, or else says whether it is time to make one.
func (f *frozenRuntimes) pop() (r *runtime, due bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	top := len(f.idle) - 1
	if top < 0 {
		f.misses++
		return nil, f.misses%callsPerFreeze == 0
	}
	r = f.idle[top]
	f.idle, f.unused = slices.Delete(f.idle, top, top+1), min(f.unused, top)
	return r, false
}

func (f *frozenRuntimes) push(r *runtime) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.idle = append(f.idle, r)
	if !f.sweeping {
		f.sweeping = true
		time.AfterFunc(sweepEvery, f.sweep)
	}
}

// sweep drops the runtimes that have had no call since the last sweep.
func (f *frozenRuntimes) sweep() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.idle = slices.Delete(f.idle, 0, f.unused)
	f.unused, f.sweeping = len(f.idle), len(f.idle) > 0
	if f.sweeping {
		time.AfterFunc(sweepEvery, f.sweep)
	}
}

func (f *frozenRuntimes) build() *runtime {
	r := newRuntime()
	err := r.run(Surroundings{}, func() {
		check(r.Set("Date", r.dateConstructor()()))
		check(r.Set("console", r.silentConsole()))
		must(r.RunProgram(f.program))
		freeze, _ := goja.AssertFunction(must(r.RunProgram(freezer())))
		roots := []goja.Value{r.GlobalObject()}
		for _, name := range f.lexical {
			roots = append(roots, r.Get(name))
		}
		must(freeze(nil, roots...))
		r.direct = map[string]func(goja.FunctionCall) goja.Value{}
		for _, name := range f.functions {
			if function, ok := r.Get(name).(*goja.Object); ok {
				r.direct[name], _ = function.Export().(func(goja.FunctionCall) goja.Value)
			}
		}
	})
	if err != nil {
		return nil
	}
	r.frozen = true
	return r
}

// giveBack takes a runtime after a call that ended with err.
func (f *frozenRuntimes) giveBack(r *runtime, err error) {
	r.failures++
	if err == nil {
		r.failures = 0
	}
	if r.failures < maxFailures && r.converted < 1<<20 {
		r.Surroundings = Surroundings{}
		r.ClearInterrupt()
		f.push(r)
	}
}

// freezer freezes all that can be reached from its arguments, and the built-in
// prototypes that no property leads to.
var freezer = sync.OnceValue(func() *goja.Program {
	return goja.MustCompile("", `(...roots) => {
		const all = new Set([...roots, [].keys(), new Map().keys(), new Set().keys(), ""[Symbol.iterator](), "".matchAll(/a/g),
			function* () {}, async () => {}]);
		if (globalThis.Iterator) all.add([].keys().drop(0)).add(Iterator.from({next() {}}));
		for (const o of all) {
			if (Object(o) !== o) continue;
			all.add(Object.getPrototypeOf(Object.freeze(o)));
			for (const key of Reflect.ownKeys(o)) {
				const property = Object.getOwnPropertyDescriptor(o, key);
				all.add(property.value).add(property.get).add(property.set);
			}
		}
	}`, true)
})
