package placement

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Work is something that one node at a time does, under a lease with its Name.
type Work struct {
	Name string `json:"name"`
	// Work with the same Group is put on different nodes where possible.
	Group string `json:"group,omitempty"`
	// Each asks for one lease for every node that the cluster has had, named by At.
	// That node holds it while it lives, and another node does otherwise.
	Each bool `json:"each,omitempty"`
	// Reluctant means that this node takes it only if no other offers it outright.
	Reluctant bool `json:"reluctant,omitempty"`
}

// At names a node's own part of a work that is for each.
func At(work, node string) string { return work + "@" + node }

// lease says who holds a work. With To set, the holder is to stop and hand over.
type lease struct {
	Holder string `json:"holder"`
	To     string `json:"to,omitempty"`
}

// table is all leases. It is one value in the key-value store, changed by
// compare-and-swap, so that every change sees the whole spread.
type table struct {
	Leases map[string]lease `json:"leases"`
	// Nodes are all that the cluster has had.
	Nodes []string `json:"nodes"`
	// Down has the Unix time at which each of the dead ones was found so.
	Down map[string]int64 `json:"down,omitempty"`
}

// candidates is a piece of work, with the live nodes that offer to do it.
type candidates struct {
	Work
	home  string
	nodes []string
}

func candidatesOf(nodes []string, offers map[string][]Work) map[string]*candidates {
	all := map[string]*candidates{}
	add := func(node string, w Work, home string) {
		if all[w.Name] == nil || all[w.Name].Reluctant && !w.Reluctant {
			all[w.Name] = &candidates{Work: w, home: home}
		}
		if o := all[w.Name]; o.Reluctant == w.Reluctant {
			o.nodes = append(o.nodes, node)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(offers)) {
		for _, w := range offers[node] {
			if !w.Each {
				add(node, w, "")
				continue
			}
			for _, home := range nodes {
				add(node, Work{Name: At(w.Name, home), Group: w.Name, Reluctant: w.Reluctant}, home)
			}
		}
	}
	return all
}

// spread gives the next table, from what the live nodes offer. A work stays
// where it is unless its holder is dead, or moving it makes the spread more
// even. The leases of a node that is neither live nor known to be dead stay.
func spread(before table, offers map[string][]Work, dead func(node string) bool) table {
	next := table{Leases: map[string]lease{}, Nodes: slices.AppendSeq(slices.Clone(before.Nodes), maps.Keys(offers))}
	slices.Sort(next.Nodes)
	next.Nodes = slices.Compact(next.Nodes)
	for _, node := range next.Nodes {
		if _, live := offers[node]; !live && (dead(node) || before.Down[node] != 0) {
			if next.Down == nil {
				next.Down = map[string]int64{}
			}
			next.Down[node] = cmp.Or(before.Down[node], time.Now().Unix())
		}
	}
	open := candidatesOf(next.Nodes, offers)

	// load counts the works that each node is to have, in all and in each group.
	type key struct{ node, group string }
	load := map[key]int{}
	count := func(node string, o *candidates, n int) {
		load[key{node, ""}] += n
		if o.Group != "" {
			load[key{node, o.Group}] += n
		}
	}
	compare := func(o *candidates, a, b string) int {
		return cmp.Or(cmp.Compare(load[key{a, o.Group}], load[key{b, o.Group}]), cmp.Compare(load[key{a, ""}], load[key{b, ""}]))
	}
	for name, l := range before.Leases {
		_, live := offers[l.Holder]
		if o := open[name]; o != nil && !dead(l.Holder) {
			if !slices.Contains(o.nodes, l.To) {
				l.To = ""
			}
			next.Leases[name] = l
			count(cmp.Or(l.To, l.Holder), o, 1)
		} else if o == nil && !live && !dead(l.Holder) {
			next.Leases[name] = l
		}
	}
	// Work that belongs on one node goes first, so that the rest evens out around it.
	var placed, free []string
	for _, name := range slices.Sorted(maps.Keys(open)) {
		if open[name].home != "" && slices.Contains(open[name].nodes, open[name].home) {
			placed = append(placed, name)
		} else {
			free = append(free, name)
		}
	}
	for _, name := range append(placed, free...) {
		o := open[name]
		l, held := next.Leases[name]
		if _, live := offers[l.Holder]; held && (!live || l.To != "") {
			continue
		}
		if held {
			count(l.Holder, o, -1)
		}
		best := slices.MinFunc(o.nodes, func(a, b string) int { return compare(o, a, b) })
		if slices.Contains(o.nodes, o.home) {
			best = o.home
		} else if slices.Contains(o.nodes, l.Holder) && compare(o, best, l.Holder) == 0 {
			best = l.Holder
		}
		count(best, o, 1)
		if !held {
			l.Holder = best
		} else if best != l.Holder {
			l.To = best
		}
		next.Leases[name] = l
	}
	return next
}
