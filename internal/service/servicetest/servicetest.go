// Package servicetest owns what the tests of every kind of service share: a
// config from YAML, and calls as a trigger would make them.
package servicetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

// Config is a pointer to a kind's config.
type Config[T any] interface {
	*T
	Check(k *setting.Checker)
}

// Check reads the config of a kind, as if from a file in dir.
func Check[T any, P Config[T]](dir, yaml string) (P, error) {
	k, c := setting.NewChecker(dir), P(new(T))
	setting.Decode(setting.Parse("sluice.yaml", []byte(yaml), k), c, k)
	c.Check(k)
	return c, k.Err()
}

// Configure is Check for a config that must be right.
func Configure[T any, P Config[T]](t testing.TB, dir, yaml string) P {
	t.Helper()
	c, err := Check[T, P](dir, yaml)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// Refuses tests that each config is wrong, with an error that has the given text.
func Refuses[T any, P Config[T]](t *testing.T, cases map[string]string) {
	t.Helper()
	for yaml, want := range cases {
		if _, err := Check[T, P](t.TempDir(), yaml); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", yaml, err, want)
		}
	}
}

// Stream makes the calls of one run of a trigger.
type Stream struct {
	// Last is the id of the latest call.
	Last         message.CallID
	Placeholders []*expression.Program
}

// NewStream starts a run whose calls have the results of placeholders.
func NewStream(name string, run uint64, placeholders []*expression.Program) *Stream {
	return &Stream{Last: message.CallID{Stream: name, Run: run}, Placeholders: placeholders}
}

// Calls makes a call on topic plant/a for each value, given as JSON.
func (s *Stream) Calls(t testing.TB, values ...string) []message.Call {
	t.Helper()
	calls := make([]message.Call, len(values))
	for i, text := range values {
		v, err := value.ParseJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		s.Last.N++
		c := &calls[i]
		*c = message.Call{
			ID: s.Last, Time: 1_800_000_000e9, Key: "plant/a",
			Value: v.Datum(), Message: message.Message{Topic: "plant/a", Payload: []byte(text)},
		}
		for _, p := range s.Placeholders {
			data, form, err := p.AppendDatum(nil, &expression.Scope{Message: &c.Message, Value: v, ID: c.ID})
			if err != nil {
				data, form = []byte(err.Error()), message.Failed
			}
			c.Placeholders = append(c.Placeholders, message.Placeholder{Source: p.Source(), Datum: message.Datum{Form: form, Data: data}})
		}
		slices.SortFunc(c.Placeholders, func(a, b message.Placeholder) int { return strings.Compare(a.Source, b.Source) })
	}
	return calls
}

// Readings gives n values like those of the benchmarks, numbered from 0.
func Readings(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = fmt.Sprintf(`{"device":"d%d","seq":%d,"temp":%d.5}`, i%1000, i, 20+i%10)
	}
	return values
}

// Try is one Deliver, with a patient time-out.
func Try(t testing.TB, s service.Service, calls []message.Call) message.Report {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	return s.Deliver(ctx, calls)
}

// Drain delivers all calls, and gives the rejections by index. Any other failure fails the test.
func Drain(t testing.TB, s service.Service, calls []message.Call) map[int]error {
	t.Helper()
	rejected := map[int]error{}
	for at := 0; at < len(calls); {
		report := Try(t, s, calls[at:])
		for _, r := range report.Refused {
			rejected[at+r.Index] = r.Err
		}
		at += report.Done
		switch {
		case report.Err == nil && report.Done > 0:
		case report.Err != nil && message.Sort(report.Err).Severity == message.IsRejection:
			rejected[at] = report.Err
			at++
		default:
			t.Fatalf("call %d: %+v", at, report)
		}
	}
	return rejected
}

// Deliver delivers all calls, none of which may fail.
func Deliver(t testing.TB, s service.Service, calls []message.Call) {
	t.Helper()
	if rejected := Drain(t, s, calls); len(rejected) > 0 {
		t.Fatalf("rejected: %v", rejected)
	}
}

// Failed tests that err is of this severity and says all of words.
func Failed(t testing.TB, err error, severity message.Severity, words ...string) {
	t.Helper()
	if err == nil || message.Sort(err).Severity != severity {
		t.Fatalf("got %v (severity %d), want severity %d", err, message.Sort(err).Severity, severity)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

// Closing closes s when the test ends.
func Closing[S service.Service](t testing.TB, s S) S {
	t.Helper()
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}
