package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"sluice/internal/config"
	"sluice/internal/storage/log"
)

// identitiesKey names the stored identities. They are one value, so that several
// renames, such as a swap, commit together or not at all.
const identitiesKey = "identities"

// identities ties the names of connections, services and triggers to their ids. All
// that is stored or sent (logs, dead letters, cursors, leases, client ids) goes by
// an element's id, so a rename moves nothing. An id is the element's first name,
// unless that was taken. Once resolved, identities do not change.
type identities struct {
	// sections has each section's identities by id, and ids has their ids by name.
	sections map[string]map[string]identity
	ids      map[string]map[string]string
	// stored is the value that they were read from.
	stored []byte
}

// identity is what is remembered of an element, to know it under another name.
type identity struct {
	spelling
	// Loose is a trigger's digest whichever services it calls, or the file that only
	// this service may write.
	Loose string `json:"loose,omitempty"`
	// Removed means that the element has left the config.
	Removed bool `json:"removed,omitempty"`
	// Earlier are its last spellings under other names, newest first. They let a config
	// that is rolled back, or a node that still has it, find the same id.
	Earlier []spelling `json:"earlier,omitempty"`
}

// spelling is how one config has an element.
type spelling struct {
	Name   string `json:"name"`
	Was    string `json:"was,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// withoutWas is what Earlier keeps of an element, since a `was` may be dropped at any time.
func (element identity) withoutWas() spelling {
	return spelling{Name: element.Name, Digest: element.Digest}
}

// id gives the id of the element with a name, which may have left the config.
func (all *identities) id(section, name string) string {
	return cmp.Or(all.ids[section][name], name)
}

// name gives the name of the element with an id. No two ids have the same name.
func (all *identities) name(section, id string) string {
	if known, ok := all.sections[section][id]; ok {
		return known.Name
	}
	// Another node's config has added it.
	return unusedName(id, "_removed", func(name string) bool { return all.ids[section][name] != "" })
}

// renamed has the ids of a section's elements whose names differ from them.
func (all *identities) renamed(section string) map[string]string {
	ids := maps.Clone(all.ids[section])
	maps.DeleteFunc(ids, func(name, id string) bool { return name == id })
	return ids
}

func unusedName(name, suffix string, taken func(string) bool) string {
	for taken(name) {
		name += suffix
	}
	return name
}

// resolve gives the identities after a change to cfg. A store from before identities
// has only the records to tell of its triggers.
func (all *identities) resolve(cfg *config.Config, records map[string]record) *identities {
	next := &identities{sections: map[string]map[string]identity{}, ids: map[string]map[string]string{}}
	files := map[string]string{}
	for _, entry := range cfg.Services {
		files[entry.Name] = entry.Value.Traits().OwnFile
	}
	for _, section := range config.Renamable() {
		known := map[string]identity{}
		maps.Copy(known, all.sections[section])
		for id := range records {
			if _, ok := known[id]; !ok && section == config.Triggers {
				known[id] = identity{spelling: spelling{Name: all.name(section, id)}, Removed: true}
			}
		}
		var present []identity
		for _, d := range cfg.Definitions(section) {
			element := identity{spelling: spelling{Name: d.Name, Was: d.Was, Digest: d.Digest(next.reference(false))}}
			switch section {
			case config.Triggers:
				element.Loose = d.Digest(next.reference(true))
			case config.Services:
				element.Loose = files[d.Name]
			}
			present = append(present, element)
		}
		next.set(section, matchIdentities(known, present))
	}
	return next
}

// reference gives what stands for a name in a digest. Triggers are matched last, so
// they have no ids by then, and their names are left out.
func (all *identities) reference(anyService bool) config.Renamer {
	return func(section, name string) string {
		if section == config.Triggers || section == config.Services && anyService {
			return ""
		}
		return all.id(section, name)
	}
}

func (all *identities) set(section string, byID map[string]identity) {
	all.sections[section], all.ids[section] = byID, make(map[string]string, len(byID))
	for id, element := range byID {
		all.ids[section][element.Name] = id
	}
}

func loadIdentities(ctx context.Context, from log.Backend) (*identities, error) {
	values, err := from.Metadata(ctx, identitiesKey)
	if err != nil {
		return nil, err
	}
	return parseIdentities(values[identitiesKey])
}

func parseIdentities(data []byte) (*identities, error) {
	all := &identities{sections: map[string]map[string]identity{}, ids: map[string]map[string]string{}, stored: data}
	if data == nil {
		return all, nil
	}
	var sections map[string]map[string]identity
	if err := json.Unmarshal(all.stored, &sections); err != nil {
		return nil, fmt.Errorf("reading the stored value %s: %w", identitiesKey, err)
	}
	for section, byID := range sections {
		all.set(section, byID)
	}
	return all, nil
}

// save stores the identities, unless to has them already in before.
func (all *identities) save(ctx context.Context, to log.Backend, before *identities) error {
	data, err := json.Marshal(all.sections)
	if err != nil || bytes.Equal(data, before.stored) {
		return err
	}
	return to.SetMetadata(ctx, identitiesKey, data)
}

// logChanges tells of the renames since before, and of the triggers that have left.
func (e *Engine) logChanges(before, after *identities) {
	for _, section := range config.Renamable() {
		kind := section[:len(section)-1]
		for _, id := range slices.Sorted(maps.Keys(before.sections[section])) {
			switch was, is := before.sections[section][id], after.sections[section][id]; {
			case is.Name != was.Name && is.Name != "" && !is.Removed:
				e.logger.Info("the "+kind+" is renamed, and keeps what it had", kind, is.Name, "was", was.Name)
			case is.Removed && !was.Removed && section == config.Triggers:
				e.logger.Warn("the trigger has left the config, and finishes its work; if it was renamed, add was: "+
					is.Name+" to the new one", kind, is.Name)
			}
		}
	}
}
