package config

import (
	"errors"
	"maps"
	"slices"

	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// Stages gives what the store keeps of a trigger so that it can finish its work after
// it has left the config. That has neither its input nor any variable's value.
func Stages(t *trigger.Config, rename Renamer) string {
	n := without(renamed(t.Node(), rename), append(setting.KindNames[trigger.Inputs](), "was", "enabled", "partitions", "history")...)
	if n.Get("decode") == nil { // The default came from the input, which is not kept.
		n.Fields = append(n.Fields, field("decode", &setting.Node{Kind: setting.Scalar, Text: t.Decode.Name()}))
	}
	return n.Stored()
}

// Removed is a trigger that has left the config, compiled again from its Stages.
type Removed struct {
	// Config is the present config with the trigger added. Both are nil if Err is
	// set, which says why the stages no longer compile.
	Config  *Config
	Trigger *trigger.Config
	Err     error
	// RunOn is its run_on, whether or not it compiles.
	RunOn string
}

// Removed compiles stored triggers, by name, against the points, tables and so on
// that c has. rename gives the present name of each service that they call.
func (c *Config) Removed(stages map[string]string, rename Renamer) map[string]Removed {
	all := make(map[string]Removed, len(stages))
	// A checker reports only so many problems, so the rest are tried again until none fails.
	for stages = maps.Clone(stages); len(stages) > 0; {
		extended, failures := c.withTriggers(stages, rename)
		for i, entry := range extended.Triggers {
			t := &extended.Triggers[i].Value
			if _, added := stages[entry.Name]; added {
				all[entry.Name] = Removed{Config: extended, Trigger: t, RunOn: t.RunOn}
			}
		}
		if len(failures) == 0 {
			break
		}
		for name, err := range failures {
			all[name] = Removed{Err: err, RunOn: all[name].RunOn}
			delete(stages, name)
		}
	}
	return all
}

// withTriggers checks c again with stored triggers added, and gives the first problem of each.
func (c *Config) withTriggers(stages map[string]string, rename Renamer) (*Config, map[string]error) {
	k, failures := newChecker(c.Files[0], Options{Env: c.env}), map[string]error{}
	root := c.Place.Node()
	triggers, services := without(root.Get(Triggers)), without(root.Get(Services))
	for _, name := range slices.Sorted(maps.Keys(stages)) {
		n, err := setting.Restore(name, stages[name], k)
		if err != nil {
			failures[name] = err
			continue
		}
		n = renamed(n, func(section, stored string) string {
			present := rename(section, stored)
			if section == Services && services.Get(present) == nil {
				// The engine makes dead letters of the calls for a service that has left too.
				services.Fields = append(services.Fields, field(present, mapping(field("go", mapping()))))
			}
			return present
		})
		n.Fields = append(n.Fields, field("enabled", &setting.Node{Kind: setting.Scalar, Text: "false"}))
		triggers.Fields = append(triggers.Fields, field(name, n))
	}
	root = without(root, Triggers, Services, "tests", "cluster")
	root.Fields = append(root.Fields, field(Triggers, triggers), field(Services, services))
	extended := new(Config)
	setting.Decode(root, extended, k)
	extended.Check(k)
	problems, _ := errors.AsType[setting.Problems](k.Err())
	for _, p := range problems {
		if _, added := stages[p.Pos.File]; added && failures[p.Pos.File] == nil {
			failures[p.Pos.File] = errors.New(p.Message)
		}
	}
	return extended, failures
}

// NoStages gives a trigger that has no input and no stages. It calls a service that no
// config can have, since a trigger with none would drop the results of stored buffers.
func NoStages() *trigger.Config {
	k, t := setting.NewChecker(""), new(trigger.Config)
	setting.Decode(mapping(field("enabled", &setting.Node{Kind: setting.Scalar, Text: "false"})), t, k)
	t.Check(k)
	t.To = []string{"-"}
	return t
}

func mapping(fields ...setting.Field) *setting.Node {
	return &setting.Node{Kind: setting.Mapping, Fields: fields}
}

func field(name string, value *setting.Node) setting.Field {
	return setting.Field{Name: name, Pos: value.Pos, Value: value}
}
