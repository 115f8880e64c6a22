package event_test

import (
	"strings"
	"testing"

	"sluice/internal/input/event"
)

func FuzzParse(f *testing.F) {
	f.Add("points.a.value.changed")
	f.Add("devices.fan.m1.changed")
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := event.Parse(text); err == nil && name.String() != strings.TrimSpace(text) {
			t.Errorf("%q became %q", text, name)
		}
	})
}
