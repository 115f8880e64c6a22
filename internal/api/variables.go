package api

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/setting"
	"sluice/internal/value"
)

var (
	variableName = regexp.MustCompile(`\$\{(\w+)`)
	jsonString   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// variables puts ${NAME} back where a trigger or its services have made a
// variable's value part of a result, since it may be a key.
type variables struct{ *strings.Replacer }

func (s *Server) variablesOf(cfg *config.Config, triggers ...string) variables {
	lookUp := s.host.ConfigOptions().Env
	if lookUp == nil {
		lookUp = os.LookupEnv
	}
	names := map[string]string{}
	var walk func(n *setting.Node)
	walk = func(n *setting.Node) {
		if n == nil {
			return
		}
		for _, found := range variableName.FindAllStringSubmatch(n.Written(), -1) {
			// A variable may be a whole constant, with its quotes.
			text, _ := lookUp(found[1])
			if text = strings.Trim(text, `"'`); len(text) >= shortestSecret {
				escaped := value.String(text).String()
				names[text], names[escaped[1:len(escaped)-1]] = found[1], found[1]
			}
		}
		for _, item := range n.Items {
			walk(item)
		}
		for _, f := range n.Fields {
			if f.Name != "topic" { // which every message shows anyway
				walk(f.Value)
			}
		}
	}
	for _, name := range triggers {
		t, _ := cfg.Triggers.Get(name)
		walk(t.Node())
		for _, service := range t.Service {
			walk(cfg.Place.Node().Get("services").Get(service))
		}
	}
	var pairs []string
	for _, text := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, text, "${"+names[text]+"}")
	}
	return variables{strings.NewReplacer(pairs...)}
}

// inValue changes only the text within v, which may be nil.
func (vs variables) inValue(v *value.Value) *value.Value {
	if v == nil {
		return nil
	}
	text := v.String()
	if vs.Replace(text) == text {
		return v
	}
	shown, err := value.ParseJSON([]byte(jsonString.ReplaceAllStringFunc(text, vs.Replace)))
	if err != nil {
		return nil
	}
	return &shown
}

func (vs variables) inTrace(t *scenario.Trace) {
	for i := range t.Lines {
		l := &t.Lines[i]
		l.Value, l.Remark, l.Error = vs.inValue(l.Value), vs.Replace(l.Remark), vs.Replace(l.Error)
		for j := range l.Filled {
			l.Filled[j].Text = vs.Replace(l.Filled[j].Text)
		}
	}
}

// inEvaluation leaves a test that still passes, since the config fills the variable in again.
func (vs variables) inEvaluation(e *scenario.Evaluation) {
	vs.inTrace(&e.Trace)
	e.Test = vs.Replace(e.Test)
	for i := range e.Dead {
		e.Dead[i] = vs.Replace(e.Dead[i])
	}
}

func (vs variables) inReport(report scenario.Report) {
	for _, result := range report {
		if f := result.Failure; f != nil {
			f.Message = vs.Replace(f.Message)
			vs.inTrace(&f.Trace)
		}
	}
}
