package sparkplug

import (
	"errors"
	"slices"
	"strings"

	"sluice/internal/format/sparkplug/payload"
)

// maxDepth is how deep templates and property sets may nest.
const maxDepth = 32

var errTooDeep = errors.New("its templates or properties nest more than 32 deep; check the sender")

// definition is what a birth says of one metric.
type definition struct {
	name     string
	alias    uint64
	hasAlias bool
	dataType payload.Type
	// declares is set for a template's definition, which is no measurement.
	declares bool
	// members is set for a template.
	members *birth
}

// birth is the metrics of one NBIRTH or DBIRTH, or the members of a template in it.
type birth struct {
	metrics []definition
	// Most senders number their aliases in a row. inRow has the definitions of the aliases
	// from firstAlias on, and byAlias those of all others. Both have nil for an alias that the
	// sender gave to two metrics.
	firstAlias uint64
	inRow      []*definition
	byAlias    map[uint64]*definition
	byName     map[string]*definition
	// stored is the stored form of a source's birth, which goes into each whole state. It is nil for a template.
	stored []byte
	// size estimates the memory that the birth takes.
	size int
}

// The estimated memory of a birth, and of each metric beside its name.
const birthSize, definitionSize = 200, 130

// readBirth takes the definitions from metrics, in memory of their own. count is how
// many the whole birth has had so far.
func readBirth(metrics payload.Metrics, depth int, count *int) (*birth, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	var list []definition
	for metrics.Next() {
		*count++
		if *count > maxBytes/definitionSize {
			return nil, errFull
		}
		d := definition{name: validName(metrics.Name), alias: metrics.Alias, hasAlias: metrics.HasAlias, dataType: metrics.Type}
		if metrics.Slot == payload.TemplateSlot {
			var err error
			d.declares = isDefinition(metrics.Data)
			d.members, err = readBirth(payload.Members(metrics.Data), depth+1, count)
			if err != nil {
				return nil, err
			}
		}
		list = append(list, d)
	}
	return newBirth(list), metrics.Err()
}

// validName copies a name. One that is not UTF-8 makes its birth a dead letter, and must
// not reach a value through its alias.
func validName(name string) string { return strings.Clone(strings.ToValidUTF8(name, "\ufffd")) }

func newBirth(metrics []definition) *birth {
	b := &birth{byName: make(map[string]*definition, len(metrics)), size: birthSize}
	// A birth may repeat a metric, to give its historical values.
	b.metrics = make([]definition, 0, len(metrics))
	for _, m := range metrics {
		d := b.byName[m.name]
		if d == nil {
			b.metrics = append(b.metrics, m)
			d = &b.metrics[len(b.metrics)-1]
			b.byName[d.name] = d
			b.size += definitionSize + len(d.name) + d.members.bytes()
		}
		if m.hasAlias {
			d.alias, d.hasAlias = m.alias, true
		}
	}
	b.indexAliases()
	return b
}

func (b *birth) indexAliases() {
	for i := range b.metrics {
		d := &b.metrics[i]
		if !d.hasAlias {
			continue
		}
		if b.inRow == nil {
			b.firstAlias = d.alias
		}
		_, taken := b.byAlias[d.alias]
		switch place := d.alias - b.firstAlias; {
		case taken:
			b.byAlias[d.alias] = nil
		case place < uint64(len(b.inRow)):
			b.inRow[place] = nil
		case place == uint64(len(b.inRow)):
			b.inRow = append(b.inRow, d)
		case b.byAlias == nil:
			b.byAlias = map[uint64]*definition{d.alias: d}
		default:
			b.byAlias[d.alias] = d
		}
	}
}

// aliased gives the one definition with an alias, or nil.
func (b *birth) aliased(alias uint64) *definition {
	if place := alias - b.firstAlias; place < uint64(len(b.inRow)) {
		return b.inRow[place]
	}
	return b.byAlias[alias]
}

func (b *birth) bytes() int {
	if b == nil {
		return 0
	}
	return b.size
}

// find gives the definition of a metric, or nil. b may be nil.
func (b *birth) find(m *payload.Metric) *definition {
	switch {
	case b == nil:
		return nil
	case m.Name != "":
		return b.byName[m.Name]
	case m.HasAlias:
		return b.aliased(m.Alias)
	}
	return nil
}

// sameNames reports whether two births list the same metrics in the same order.
func (b *birth) sameNames(other *birth) bool {
	return slices.EqualFunc(b.metrics, other.metrics, func(x, y definition) bool { return x.name == y.name })
}

// conflicts reports whether a message that was sent under b would be misread under next.
func (b *birth) conflicts(next *birth) bool {
	if b == nil || next == nil {
		return false
	}
	return slices.ContainsFunc(b.metrics, func(was definition) bool {
		if now := next.aliased(was.alias); was.hasAlias && now != nil && now.name != was.name {
			return true
		}
		now := next.byName[was.name]
		return now != nil && (now.dataType != was.dataType || was.members.conflicts(now.members))
	})
}

// appendStale adds the metrics of b to r's items, with no value and as stale.
func (b *birth) appendStale(r *reader) {
	if b == nil {
		return
	}
	for i := range b.metrics {
		if d := &b.metrics[i]; !d.declares {
			r.addMetric(&reading{name: d.name, dataType: d.dataType, quality: stale}, r.time, len(r.Fields))
		}
	}
}
