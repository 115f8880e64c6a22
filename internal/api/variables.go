package api

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/setting"
	"sluice/internal/trigger"
	"sluice/internal/value"
)

var (
	variableName = regexp.MustCompile(`\$\{(\w+)`)
	// secretVariable adds to the names of secret keys those that only variables have.
	secretVariable = regexp.MustCompile(`(?i)key|pass|auth|salt|hmac|sign(?:ing|ature)|(?:^|_)(?:pin|pw|psk)(?:_|$)`)
	jsonString     = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	// sourceDigest follows an expression in an error. A reader could test guesses at a short secret against it.
	sourceDigest = regexp.MustCompile(` /\* [0-9a-f]{1,12}(?: \*/)?`)
	// constant is an expression that is one string and nothing else.
	constant    = regexp.MustCompile(`^\s*(?:"[^"\\]*"|'[^'\\]*')\s*$`)
	plainWord   = regexp.MustCompile(`^\w(?:.*\w)?$`)
	placeholder = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
)

// variables keeps the values of the config's variables out of the results of triggers, since
// one may be a secret. A value that shows as it is gets its ${NAME} back. A result that an
// expression computes from one is withheld, since no search could find the secret in it.
type variables struct {
	// names has ${NAME} by the variable's value, and pattern matches those values.
	names   map[string]string
	pattern *regexp.Regexp
	// fields has a text to show in place of each field of a result that is withheld.
	fields map[string]string
	// resultKey names the stage that makes those fields.
	resultKey string
	// results and steps, if set, are shown in place of every result and of every step of a trace.
	results, steps string
	// computes is set if an error may quote something that is computed from a secret.
	computes bool

	lookUp func(string) (string, bool)
}

func (s *Server) variablesOf(cfg *config.Config, triggers ...string) variables {
	vs := variables{names: map[string]string{}, fields: map[string]string{}, lookUp: s.host.ConfigOptions().Env}
	if vs.lookUp == nil {
		vs.lookUp = os.LookupEnv
	}
	root := cfg.Place.Node()
	for _, name := range triggers {
		t, _ := cfg.Triggers.Get(name)
		eachScalar(root.Get("triggers").Get(name), nil, func(n *setting.Node, path []string) {
			vs.addOfTrigger(&t, n, path)
			// Any value that names a service may be where the trigger calls it.
			eachScalar(root.Get("services").Get(n.Text), nil, vs.addOfService)
		})
	}
	var choices []string
	for _, text := range slices.SortedFunc(maps.Keys(vs.names), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		choices = append(choices, wordPattern(text))
	}
	if len(choices) > 0 {
		vs.pattern = regexp.MustCompile(strings.Join(choices, "|"))
	}
	return vs
}

// wordPattern matches a value anywhere, but a short one only as a whole word.
func wordPattern(text string) string {
	pattern := regexp.QuoteMeta(strings.ToValidUTF8(text, "\ufffd"))
	if len(text) < shortestSecret && plainWord.MatchString(text) {
		return `\b` + pattern + `\b`
	}
	return pattern
}

// eachScalar visits the single values under n, each with the keys that lead to it.
func eachScalar(n *setting.Node, path []string, visit func(n *setting.Node, path []string)) {
	if n == nil {
		return
	}
	if n.Kind == setting.Scalar {
		visit(n, path)
	}
	for _, item := range n.Items {
		eachScalar(item, append(slices.Clip(path), ""), visit)
	}
	for _, f := range n.Fields {
		eachScalar(f.Value, append(slices.Clip(path), f.Name), visit)
	}
}

// add records the variables in a text that may be secrets: by their names, or as text too
// long to be a plain setting. It gives one of them, and whether any has a short value.
func (vs *variables) add(written string) (one string, short bool) {
	for _, found := range variableName.FindAllStringSubmatch(written, -1) {
		name := "${" + found[1] + "}"
		text, _ := vs.lookUp(found[1])
		text = strings.Trim(text, `"'`) // it may be a whole constant, with its quotes
		_, notNumber := strconv.ParseFloat(text, 64)
		named := setting.NamesSecret(found[1]) || secretVariable.MatchString(found[1])
		if text == "" || !named && (len(text) < shortestSecret || notNumber == nil) {
			continue
		}
		escaped := value.String(text).String()
		vs.names[text], vs.names[escaped[1:len(escaped)-1]] = name, name
		one, short = name, short || len(text) < shortestSecret
	}
	return one, short
}

