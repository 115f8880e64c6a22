package device

import (
	"slices"
	"sync/atomic"
	"time"

	"sluice/internal/expression"
	"sluice/internal/health"
	"sluice/internal/input/event"
	"sluice/internal/plant/point"
	"sluice/internal/value"
)

// module is the present value of one module.
type module struct {
	number           int
	value            value.Value
	updated, changed int64
}

func bad(why string) expression.Reading { return expression.Reading{Quality: point.Bad, Error: why} }

func (m module) reading() expression.Reading {
	r := expression.Reading{Value: m.value, Quality: point.Good}
	if m.value.IsNull() {
		r = bad("the board sent nan, inf or nothing; check its sensor")
	}
	r.UpdateTime, r.ChangeTime = m.updated, m.changed
	return r
}

// modules is a list in order, which one writer at a time replaces whole.
type modules struct{ list atomic.Pointer[[]module] }

func (ms *modules) all() []module {
	if list := ms.list.Load(); list != nil {
		return *list
	}
	return nil
}

func placeOf(modules []module, number int) (int, bool) {
	return slices.BinarySearchFunc(modules, number, func(m module, number int) int { return m.number - number })
}

func (ms *modules) get(number int) (module, bool) {
	modules := ms.all()
	if at, ok := placeOf(modules, number); ok {
		return modules[at], true
	}
	return module{}, false
}

func (ms *modules) reading(number int) expression.Reading {
	if m, ok := ms.get(number); ok {
		return m.reading()
	}
	return bad("it has had no value yet")
}

// next is what a module becomes if it is set at a time.
func (ms *modules) next(s Setting, at int64) module {
	m := module{number: s.Module, value: valueOf(s.Text), updated: at, changed: at}
	if was, had := ms.get(s.Module); had && value.Equal(was.value, m.value) {
		m.changed = was.changed
	}
	return m
}

func (ms *modules) set(changed ...module) {
	modules := slices.Clone(ms.all())
	for _, m := range changed {
		if at, ok := placeOf(modules, m.number); ok {
			modules[at] = m
		} else {
			modules = slices.Insert(modules, at, m)
		}
	}
	ms.list.Store(&modules)
}

// Module answers for devices.NAME.MODULE in expressions. It takes no lock.
func (r *Registry) Module(name, module string) expression.Reading {
	d, ok := r.byName.get(name)
	if !ok {
		return bad("there is no such device")
	}
	number, err := ParseModule(module)
	if err != nil {
		return bad(err.Error())
	}
	return d.newest.reading(number)
}

// Point describes a module as `sluice point get` does a point.
func (r *Registry) Point(name, module string) (point.Status, error) {
	d, number, err := r.findModule(name, module)
	if err != nil {
		return point.Status{}, err
	}
	now := d.modules.reading(number)
	return point.Status{
		Health: health.Health{State: now.Quality == point.Good, Error: now.Error}, Value: now.Value, Quality: now.Quality,
		UpdateTime: moment(now.UpdateTime), ChangeTime: moment(now.ChangeTime),
	}, nil
}

func (r *Registry) findModule(name, module string) (*device, int, error) {
	d, err := r.find(name)
	if err != nil {
		return nil, 0, err
	}
	number, err := ParseModule(module)
	return d, number, err
}

// update sets all modules before any event, so that a rule sees one whole message.
func (d *device) update(changed []module, emit func(event.Name, event.Body)) {
	var was modules
	was.list.Store(d.newest.list.Load())
	d.newest.set(changed...)
	for _, m := range changed {
		d.announce(m.number, was.reading(m.number), m.reading(), emit)
	}
}

// announce fires the events of a module that has gone from one reading to another.
func (d *device) announce(number int, was, now expression.Reading, emit func(event.Name, event.Body)) {
	prefix, body := moduleName(number)+".", point.Change(now, was.Value)
	update := point.Update{
		Was: &was, Now: &now, Differs: !value.Equal(was.Value, now.Value), Refreshed: was.UpdateTime != now.UpdateTime,
	}
	if update.Changed() {
		emit(d.event(prefix+event.Changed), body)
	}
	for i, fires := range update.Fires() {
		if fires {
			emit(d.event(prefix+point.AttributeEvents()[i]), body)
		}
	}
}

// ModuleStatus describes a module.
type ModuleStatus struct {
	Name       string      `json:"name"`
	Value      value.Value `json:"value"`
	Quality    string      `json:"quality"`
	Error      string      `json:"error"`
	UpdateTime time.Time   `json:"update_time"`
	ChangeTime time.Time   `json:"change_time"`
}

func (m module) status() ModuleStatus {
	r := m.reading()
	return ModuleStatus{
		Name: moduleName(m.number), Value: r.Value, Quality: r.Quality, Error: r.Error,
		UpdateTime: moment(r.UpdateTime), ChangeTime: moment(r.ChangeTime),
	}
}
