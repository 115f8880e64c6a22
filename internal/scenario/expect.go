package scenario

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/config/testcase"
	"sluice/internal/expression"
	"sluice/internal/phrase"
	"sluice/internal/service"
	"sluice/internal/setting"
	"sluice/internal/value"
)

func (w *world) expect(e *testcase.Expect) error {
	switch {
	case e.Has("service"):
		return w.expectCall(e)
	case e.Has("topic"):
		return w.expectPublication(e)
	}
	letters := w.letters[e.Dead]
	if len(letters) == 0 {
		return fmt.Errorf("expected a dead letter of %s, but there was none", e.Dead)
	}
	w.letters[e.Dead] = letters[1:]
	if !strings.Contains(letters[0].cause, e.Error) {
		return fmt.Errorf("the dead letter of %s has another error\n  want %q in it\n  got  %s",
			e.Dead, e.Error, phrase.Printable(letters[0].cause))
	}
	return nil
}

func (w *world) expectCall(e *testcase.Expect) error {
	calls := w.calls[e.Service]
	if len(calls) == 0 {
		return fmt.Errorf("expected a call to %s, but there was none%s", e.Service, w.stillHeld(e.Service))
	}
	d := calls[0]
	w.calls[e.Service] = calls[1:]
	payload := d.call.Body()
	if at := slices.IndexFunc(d.Filled, func(f service.Filled) bool { return f.Key == service.PayloadKey }); at >= 0 {
		payload = []byte(d.Filled[at].Whole)
	}
	report := comparePayload(e.Payload, payload)
	if e.Value != nil {
		report += compare("value", expression.Literal(e.Value), d.value)
	}
	for _, want := range e.Filled {
		at := slices.IndexFunc(d.Filled, func(f service.Filled) bool { return f.Key == want.Name })
		if at < 0 {
			var keys []string
			for _, f := range d.Filled {
				keys = append(keys, f.Key)
			}
			return unknown("template of "+e.Service, want.Name, keys)
		}
		if got := d.Filled[at]; got.Whole != want.Value {
			report += fmt.Sprintf("\n  %s: the text at %s is not what was filled in, %q", want.Name, want.Pos, got.Text)
		}
	}
	if report != "" {
		return fmt.Errorf("the call to %s differs%s", e.Service, report)
	}
	return nil
}

// stillHeld names the open buffers on the way to a service.
func (w *world) stillHeld(service string) (hint string) {
	for _, t := range w.awake {
		if n := t.logic.Counts().Buffered; n > 0 && slices.Contains(t.config.Services(), service) {
			hint += fmt.Sprintf("; %s still holds %s in its buffer", t.name, phrase.Count(int(n), "message"))
		}
	}
	return hint
}

// expectPublication passes over publications that do not match, since a topic is
// a state that is also sent on connecting and on a schedule.
func (w *world) expectPublication(e *testcase.Expect) error {
	published := w.publications[e.Topic]
	if len(published) == 0 {
		return fmt.Errorf("expected a publication of %s, but there was none", e.Topic)
	}
	var report string
	for i, payload := range published {
		report = comparePayload(e.Payload, payload)
		if e.Value != nil {
			report += compareJSON("value", e.Value, payload)
		}
		if report == "" {
			w.publications[e.Topic] = published[i+1:]
			return nil
		}
	}
	return fmt.Errorf("%s had %s, and none matches; the last differs%s", e.Topic, phrase.Count(len(published), "publication"), report)
}

func (w *world) expectNone(name string) error {
	if calls := w.calls[name]; len(calls) > 0 {
		return fmt.Errorf("expected no call to %s, but it had %s, starting with\n  %s",
			name, phrase.Count(len(calls), "call"), show(calls[0].value))
	}
	if published := w.publications[name]; len(published) > 0 {
		return fmt.Errorf("expected no publication of %s, but it had %s, starting with\n  %s",
			name, phrase.Count(len(published), "publication"), phrase.Printable(string(published[0])))
	}
	return nil
}

func comparePayload(want *setting.Node, got []byte) string {
	switch {
	case want == nil:
		return ""
	case want.Kind == setting.Null:
		return compare("payload", value.String(""), value.String(string(got)))
	case want.Kind == setting.Scalar:
		return compare("payload", value.String(want.Text), value.String(string(got)))
	}
	return compareJSON("payload", want, got)
}

// compareJSON takes a payload that is not JSON as text.
func compareJSON(name string, want *setting.Node, payload []byte) string {
	got, err := value.ParseJSON(payload)
	if err != nil {
		got = value.Bytes(payload)
	}
	return compare(name, expression.Literal(want), got)
}
