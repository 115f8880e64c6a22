package trigger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
	"sluice/internal/trigger/stage/buffer"
	"sluice/internal/trigger/stage/dedupe"
	"sluice/internal/trigger/stage/each"
	"sluice/internal/trigger/stage/mapping"
	"sluice/internal/trigger/stage/reorder"
	"sluice/internal/trigger/stage/send"
	"sluice/internal/trigger/stage/state"
	"sluice/internal/trigger/stage/timestamp"
	"sluice/internal/trigger/stage/watch"
	"sluice/internal/trigger/stage/where"
)

// Kinds is the table of the kinds of stage. Written as keys of a trigger, they run in this order.
type Kinds struct {
	Each    *each.Config      `yaml:"each" doc:"An expression that gives a list; each item goes on as a message."`
	Time    *timestamp.Config `yaml:"time" doc:"An expression for the message's own time. Default: its arrival."`
	Where   *where.Config     `yaml:"where" doc:"An expression or a chain; only messages for which it is true go on."`
	Dedupe  *dedupe.Config    `yaml:"dedupe" doc:"Filter repeats."`
	Reorder *reorder.Config   `yaml:"reorder" doc:"Pass messages on in the order of their time."`
	State   *state.Config     `yaml:"state" doc:"Keep variables from one message to the next."`
	Buffer  *buffer.Config    `yaml:"buffer" doc:"Collect messages, and pass on one result for them."`
	Watch   *watch.Config     `yaml:"watch" doc:"Pass on only changes of state, and silences."`
	Send    *send.Config      `yaml:"send" doc:"Call services, and pass the message on unchanged."`
	Map     *mapping.Config   `yaml:"map" doc:"The new value: an expression, a chain, or a mapping of them."`
}

// Stage is an item of `stages`. It has exactly one key.
type Stage struct {
	setting.Place
	Kinds Kinds `yaml:",inline"`
}

// checked is a stage, with what the trigger knows beside its traits.
type checked struct {
	stage.Checked
	// written is the stage's config, as it stands in the file.
	written *setting.Node
}

// listStages turns either way of writing the stages into one list.
func (c *Config) listStages(k *setting.Checker) []checked {
	var list []checked
	counts := map[string]int{}
	add := func(place setting.Place, kind setting.Entry[stage.Config]) {
		s := checked{stage.Checked{Name: kind.Name, Kind: kind.Name, Config: kind.Value}, place.Node().Get(kind.Name)}
		counts[kind.Name]++
		if n := counts[kind.Name]; n > 1 {
			s.Name = fmt.Sprint(kind.Name, " ", n)
		}
		list = append(list, s)
	}
	for _, kind := range setting.Kinds[stage.Config](&c.Kinds) {
		if c.Has("stages") {
			k.Errorf(c.At(kind.Name), "this trigger has stages, which gives their order; move %s into that list", kind.Name)
		}
		add(c.Place, kind)
	}
	for i := range c.Stages {
		item := &c.Stages[i]
		kinds := setting.Kinds[stage.Config](&item.Kinds)
		if node := item.Node(); len(kinds) > 1 || node != nil && len(node.Fields) == 0 {
			k.Errorf(item.Pos(), "a stage is one of %s; start each with a dash of its own", strings.Join(setting.KindNames[Kinds](), ", "))
		}
		for _, kind := range kinds {
			add(item.Place, kind)
		}
	}
	return list
}

