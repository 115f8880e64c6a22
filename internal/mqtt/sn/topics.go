package sn

import (
	"math/rand/v2"
	"strings"

	"sluice/internal/mqtt"
)

// The most topics that one sender has ids for, and their names' size together.
const (
	maxTopics     = 1024
	maxTopicBytes = 64 << 10
)

// topics is one sender's topic ids.
type topics struct {
	// first is the id of entries[0]. It is random, so that an id that a sender
	// kept from an earlier connection is most likely refused, not misread.
	first   uint16
	entries []topic
	index   map[string]int
	size    int
}

type topic struct {
	name string
	// told means that the sender knows the id, and short that it needs none.
	told, short bool
}

// newTopics sets entry 0 aside. When the rest are taken, it is registered anew
// for each message to the sender, so that none is dropped for want of an id.
func newTopics() topics {
	first := 1 + rand.N[uint16](mqtt.MaxID-maxTopics-2) //nolint:gosec // It is no secret.
	return topics{first: first, entries: []topic{{}}, index: map[string]int{}}
}

// add gives the entry for name, or 0 if the table is full.
func (t *topics) add(name string) int {
	i := t.index[name]
	if i == 0 && len(t.entries) <= maxTopics && t.size+len(name) <= maxTopicBytes {
		name, i = strings.Clone(name), len(t.entries)
		t.entries, t.index[name], t.size = append(t.entries, topic{name: name}), i, t.size+len(name)
	}
	return i
}

// register gives a sender the id that it asked for, with the return code.
func (t *topics) register(name string) (id uint16, code byte) {
	if mqtt.ValidTopic(name) != nil {
		return 0, notSupported
	}
	i := t.add(name)
	if i == 0 {
		return 0, congestion
	}
	t.entries[i].told = true
	return t.first + uint16(i), accepted
}

// useShort has messages on a two-letter topic sent under that name.
func (t *topics) useShort(name string) (code byte) {
	id, code := t.register(name)
	if code == accepted {
		t.entries[id-t.first].short = true
	}
	return code
}

// name gives the topic of a sender's PUBLISH.
func (t *topics) name(f flags, id uint16) (string, bool) {
	if f&topicBits == shortTopic {
		name := string([]byte{byte(id >> 8), byte(id)})
		return name, mqtt.ValidTopic(name) == nil
	}
	if i := int(id - t.first); f&topicBits == namedTopic && i > 0 && i < len(t.entries) {
		return t.entries[i].name, true
	}
	return "", false
}

// id gives what a PUBLISH to the sender names a topic by, and whether the sender
// knows it.
func (t *topics) id(name string) (form flags, id uint16, told bool) {
	i := t.add(name)
	if i == 0 && t.entries[0].name != name {
		t.entries[0] = topic{name: strings.Clone(name)}
	}
	if t.entries[i].short {
		return shortTopic, uint16(name[0])<<8 | uint16(name[1]), true
	}
	return namedTopic, t.first + uint16(i), t.entries[i].told
}

func (t *topics) setTold(id uint16, told bool) {
	if i := int(id - t.first); i < len(t.entries) {
		t.entries[i].told = told
	}
}

// forgetTold is for a sender that connects again, and may have lost its ids.
func (t *topics) forgetTold() {
	for i := range t.entries {
		t.entries[i].told = false
	}
}
