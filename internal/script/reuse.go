package script

import (
	"sync"
	"sync/atomic"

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
)

// frozenRuntimes keeps the frozen runtimes of one script.
type frozenRuntimes struct {
	program *goja.Program // nil if the script cannot run in one
	lexical []string      // the top-level let and const
	idle    sync.Pool
	misses  atomic.Uint32
}

// take gives a frozen runtime, or nil.
func (f *frozenRuntimes) take() *runtime {
	if f.program == nil {
		return nil
	}
	r, _ := f.idle.Get().(*runtime)
	if r == nil && f.misses.Add(1)%callsPerFreeze == 0 {
		return f.build()
	}
	return r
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
		f.idle.Put(r)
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