// checkStages compiles each stage with the variables that exist by then.
func (c *Config) checkStages(k *setting.Checker) {
	c.stages = c.listStages(k)
	at := stage.Place{
		Options:  expression.Options{Vars: expression.MessageVars, Value: c.Gives()},
		Upstream: c.DecodingFingerprint() + c.Decimal,
	}
	all := at.Upstream
	for i := range c.stages {
		s := &c.stages[i]
		at.Last = i == len(c.stages)-1
		s.Traits = s.Config.Check(k, &at)
		if len(s.Traits.Services) == 0 { // what only calls services changes nothing for the others
			fingerprint := " " + s.Kind + s.written.Fingerprint()
			all += fingerprint
			if !s.Traits.OnlyTests {
				at.Upstream += fingerprint
			}
		}
		if s.Traits.SharesTopics && c.Partitions > 1 {
			k.Errorf(s.written.Pos, "partitions spread messages by topic, so %s needs `by: topic`, or a mapping that has it, as in {topic: topic, id: value.id}", s.Kind)
		}
	}
	for i := range c.stages {
		c.stages[i].Mark = c.markOf(i)
	}
	for i := range c.stages {
		if t := &c.stages[i].Traits; t.EndsOnAnyEdit {
			t.Identity += all
		}
	}
	if last := len(c.stages) - 1; last >= 0 && len(c.To) == 0 && len(c.Services()) > 0 && len(c.stages[last].Traits.Services) == 0 {
		k.Warnf(c.stages[last].written.Pos, "nothing takes what this stage gives; give the trigger a service, or end it with a send")
	}
}

// signs are the stage's Traits.Signs, or else its identity.
func (s *checked) signs() []string {
	if s.Traits.Signs == nil && s.Traits.Identity != "" {
		return []string{s.Traits.Identity}
	}
	return slices.Clone(s.Traits.Signs)
}

// markOf makes the mark of the stage at a place. What it shares with another of its kind cannot tell
// the two apart, so it leaves such signs out, and numbers the stages that are written the same.
func (c *Config) markOf(place int) string {
	s := &c.stages[place]
	ofKind, signs, written, twin := 1, s.signs(), s.written.Fingerprint(), ""
	for i := range c.stages {
		other := &c.stages[i]
		if i == place || other.Kind != s.Kind {
			continue
		}
		ofKind++
		signs = slices.DeleteFunc(signs, func(sign string) bool { return slices.Contains(other.signs(), sign) })
		if other.written.Fingerprint() == written {
			twin += fmt.Sprint(" ", i < place)
		}
	}
	return stage.NewMark(s.Name, ofKind, written+twin, signs)
}

// Services names every service that the trigger calls.
func (c *Config) Services() []string {
	names := slices.Clone(c.To)
	for i := range c.stages {
		for _, name := range c.stages[i].Traits.Services {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// AtService is the position at which the trigger names a service.
func (c *Config) AtService(name string) setting.Pos {
	for i := range c.stages {
		if !slices.Contains(c.To, name) && slices.Contains(c.stages[i].Traits.Services, name) {
			return c.stages[i].written.Pos
		}
	}
	return c.AtItem("service", max(slices.Index(c.To, name), 0))
}

// Programs lists the compiled expressions of all the stages.
func (c *Config) Programs() []*expression.Program {
	var programs []*expression.Program
	for i := range c.stages {
		programs = append(programs, c.stages[i].Traits.Programs...)
	}
	return slices.DeleteFunc(programs, func(p *expression.Program) bool { return p == nil })
}

// Replacements lists, in order, the expressions whose results become a message's new value.
func (c *Config) Replacements() (programs []*expression.Program) {
	for i := range c.stages {
		if t := &c.stages[i].Traits; t.Replaces {
			programs = append(programs, t.Programs...)
		}
	}
	return slices.DeleteFunc(programs, func(p *expression.Program) bool { return p == nil })
}

// ResultKey is the trigger's own key whose expression gives its result, or is empty if there is none.
func (c *Config) ResultKey() string {
	if last := len(c.stages) - 1; last >= 0 && c.stages[last].Traits.Replaces && !c.Has("stages") {
		return c.stages[last].Kind
	}
	return ""
}

// OnlyTests reports whether the trigger has a stage of this kind, and that has the trait.
func (c *Config) OnlyTests(kind string) bool {
	return slices.ContainsFunc(c.stages, func(s checked) bool { return s.Kind == kind && s.Traits.OnlyTests })
}

// Traits sums up those of all the stages.
func (c *Config) Traits() (sum stage.Traits) {
	for i := range c.stages {
		t := &c.stages[i].Traits
		sum.Filters, sum.Holds, sum.Windows = sum.Filters || t.Filters, sum.Holds || t.Holds, sum.Windows || t.Windows
		sum.WhenTrying = cmp.Or(sum.WhenTrying, t.WhenTrying)
	}
	return sum
}
