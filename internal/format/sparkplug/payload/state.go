package payload

import (
	"fmt"

	"sluice/internal/value"
)

// HostState is the JSON payload of a STATE message.
type HostState struct {
	Online bool
	// Timestamp is in milliseconds since 1970.
	Timestamp uint64
}

// ParseHostState reads a STATE message (host-topic-phid-birth-payload).
func ParseHostState(data []byte) (HostState, error) {
	v, err := value.ParseJSON(data)
	online, _ := v.Get("online")
	timestamp, _ := v.Get("timestamp")
	if err != nil || online.Kind() != value.KindBool || !timestamp.IsNumber() || timestamp.Int() < 0 {
		return HostState{}, fmt.Errorf(`the STATE message %s is not of the form {"online": true, "timestamp": 1700000000000}; `+
			"set the host application to Sparkplug 3.0", value.Excerpt(string(data)))
	}
	return HostState{Online: online.Bool(), Timestamp: uint64(timestamp.Int())}, nil
}
