package engine

import (
	"cmp"
	"maps"
	"slices"
)

// earlierLimit is how many earlier spellings an identity remembers.
const earlierLimit = 4

// matching decides which known identity each element of a section has.
type matching struct {
	known   map[string]identity
	present []identity
	// named has the ids of known by name, and presentNames the names of present.
	named        map[string]string
	presentNames map[string]bool
	// chosen has an id for each name that is decided, and taken has those ids.
	chosen map[string]string
	taken  map[string]bool
}

// matchIdentities gives the identities of a section by id, once it has the present
// elements. Matching the same elements against the result changes nothing.
func matchIdentities(known map[string]identity, present []identity) map[string]identity {
	m := &matching{
		known: known, present: present, named: map[string]string{}, presentNames: map[string]bool{},
		chosen: map[string]string{}, taken: map[string]bool{},
	}
	for _, element := range present {
		m.presentNames[element.Name] = true
	}
	// A `was` takes effect once, and may then stay in the config while its name is used again.
	applied := map[string]string{}
	for id, element := range known {
		m.named[element.Name] = id
		if element.Was != "" && !element.Removed {
			applied[element.Was] = id
		}
	}
	newWas := func(element identity) string {
		id, holder := applied[element.Was], m.named[element.Was]
		// If the element that now has that name loses it, the `was` is about that element.
		holderRenamed := holder != "" && !known[holder].Removed && !m.presentNames[element.Was]
		if id != "" && (known[id].Name == element.Name || !m.presentNames[known[id].Name] && !holderRenamed) {
			return ""
		}
		return element.Was
	}

	m.choose(func(element identity) string {
		id := m.named[element.Name]
		if known[id].Digest != element.Digest || known[id].Removed || newWas(element) != "" {
			return ""
		}
		return id
	})
	m.choose(func(element identity) string { return m.named[newWas(element)] })
	m.chooseEqual()
	m.choose(func(element identity) string { return m.named[element.Name] })
	m.choose(func(element identity) string { return applied[element.Was] })
	// A store that has no identities yet keeps its data under the names of its last config.
	isID := func(id string) bool { return known[id].Name != "" || m.taken[id] }
	m.choose(func(element identity) string {
		if isID(element.Was) {
			return ""
		}
		return element.Was
	})
	m.choose(func(element identity) string { return unusedName(element.Name, "_2", isID) })
	return m.result()
}

// choose gives each undecided element the id that pick names, if that is free.
func (m *matching) choose(pick func(identity) string) {
	for _, element := range m.present {
		if m.chosen[element.Name] != "" {
			continue
		}
		if id := pick(element); id != "" && !m.taken[id] {
			m.chosen[element.Name], m.taken[id] = id, true
		}
	}
}

// chooseEqual finds the renames that no `was` states: where one element is written like
// exactly one identity. Each must be free of its namesake, which has either gone or is
// renamed too. So a swap counts, but an edit that makes one element like another does not.
func (m *matching) chooseEqual() {
	pairs, paired := map[string]string{}, map[string]bool{}
	pairBy := func(keysOfKnown func(identity) []spelling, keyOfPresent func(identity) spelling) {
		ids, names := map[spelling][]string{}, map[spelling][]string{}
		for id, element := range m.known {
			for _, key := range keysOfKnown(element) {
				if !m.taken[id] && !paired[id] && key.Digest != "" {
					ids[key] = append(ids[key], id)
				}
			}
		}
		for _, element := range m.present {
			if key := keyOfPresent(element); m.chosen[element.Name] == "" && pairs[element.Name] == "" {
				names[key] = append(names[key], element.Name)
			}
		}
		for _, element := range m.present {
			key := keyOfPresent(element)
			if len(names[key]) == 1 && names[key][0] == element.Name && len(ids[key]) == 1 && !paired[ids[key][0]] {
				pairs[element.Name], paired[ids[key][0]] = ids[key][0], true
			}
		}
	}
	pairByDigest := func(digest func(identity) string) {
		key := func(element identity) spelling {
			if element.Removed {
				return spelling{}
			}
			return spelling{Digest: digest(element)}
		}
		pairBy(func(element identity) []spelling { return []spelling{key(element)} }, key)
	}
	pairByDigest(func(element identity) string { return element.Digest })
	pairBy(func(element identity) []spelling { return element.Earlier }, identity.withoutWas)
	pairByDigest(func(element identity) string { return element.Loose })

	for settled := false; !settled; {
		settled = true
		for name, id := range pairs {
			oldName, namesake := m.known[id].Name, m.named[name]
			nameStays := m.presentNames[oldName] && m.chosen[oldName] == "" && pairs[oldName] == ""
			namesakeStays := namesake != "" && !m.known[namesake].Removed && !m.taken[namesake] && !paired[namesake]
			if nameStays || namesakeStays {
				delete(pairs, name)
				paired[id], settled = false, false
			}
		}
	}
	m.choose(func(element identity) string { return pairs[element.Name] })
}

func (m *matching) result() map[string]identity {
	next, names := make(map[string]identity, len(m.known)), maps.Clone(m.presentNames)
	for _, element := range m.present {
		id := m.chosen[element.Name]
		before := m.known[id]
		element.Earlier = before.Earlier
		if before.Digest != "" && before.Name != element.Name {
			last := before.withoutWas()
			others := slices.DeleteFunc(slices.Clone(before.Earlier), func(s spelling) bool { return s == last })
			element.Earlier = append([]spelling{last}, others[:min(len(others), earlierLimit-1)]...)
		}
		next[id] = element
	}
	for _, id := range slices.Sorted(maps.Keys(m.known)) {
		if element := m.known[id]; !m.taken[id] {
			element.Name = unusedName(element.Name, "_removed", func(name string) bool {
				return names[name] || cmp.Or(m.named[name], id) != id
			})
			element.Removed, names[element.Name] = true, true
			next[id] = element
		}
	}
	return next
}
