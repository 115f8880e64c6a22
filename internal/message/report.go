package message

import (
	"errors"
	"time"
)

// Report says what became of one try at a list of calls or publications.
type Report struct {
	// Done is how many from the front are finished: delivered, or in Refused.
	Done int
	// Refused lists the rejections below Done, in rising order.
	Refused []Refusal
	// Err is why the one at Done is not finished. If it is nil, Done is not 0,
	// and any that are left were simply not tried yet.
	Err error
}

// Refusal is the rejection of the call or publication at Index.
type Refusal struct {
	Index int
	Err   error
}

// Severity sorts failures by what delivery does about them.
type Severity int

const (
	// IsOutage is retried for as long as it takes. An error that nobody sorted
	// is one, because that loses nothing.
	IsOutage Severity = iota
	// IsFault is retried a few times, and then is a dead letter.
	IsFault
	// IsRejection is a dead letter at once.
	IsRejection
)

// Failure is an error with its severity.
type Failure struct {
	Severity Severity
	Err      error
	// RetryAfter is the least wait that the far end asked for.
	RetryAfter time.Duration
	// Symptom is set on an outage that one call could have caused, such as "HTTP 403".
	// Two tries with the same Symptom failed in the same way.
	Symptom string
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Fault marks err as one that a few more tries may cure.
func Fault(err error) error { return &Failure{Severity: IsFault, Err: err} }

// Rejection marks err as one that no further try will cure.
func Rejection(err error) error { return &Failure{Severity: IsRejection, Err: err} }

// Sort finds how err was marked.
func Sort(err error) Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return Failure{Severity: f.Severity, Err: err, RetryAfter: f.RetryAfter, Symptom: f.Symptom}
	}
	return Failure{Err: err}
}
