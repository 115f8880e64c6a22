package device

import (
	"context"
	"maps"
	"strings"
	"time"
)

// Status describes a device.
type Status struct {
	Spec
	Online       bool                   `json:"online"`
	Seen         time.Time              `json:"seen,omitzero" doc:"When its board was last heard from."`
	Error        string                 `json:"error" doc:"What was wrong with its last reading."`
	Modules      []ModuleStatus         `json:"modules" nullable:"false" doc:"Those that have had a reading."`
	Outputs      []Output               `json:"outputs,omitempty" doc:"What an actuator's modules are known to be set to. A list of devices leaves this out."`
	Descriptions map[string]Description `json:"descriptions,omitempty" doc:"What the owner has said about each module."`
}

func (d *device) status() Status {
	s := Status{Spec: d.Spec, Online: d.online, Seen: moment(d.seen), Error: d.problem, Modules: []ModuleStatus{}}
	s.Descriptions = maps.Clone(d.descriptions)
	for _, m := range d.modules.all() {
		s.Modules = append(s.Modules, m.status())
	}
	return s
}

// Get describes one device.
func (r *Registry) Get(ctx context.Context, name string) (Status, error) {
	d, err := r.find(name)
	if err != nil {
		return Status{}, err
	}
	r.mu.Lock()
	s := d.status()
	r.mu.Unlock()
	if d.Kind == Actuator {
		s.Outputs, err = r.Commands.outputs(ctx, d)
	}
	return s, err
}

// List describes up to limit devices whose names follow after and contain text:
// one user's, or everybody's if user is empty.
func (r *Registry) List(user, text, after string, limit int) []Status {
	text = strings.ToLower(strings.TrimSpace(text))
	r.mu.Lock()
	defer r.mu.Unlock()
	at, found := r.place(after)
	if found {
		at++
	}
	list := []Status{}
	for ; at < len(r.sorted) && len(list) < limit; at++ {
		if d := r.sorted[at]; (user == "" || d.User == user) && strings.Contains(strings.ToLower(d.Name), text) {
			list = append(list, d.status())
		}
	}
	return list
}
