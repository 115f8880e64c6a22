package expression

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/setting"
	"sluice/internal/value"
)

// paramType is what a function takes in one place. Its text is for errors and
// the reference.
type paramType string

const (
	typeAny      paramType = "anything"
	typeText     paramType = "text"
	typeNumber   paramType = "a number"
	typeInteger  paramType = "a whole number"
	typeList     paramType = "a list"
	typeObject   paramType = "an object"
	typeTime     paramType = "a time"
	typeDuration paramType = "a duration"
	typeZone     paramType = "a time zone"
	typePattern  paramType = "a regular expression"
	typeLayout   paramType = "the name of a binary type"
)

func (t paramType) admits(v value.Value) bool {
	switch kind := v.Kind(); t {
	case typeAny:
		return true
	case typeText, typePattern, typeLayout:
		return kind.IsText()
	case typeInteger:
		return v.IsNumber() && v.Whole().Kind() != value.KindFloat
	case typeZone:
		return kind == value.KindZone || kind.IsText()
	default:
		return string(t) == kind.String()
	}
}

func describe(v value.Value) string {
	if v.Whole().Kind() == value.KindFloat {
		return v.String()
	}
	return v.Kind().String()
}

type param struct {
	name string
	paramType
}

// typeOf gives a parameter's type by its name, so that a signature says it all.
func typeOf(name string) paramType {
	switch name {
	case "text", "data", "encoded", "frame", "part", "old", "new", "separator", "characters", "prefix", "suffix", "layout", "secret", "order", "algorithm":
		return typeText
	case "number":
		return typeNumber
	case "n", "a", "b", "digits", "offset", "years", "months", "days":
		return typeInteger
	case "list", "pairs":
		return typeList
	case "object":
		return typeObject
	case "time":
		return typeTime
	case "duration":
		return typeDuration
	case "zone":
		return typeZone
	case "pattern":
		return typePattern
	case "type":
		return typeLayout
	default:
		return typeAny
	}
}

func (p param) refuse(function string, v value.Value) error {
	remedy := ""
	switch {
	case p.paramType == typeText && p.name != "text" && v.Kind() == value.KindList:
		remedy = "; turn a list of 16-bit registers into bytes with fromRegisters(list), or one of bytes with bytes(list)"
	case p.name == "frame" && v.IsNumber():
		remedy = "; turn a 16-bit register into bytes with fromRegisters([number])"
	case p.name == "frame" || p.name == "encoded":
		remedy = "; pick the field that holds the bytes, or use payload"
	case p.paramType == typeText && v.Kind() == value.KindList:
		remedy = "; pick an item, or convert it with join() or toJSON()"
	case p.paramType == typeText:
		remedy = "; convert it with string()"
	case v.Kind().IsText() && (p.paramType == typeNumber || p.paramType == typeInteger):
		remedy = "; convert it with number()"
	case p.paramType == typeTime:
		remedy = "; convert it with date()"
	}
	return fmt.Errorf("%s needs %s, not %s%s", function, p.paramType, describe(v), remedy)
}

// runner is the body of a function. The arguments are of the right types, and
// only those of type any can be null. It must not keep the slice.
type runner func(s *Scope, args []value.Value) (value.Value, error)

// function is one entry of the library, and of its reference.
type function struct {
	// signature is as in "trim(text, characters?)", "max(x...)" or, for a
	// method, "time.Year()".
	signature string
	// result is the kind of every result but null, or null if it varies.
	result value.Kind
	run    runner
	doc    string
	// example is an expression, then " → ", then its result as JSON.
	example string
}

// callable is a function with its signature read.
type callable struct {
	function
	name        string
	params      []param
	least, most int
}

func (f function) callable() callable {
	const many = 1 << 20
	name, list, _ := strings.Cut(strings.TrimSuffix(f.signature, ")"), "(")
	if receiver, method, ok := strings.Cut(name, "."); ok {
		name, list = "."+method, receiver+","+list
	}
	c := callable{function: f, name: name}
	for _, p := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		bare := strings.TrimRight(p, "?.")
		c.params = append(c.params, param{bare, typeOf(bare)})
		c.most++
		if !strings.HasSuffix(p, "?") {
			c.least++
		}
		if strings.HasSuffix(p, "...") {
			c.most = many
		}
	}
	return c
}

func (f *callable) param(i int) param { return f.params[min(i, len(f.params)-1)] }

// section is one group of functions in the reference.
type section struct {
	title     string
	functions []function
}

func sections() []section {
	return []section{
		{"Numbers", numberFunctions()},
		{"Text", textFunctions()},
		{"Conversions", conversionFunctions()},
		{"Binary data", binaryFunctions()},
		{"Formats", formatFunctions()},
		{"Lists", listFunctions()},
		{"Predicates", predicateFunctions()},
		{"Objects", objectFunctions()},
		{"Time", timeFunctions()},
		{"Methods of times and durations", timeMethods()},
	}
}

// library has the functions by name. A method's name starts with a dot.
var library = sync.OnceValue(func() map[string]*callable {
	all := map[string]*callable{}
	for _, section := range sections() {
		for _, f := range section.functions {
			c := f.callable()
			all[c.name] = &c
		}
	}
	return all
})

