package sparkplug

import (
	"maps"
	"slices"
	"strings"

	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/wire"
)

// The stored state is a list of nodes. Each has its numbers and a list of its sources,
// in which the node's own has an empty name. A change lists only what has changed.

// Dirty implements codec.State.
func (all *nodes) Dirty() bool { return len(all.changed) > 0 }

// Append implements codec.State.
func (all *nodes) Append(dst []byte, whole bool) []byte {
	list := all.changed
	if whole {
		list = slices.Collect(maps.Values(all.byID))
	}
	dst = wire.AppendUint(dst, uint64(len(list)))
	for _, n := range list {
		dst = n.append(dst, whole || n.rewrite)
		n.changed, n.rewrite, n.changedDevices = false, false, nil
	}
	all.changed = all.changed[:0]
	return dst
}

// Read implements codec.State.
func (all *nodes) Read(r *wire.Reader) {
	for range r.Count() {
		id := nodeID{r.String(), r.String()}
		n := all.byID[id]
		if n == nil {
			n = all.add(id)
		}
		var whole bool
		readFlags(r, &whole, &n.hasBdSeq, &n.hasSeq, &n.needsRebirth)
		n.bdSeq, n.seq = r.Uint(), r.Uint()
		if whole {
			for name := range n.devices {
				all.forgetDevice(n, name)
			}
		}
		for range r.Count() {
			all.put(n, r.String(), readSource(r))
		}
	}
}

func (n *node) append(dst []byte, whole bool) []byte {
	dst = wire.AppendString(wire.AppendString(dst, n.group), n.node)
	dst = appendFlags(dst, whole, n.hasBdSeq, n.hasSeq, n.needsRebirth)
	dst = wire.AppendUint(wire.AppendUint(dst, n.bdSeq), n.seq)
	if !whole {
		dst = wire.AppendUint(dst, uint64(len(n.changedDevices)))
		for name := range n.changedDevices {
			dst = n.devices[name].append(dst, name)
		}
		return dst
	}
	dst = n.own.append(wire.AppendUint(dst, uint64(1+len(n.devices))), "")
	for name, device := range n.devices {
		dst = device.append(dst, name)
	}
	return dst
}

func (s *source) append(dst []byte, name string) []byte {
	dst = wire.AppendInt(wire.AppendInt(wire.AppendInt(wire.AppendString(dst, name), s.ended), s.reassigned), s.relisted)
	dst = appendFlags(dst, s.absent, s.birth != nil)
	if s.birth == nil {
		return dst
	}
	return append(dst, s.birth.stored...)
}

func readSource(r *wire.Reader) source {
	s := source{ended: r.Int(), reassigned: r.Int(), relisted: r.Int()}
	var born bool
	readFlags(r, &s.absent, &born)
	if born {
		s.birth = readStoredBirth(r).withStored()
	}
	return s
}

// withStored works out b.stored once, since a birth never changes.
func (b *birth) withStored() *birth {
	b.stored = b.append(nil)
	b.size += cap(b.stored)
	return b
}

// append adds nothing for a nil birth.
func (b *birth) append(dst []byte) []byte {
	if b == nil {
		return dst
	}
	dst = wire.AppendUint(dst, uint64(len(b.metrics)))
	for i := range b.metrics {
		d := &b.metrics[i]
		dst = wire.AppendUint(wire.AppendUint(wire.AppendString(dst, d.name), d.alias), uint64(d.dataType))
		dst = d.members.append(appendFlags(dst, d.hasAlias, d.declares, d.members != nil))
	}
	return dst
}

func readStoredBirth(r *wire.Reader) *birth {
	metrics := make([]definition, r.Count())
	for i := range metrics {
		d := &metrics[i]
		d.name, d.alias, d.dataType = strings.Clone(r.String()), r.Uint(), payload.Type(r.Uint())
		var hasMembers bool
		readFlags(r, &d.hasAlias, &d.declares, &hasMembers)
		if hasMembers {
			d.members = readStoredBirth(r)
		}
	}
	return newBirth(metrics)
}

func appendFlags(dst []byte, flags ...bool) []byte {
	var bits byte
	for i, set := range flags {
		if set {
			bits |= 1 << i
		}
	}
	return append(dst, bits)
}

func readFlags(r *wire.Reader, flags ...*bool) {
	bits := r.Byte()
	for i, flag := range flags {
		*flag = bits&(1<<i) != 0
	}
}
