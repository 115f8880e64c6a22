// Package health has the one type in which every element says whether it works.
// The status, /readyz, the metrics and the console all derive from it.
package health

// Health says whether something works. An element's status embeds it.
type Health struct {
	State    bool   `json:"state" doc:"Whether it works."`
	Error    string `json:"error" doc:"Why not, and the remedy."`
	Blocking bool   `json:"blocking,omitempty" doc:"Messages are not taken, or acknowledged work is not moving, so /readyz fails."`
}

// Of is the health of an element with that problem. With "", it works.
func Of(problem string) Health { return Health{State: problem == "", Error: problem} }

// OfError is Of for an error, which may be nil.
func OfError(err error) Health {
	if err == nil {
		return Of("")
	}
	return Of(err.Error())
}

// Blocks marks a problem as one that holds up publishers or acknowledged work.
// It leaves a working element as it is.
func (h Health) Blocks() Health {
	h.Blocking = !h.State
	return h
}

// Or gives the first problem of the two. The result is blocking if either is.
func (h Health) Or(other Health) Health {
	if h.State {
		return other
	}
	h.Blocking = h.Blocking || other.Blocking
	return h
}

// Fault is what `status --check` and /readyz judge an element by. A status in which
// a false State can be intended, as for a disabled trigger, overrides it.
func (h Health) Fault() Health { return h }

// Problem is something that is wrong now.
type Problem struct {
	Kind     string `json:"kind" doc:"Such as trigger, service, connection, store or config."`
	Name     string `json:"name,omitempty" doc:"The element's, if the kind has several."`
	Error    string `json:"error" doc:"The cause and the remedy."`
	Blocking bool   `json:"blocking" doc:"Messages are not taken, or acknowledged work is not moving, so /readyz fails."`
}

// String gives the problem as one line, such as "service db: connection refused".
func (p Problem) String() string {
	if p.Name == "" {
		return p.Kind + ": " + p.Error
	}
	return p.Kind + " " + p.Name + ": " + p.Error
}
