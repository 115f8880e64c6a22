package opcua

import (
	"testing"
	"time"

	"github.com/gopcua/opcua/ua"
)

func TestAQueuedChangeIsAsOldAsTheServerHasKeptIt(t *testing.T) {
	t.Parallel()
	const gap = 30 * time.Second
	serverNow := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC) // Its clock was never set.
	ago := func(d time.Duration) time.Time { return serverNow.Add(-d) }
	for name, c := range map[string]struct {
		data      ua.DataValue
		first     bool
		gap, want time.Duration
	}{
		"early in the outage":       {data: ua.DataValue{ServerTimestamp: ago(28 * time.Second)}, gap: gap, want: 28 * time.Second},
		"at its end":                {data: ua.DataValue{ServerTimestamp: serverNow, SourceTimestamp: ago(time.Hour)}, gap: gap},
		"with only a source's time": {data: ua.DataValue{SourceTimestamp: ago(5 * time.Second)}, gap: gap, want: 5 * time.Second},
		"dated before the outage":   {data: ua.DataValue{ServerTimestamp: ago(time.Hour)}, gap: gap, want: gap},
		"dated in the future":       {data: ua.DataValue{ServerTimestamp: ago(-time.Hour)}, gap: gap, want: gap},
		"not dated":                 {gap: gap, want: gap},
		"a first value":             {data: ua.DataValue{ServerTimestamp: ago(time.Hour)}, first: true, gap: gap},
		"with no outage":            {data: ua.DataValue{ServerTimestamp: ago(time.Hour)}},
	} {
		sub := new(subscription)
		b := &subscriber{items: map[uint32]*item{1: {points: []int{0}, subscription: sub, known: !c.first}}}
		c.data.Value = ua.MustVariant(true)
		b.takeChange(sub, &ua.MonitoredItemNotification{ClientHandle: 1, Value: &c.data}, lateness{gap: c.gap, serverNow: serverNow})
		if got := b.changes[0].Age; got != c.want {
			t.Errorf("%s: the age is %v, want %v", name, got, c.want)
		}
	}
}
