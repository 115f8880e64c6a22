// Package sparkplug is `decode: sparkplug`: the side of Sparkplug B 3.0 that consumes.
// Its decoder remembers each edge node's births, and so gives every metric its name
// and type. Comments cite the specification's statements by their tck-id.
package sparkplug

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/format/codec"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Format is the options of the format.
type Format struct {
	setting.Place
	Rebirth bool `yaml:"rebirth" default:"true" doc:"Ask an edge node for a rebirth after an unknown alias or a gap in seq."`

	// limit is limits.message, which also bounds a payload once it is decompressed.
	limit int
}

// Traits implements codec.Format.
func (f *Format) Traits() codec.Traits {
	return codec.Traits{Gives: value.KindObject, Typed: true, EmptyHasValue: true, Stateful: true, Publishes: f.Rebirth}
}

// Check implements codec.Checked.
func (f *Format) Check(k *setting.Checker, _ codec.Use) {
	f.limit = k.MessageLimit
	f.Node().DependOn(fmt.Sprint(f.limit))
}

// NewDecoder implements codec.Format.
func (f *Format) NewDecoder(codec.Options) codec.Decoder {
	return &decoder{Format: f, nodes: nodes{byID: map[nodeID]*node{}}}
}

// CheckFilters implements codec.Subscribed. An edge node numbers all its messages in one
// sequence, so a trigger that gets only some of them sees gaps, or lacks the births.
func (*Format) CheckFilters(k *setting.Checker, filters []string, at setting.Pos) {
	// other stands for any name that no filter spells out.
	const other = "\x01"
	for _, filter := range filters {
		levels := append(strings.Split(strings.NewReplacer("+", other, "#", other).Replace(filter), "/"), other, other, other)
		if levels[0] != payload.Namespace && levels[0] != other {
			k.Warnf(at, "%s matches no Sparkplug topic; those start with spBv1.0/, as in spBv1.0/#", filter)
			return
		}
		kind := payload.Kind(levels[2])
		if levels[1] == string(payload.STATE) || kind == payload.NCMD || kind == payload.DCMD {
			continue
		}
		for _, kind := range []payload.Kind{payload.NBIRTH, payload.NDATA, payload.NDEATH, payload.DBIRTH, payload.DDATA, payload.DDEATH} {
			needed := payload.Topic{Kind: kind, Group: levels[1], Node: levels[3]}
			if kind[0] == 'D' {
				needed.Device = other
			}
			if !slices.ContainsFunc(filters, func(f string) bool { return mqtt.Match(f, needed.String()) }) {
				whole := strings.ReplaceAll(fmt.Sprintf("spBv1.0/%s/+/%s/#", levels[1], levels[3]), other, "+")
				k.Warnf(at, "%s leaves out %s messages, and Sparkplug needs all that an edge node sends; "+
					"subscribe to %s, and choose with where", filter, kind, whole)
				return
			}
		}
	}
}
