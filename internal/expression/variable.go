package expression

import (
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Vars is a set of groups of variables.
type Vars uint8

// The groups of variables.
const (
	MessageVars Vars = 1 << iota // value, payload, topic, time, props and the like
	EachVars                     // parent, index
	BufferVars                   // key, reason, message, count, opened, closed
	WatchVars                    // key, reason, message, previous, since, held, repeats
	StateVars                    // state
	CallVars                     // id

	ServiceVars = MessageVars | EachVars | BufferVars | WatchVars | StateVars | CallVars
)

// where says, for an error, where the variables of these groups exist.
func (v Vars) where() string {
	return map[Vars]string{
		MessageVars: "where there is a message; read points.NAME.value here", EachVars: "after each",
		BufferVars: "after a buffer", WatchVars: "after a watch", BufferVars | WatchVars: "after a buffer or a watch",
		StateVars: "in and after a state stage", CallVars: "in a service, and in the map that makes its call",
	}[v]
}

type variable struct {
	name string
	in   Vars
	kind value.Kind
	read eval
}

var variables = [...]variable{
	{"value", MessageVars, value.KindNull, func(s *Scope) value.Value { return s.Value }},
	{"payload", MessageVars, value.KindBytes, func(s *Scope) value.Value { return value.Bytes(s.message().Payload) }},
	{"text", MessageVars, value.KindString, payloadText},
	{"topic", MessageVars, value.KindString, func(s *Scope) value.Value { return value.String(s.message().Topic) }},
	{"levels", MessageVars, value.KindList, levels},
	{"qos", MessageVars, value.KindInt, func(s *Scope) value.Value { return value.Int(int64(s.message().QoS)) }},
	{"retained", MessageVars, value.KindBool, func(s *Scope) value.Value { return value.Bool(s.message().Retained) }},
	{"duplicate", MessageVars, value.KindBool, func(s *Scope) value.Value { return value.Bool(s.message().Duplicate) }},
	{"time", MessageVars, value.KindTime, func(s *Scope) value.Value { return value.UnixNano(s.Time) }},
	{"props", MessageVars, value.KindObject, userProperties},
	{"content_type", MessageVars, value.KindString, property(mqtt.ContentType, asString)},
	{"correlation_data", MessageVars, value.KindBytes, property(mqtt.CorrelationData, value.Bytes)},
	{"response_topic", MessageVars, value.KindString, property(mqtt.ResponseTopic, asString)},
	{"parent", EachVars, value.KindNull, func(s *Scope) value.Value { return s.Parent }},
	{"index", EachVars, value.KindInt, func(s *Scope) value.Value { return value.Int(int64(s.Index)) }},
	{"key", BufferVars | WatchVars, value.KindNull, func(s *Scope) value.Value { return s.Key }},
	{"reason", BufferVars | WatchVars, value.KindString, func(s *Scope) value.Value { return textOrNull(s.Reason) }},
	{"count", BufferVars, value.KindInt, func(s *Scope) value.Value { return value.Int(int64(s.Count)) }},
	{"opened", BufferVars, value.KindTime, func(s *Scope) value.Value { return value.UnixNano(s.Opened) }},
	{"closed", BufferVars, value.KindTime, func(s *Scope) value.Value { return timeOrNull(s.Closed) }},
	{"message", BufferVars | WatchVars, value.KindNull, func(s *Scope) value.Value { return s.Last }},
	{"since", WatchVars, value.KindTime, func(s *Scope) value.Value { return timeOrNull(s.Since) }},
	{"held", WatchVars, value.KindFloat, held},
	{"repeats", WatchVars, value.KindInt, func(s *Scope) value.Value { return value.Int(int64(s.Repeats)) }},
	{"state", StateVars, value.KindObject, func(s *Scope) value.Value { return value.Object(slices.Clone(s.State)) }},
	{"previous", WatchVars, value.KindNull, func(s *Scope) value.Value { return s.Previous }},
	{"id", CallVars, value.KindString, func(s *Scope) value.Value { return value.String(s.ID.String()) }},
}

func held(s *Scope) value.Value {
	if s.PreviousSince == 0 {
		return value.Null()
	}
	return value.Float(time.Duration(s.Since - s.PreviousSince).Seconds()).Whole()
}

// stateVariable compiles the start of state.NAME…, and gives the names that are left.
// A service may be called by any trigger, so its names cannot be checked.
func (c *compiler) stateVariable(root ast.Node, names []*ast.StringNode) (term, []*ast.StringNode) {
	name := names[0].Value
	before := len(c.stateNames)
	c.compile(root) // reports a place that has no state
	c.stateNames = append(c.stateNames[:before], name)
	if c.State != nil && !slices.Contains(c.State, name) {
		return c.errorf(names[0], "no state stage up to here sets %q; %s", name, setting.Suggest(name, c.State, "")), nil
	}
	return term{eval: func(s *Scope) value.Value {
		for i := range s.State {
			if s.State[i].Name == name {
				return s.State[i].Value
			}
		}
		return value.Null()
	}}, names[1:]
}

func asString(b []byte) value.Value { return value.String(value.Bytes(b).Str()) }

func textOrNull(text string) value.Value {
	if text == "" {
		return value.Null()
	}
	return value.String(text)
}

func (s *Scope) message() *message.Message {
	if s.Message == nil {
		return &message.Message{}
	}
	return s.Message
}

func levels(s *Scope) value.Value {
	topic := s.message().Topic
	items := make([]value.Value, 0, strings.Count(topic, "/")+1)
	for level := range strings.SplitSeq(topic, "/") {
		items = append(items, value.String(level))
	}
	s.spend(stepsPerItem*len(items) + len(topic)/bytesPerStep)
	return value.List(items)
}

// level is levels[i] without the list.
func level(i int64) term {
	return giving(value.KindString, func(s *Scope) value.Value {
		s.spend(len(s.message().Topic) / bytesPerStep)
		skip := i
		for level := range strings.SplitSeq(s.message().Topic, "/") {
			skip--
			if skip < 0 {
				return value.String(level)
			}
		}
		return value.Null()
	})
}

func (c *compiler) identifier(n *ast.IdentifierNode) term {
	name := n.Value
	if t, ok := c.local(name); ok {
		return t
	}
	if i := slices.Index(c.Own, name); i >= 0 {
		note(&c.variables, name)
		return term{eval: func(s *Scope) value.Value {
			if i >= len(s.Own) {
				return value.Null()
			}
			return s.Own[i]
		}}
	}
	switch name {
	case "parent":
		c.parentPaths = append(c.parentPaths, nil)
	case "state":
		c.stateNames = append(c.stateNames, "")
	}
	v, ok := findVariable(name)
	switch {
	case name == "null":
		return constant(value.Null())
	case name == "points" || name == "topics":
		return c.errorf(n, "%s needs a fixed name after it, as in %[1]s.NAME", name)
	case name == "tables":
		return c.errorf(n, "tables needs a name and a key after it, as in tables.NAME[value.id].FIELD")
	case name == "scripts":
		return c.errorf(n, "scripts needs a name and a call after it, as in scripts.NAME.FUNCTION(value)")
	case name == "devices":
		return c.errorf(n, "devices needs a device and a module after it, as in devices.NAME.m1")
	case !ok:
		return c.errorf(n, "there is no variable %q; %s", name, c.suggestVariable(n))
	case v.in&c.Vars == 0:
		return c.errorf(n, "%s exists only %s", name, v.in.where())
	case name == "value":
		v.kind = c.Value
	}
	note(&c.variables, name)
	return giving(v.kind, v.read)
}

func findVariable(name string) (variable, bool) {
	for _, v := range variables {
		if v.name == name {
			return v, true
		}
	}
	if key, ok := strings.CutPrefix(name, callPrefix); ok && key != "" && key == callKey(key) {
		return variable{name, MessageVars, value.KindString, callVariable(key)}, true
	}
	return variable{}, false
}

func (c *compiler) suggestVariable(n *ast.IdentifierNode) string {
	name := n.Value
	if upper := callKey(name); strings.HasPrefix(upper, "MSG_") && upper != callPrefix {
		return "a property is read as " + callPrefix + "KEY, in upper case, or as props.KEY"
	}
	if slices.Contains(c.k.Names("point"), name) {
		return "did you mean points." + name + ".value?"
	}
	names := append([]string{"points", "devices", "topics", "tables", "scripts", "nil", "true", "false"}, c.Own...)
	for _, l := range c.locals {
		if !strings.HasPrefix(l.name, "#") {
			names = append(names, l.name)
		}
	}
	for _, v := range variables {
		if v.in&c.Vars != 0 {
			names = append(names, v.name)
		}
	}
	remedy := `for text, write "` + name + `" inside the expression`
	if ast.Node(n) == c.whole && !c.inPlaceholder {
		remedy = `for text, write '"` + name + `"'`
	}
	if c.Vars&MessageVars != 0 {
		remedy = "for a field, write value." + name + "; " + remedy
	}
	if near := setting.Near(name, names); near != "" {
		return `did you mean "` + near + `"? Otherwise: ` + remedy
	}
	return remedy
}