func (vs *variables) addOfTrigger(t *trigger.Config, n *setting.Node, path []string) {
	if len(path) == 0 || path[0] == "topic" { // which every message shows anyway
		return
	}
	name, short := vs.add(n.Written())
	inResult := path[0] == t.ResultKey()
	field := inResult && len(path) > 1 && path[1] != ""
	_, notNumber := strconv.ParseFloat(n.Text, 64)
	// In an expression, a secret is in quotes or is a number.
	alone := n.Written() == name && notNumber != nil && !strings.ContainsAny(n.Text, "\"'`")
	switch {
	case name == "", alone, slices.Contains(setting.KindNames[trigger.Inputs](), path[0]):
	case inResult && (field || len(path) == 1) && !short && constant.MatchString(n.Text):
		// No stage comes after this one, so the result has the value as it is.
	case field:
		vs.fields[path[1]], vs.resultKey, vs.computes = withheld(name), path[0], true
	case t.OnlyTests(path[len(path)-1]):
		vs.computes = true // it gives only true or false
	default:
		vs.results, vs.steps, vs.computes = withheld(name), withheld(name), true
	}
}

func (vs *variables) addOfService(n *setting.Node, _ []string) {
	name, short := vs.add(n.Written())
	expressions := placeholder.FindAllString(n.Written(), -1)
	if len(expressions) == 0 && strings.ContainsAny(n.Written(), "\"'`") {
		expressions = []string{n.Written()}
	}
	inside, _ := vs.add(strings.Join(expressions, " "))
	if inside != "" || short && len(expressions) > 0 {
		vs.steps, vs.computes = withheld(cmp.Or(inside, name)), true
	}
}

func withheld(variable string) string { return "(hidden, since it is made from " + variable + ")" }

// Replace gives text with each value's ${NAME} in its place.
func (vs variables) Replace(text string) string {
	if vs.pattern == nil {
		return text
	}
	return vs.pattern.ReplaceAllStringFunc(text, func(found string) string { return cmp.Or(vs.names[found], "…") })
}

// inError also leaves out what an error quotes, if that may be computed from a secret.
func (vs variables) inError(text string) string {
	if vs.computes {
		text = jsonString.ReplaceAllLiteralString(sourceDigest.ReplaceAllString(text, ""), `"…"`)
	}
	return vs.Replace(text)
}

// inValue gives a result as it may be shown. v may be nil.
func (vs variables) inValue(v *value.Value) *value.Value {
	if v == nil {
		return nil
	}
	if vs.results != "" {
		return new(value.String(vs.results))
	}
	if len(vs.fields) > 0 && v.Kind() == value.KindObject {
		fields := slices.Clone(v.Fields())
		for i, field := range fields {
			if instead, hidden := vs.fields[field.Name]; hidden {
				fields[i].Value = value.String(instead)
			}
		}
		v = new(value.Object(fields))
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

// withholds reports whether any value is withheld.
func (vs variables) withholds() bool { return vs.steps != "" || len(vs.fields) > 0 }

func (vs variables) inTrace(t *scenario.Trace) {
	// A field that is withheld may be a chain, and a service's expressions may read it.
	derived := cmp.Or(vs.steps, slices.Max(append(slices.Collect(maps.Values(vs.fields)), "")))
	inResult := false
	for i := range t.Lines {
		l := &t.Lines[i]
		l.Remark, l.Error = vs.inError(l.Remark), vs.inError(l.Error)
		inResult = l.Stage == vs.resultKey || inResult && l.Stage != "decode"
		isResult := l.Stage == vs.resultKey && l.Name == ""
		switch {
		case l.Value == nil, l.Stage == "decode": // which is the message as it arrived
		case vs.steps != "", derived != "" && inResult && !isResult:
			l.Value = new(value.String(derived))
		default:
			l.Value = vs.inValue(l.Value)
		}
		for j := range l.Filled {
			l.Filled[j].Text = cmp.Or(derived, vs.Replace(l.Filled[j].Text))
		}
	}
}

// inEvaluation leaves a test that still passes, since the config fills the variable in again.
func (vs variables) inEvaluation(e *scenario.Evaluation) {
	vs.inTrace(&e.Trace)
	e.Test = vs.Replace(e.Test)
	if vs.withholds() || vs.computes && e.Failed() {
		e.Test = "  # This test would show what is made from a secret. `sluice eval` prints it on Sluice's machine.\n"
	}
	vs.inErrors(e.Dead)
	vs.inErrors(e.Notes)
}

func (vs variables) inErrors(texts []string) {
	for i := range texts {
		texts[i] = vs.inError(texts[i])
	}
}

func (vs variables) inReport(report scenario.Report) {
	for _, result := range report {
		vs.inErrors(result.Notes)
		if f := result.Failure; f != nil {
			f.Message = vs.inError(f.Message)
			if vs.withholds() {
				f.Message = "the step fails; `sluice test` shows the values, since some are made from a secret"
			}
			vs.inTrace(&f.Trace)
		}
	}
}