func (c *compiler) callNode(n *ast.CallNode) term {
	if id, ok := n.Callee.(*ast.IdentifierNode); ok {
		return c.call(n, id.Value, n.Arguments)
	}
	receiver, name := method(n)
	if name == "" {
		return c.errorf(n, "only a function or a method can be called")
	}
	if script := c.scriptIn(receiver); script != nil {
		return c.scriptCall(n, script, name[1:])
	}
	if c.global(receiver) == "scripts" {
		return c.compile(receiver) // reports how a script is called
	}
	if inner, unit := method(receiver); name == ".String" && (unit == ".Weekday" || unit == ".Month") {
		// In Go these are numbers that know their names.
		layout := map[string]string{".Weekday": "Monday", ".Month": "January"}[unit]
		layoutNode := &ast.StringNode{Value: layout}
		layoutNode.SetLocation(n.Location())
		return c.call(n, ".Format", []ast.Node{inner, layoutNode})
	}
	return c.call(n, name, append([]ast.Node{receiver}, n.Arguments...))
}

// method splits a call of a method. For any other node the name is empty.
func method(n ast.Node) (receiver ast.Node, name string) {
	if call, ok := n.(*ast.CallNode); ok {
		if m, ok := call.Callee.(*ast.MemberNode); ok {
			if property, ok := m.Property.(*ast.StringNode); ok {
				return m.Node, "." + property.Value
			}
		}
	}
	return nil, ""
}

func (c *compiler) unknownFunction(n ast.Node, name string) term {
	remedy := "see the reference of functions"
	if near := setting.Near(name, slices.Sorted(maps.Keys(library()))); near != "" {
		remedy = "did you mean " + library()[near].signature + "?"
	}
	return c.errorf(n, "there is no function %s(); %s", name, remedy)
}

func (c *compiler) call(n ast.Node, name string, nodes []ast.Node) term {
	f, ok := library()[name]
	switch {
	case !ok:
		return c.unknownFunction(n, name)
	case len(nodes) < f.least || len(nodes) > f.most:
		return c.errorf(n, "%s() has the wrong number of arguments; write %s", name, f.signature)
	case name == "decode" || name == "encode":
		return c.formatCall(f, nodes)
	case f.run == nil:
		return c.loop(n, f, nodes)
	case name == "raw" && c.inPlaceholder && n != c.whole:
		return c.errorf(n, "raw() works only around all that stands in {{ }}; move it to the outside")
	}
	c.raw = c.raw || name == "raw"
	args := c.all(nodes)
	for i, arg := range args {
		c.checkArgument(nodes[i], name+"()", f.param(i), arg)
	}
	if name == "date" && len(args) == 3 && args[0].sample.Kind() != value.KindZone {
		c.checkArgument(nodes[2], "date()", param{"zone", typeZone}, args[2])
	}
	if name == ".Format" || name == "date" && len(args) > 1 && args[0].sample.Kind() != value.KindZone {
		args[1] = checkingLayout(args[1], name == "date")
		if name == "date" && args[1].constant {
			c.checkDate(nodes[1], args[1].sample, len(args) == 2)
		}
	}
	t := invocation(f, args)
	if name == "now" || name == "number" || name == "int" || name == "float" { // These read the Scope.
		return t
	}
	return c.fold(n, t, args...)
}

// invocation is the term that evaluates args and calls f.
func invocation(f *callable, args []term) term {
	return giving(f.result, func(s *Scope) value.Value {
		first := len(s.args)
		for i := range args {
			v := args[i].eval(s)
			s.args = append(s.args, v)
		}
		v := s.invoke(f, s.args[first:])
		s.args = s.args[:first]
		return v
	})
}

// checkArgument refuses an argument that is evidently wrong.
func (c *compiler) checkArgument(n ast.Node, function string, p param, arg term) {
	var err error
	switch v := arg.sample; {
	case v.IsNull() || v.IsNumber() && !arg.constant && p.admits(value.Int(1)):
	case !p.admits(v) && arg.point:
		err = fmt.Errorf("%s is given a whole point; add .value after its name", function)
	case !p.admits(v):
		err = p.refuse(function, v)
	case arg.constant && p.paramType == typeZone:
		_, err = c.scratch.zone(v)
	case arg.constant && p.paramType == typePattern:
		_, err = c.scratch.pattern(v, value.Null())
	case arg.constant && p.paramType == typeLayout:
		_, err = parseLayout(v.Str())
	case arg.constant && p.name == "layout":
		err = checkTimeLayout(v.Str())
	}
	if err != nil {
		c.errorf(n, "%v", err)
	}
}

// invoke gives null if a typed argument is null. It pays for reading the text
// among the arguments; a function pays for what else it does.
func (s *Scope) invoke(f *callable, args []value.Value) value.Value {
	read := 0
	for i, v := range args {
		switch p := f.param(i); {
		case p.paramType == typeAny:
		case v.IsNull():
			return v
		case !p.admits(v):
			return s.fail(p.refuse(f.name+"()", v))
		case p.name != "frame": // unpack reads only a few bytes of it
			read += len(v.Str())
		}
	}
	if !s.spend(read / bytesPerStep) {
		return value.Null()
	}
	return s.take(f.run(s, args))
}
