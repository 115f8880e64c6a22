// Package payload reads and writes the topics and the Protocol Buffers messages of
// Sparkplug B 3.0, for the format and for the edge node. It keeps no state.
// Comments cite the specification's statements by their tck-id.
package payload

import (
	"fmt"
	"strings"

	"sluice/internal/value"
)

// Namespace is the first level of every topic.
const Namespace = "spBv1.0"

// The names of the two metrics that the protocol itself uses.
const (
	BdSeq   = "bdSeq"
	Rebirth = "Node Control/Rebirth"
)

// Kind is a message type, as a topic spells it.
type Kind string

// The kinds of message.
const (
	NBIRTH Kind = "NBIRTH"
	NDATA  Kind = "NDATA"
	NDEATH Kind = "NDEATH"
	NCMD   Kind = "NCMD"
	DBIRTH Kind = "DBIRTH"
	DDATA  Kind = "DDATA"
	DDEATH Kind = "DDEATH"
	DCMD   Kind = "DCMD"
	STATE  Kind = "STATE"
)

// Topic is a Sparkplug topic in parts. A STATE topic has only Host.
type Topic struct {
	Kind                      Kind
	Group, Node, Device, Host string
}

// ParseTopic splits a topic. The parts point into it.
func ParseTopic(topic string) (Topic, error) {
	rest, valid := strings.CutPrefix(topic, Namespace+"/")
	group, rest, _ := strings.Cut(rest, "/")
	kind, rest, hasNode := strings.Cut(rest, "/")
	node, device, hasDevice := strings.Cut(rest, "/")
	t := Topic{Kind: Kind(kind), Group: group, Node: node, Device: device}
	switch t.Kind {
	case NBIRTH, NDATA, NDEATH, NCMD:
		valid = valid && node != "" && !hasDevice
	case DBIRTH, DDATA, DDEATH, DCMD:
		valid = valid && node != "" && device != "" && !strings.Contains(device, "/")
	default:
		valid = valid && group == string(STATE) && kind != "" && !hasNode
		t = Topic{Kind: STATE, Host: kind}
	}
	if !valid || group == "" {
		return Topic{}, fmt.Errorf("%s is not a Sparkplug B topic such as spBv1.0/GROUP/NDATA/NODE or "+
			"spBv1.0/GROUP/DDATA/NODE/DEVICE; check the sender, or use a narrower topic", value.Excerpt(topic))
	}
	return t, nil
}

// String joins the parts.
func (t Topic) String() string {
	if t.Kind == STATE {
		return Namespace + "/STATE/" + t.Host
	}
	topic := Namespace + "/" + t.Group + "/" + string(t.Kind) + "/" + t.Node
	if t.Device != "" {
		topic += "/" + t.Device
	}
	return topic
}
