package expression

import (
	"fmt"
	"slices"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/script"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// stepsPerScriptCall bounds how many calls one evaluation makes. A script has its own limits for each.
const stepsPerScriptCall = 500

// scriptIn gives the NAME in scripts.NAME or scripts[NAME], or nil if n is something else.
func (c *compiler) scriptIn(n ast.Node) ast.Node {
	if m, ok := n.(*ast.MemberNode); ok && c.global(m.Node) == "scripts" {
		return m.Property
	}
	return nil
}

// scriptCall compiles scripts[nameNode].function(…).
func (c *compiler) scriptCall(n *ast.CallNode, nameNode ast.Node, function string) term {
	name, args := c.compile(nameNode), list(c.all(n.Arguments))
	scripts := c.reachableScripts(n, nameNode, name, function)
	return term{eval: func(s *Scope) value.Value {
		chosen, given := name.eval(s), args.eval(s)
		if !s.spend(stepsPerScriptCall) || !s.weigh(given) {
			return value.Null()
		}
		found, ok := scripts[chosen.Str()]
		switch {
		case !ok:
			return s.fail(fmt.Errorf("there is no script named %.80s; add it under scripts:, or give a default with ??", chosen))
		case !slices.Contains(found.Functions(), function):
			return s.fail(noFunction(chosen.Str(), found, function))
		}
		v := s.take(found.Call(function, given.Items(), script.Surroundings{Now: s.Now, Message: s.Message, Index: s.Index}))
		if !s.weigh(v) {
			return value.Null()
		}
		return v
	}}
}

// reachableScripts gives the scripts that name can stand for, and makes the element
// around the expression restart when one of them is edited.
func (c *compiler) reachableScripts(call, nameNode ast.Node, name term, function string) map[string]*script.Config {
	all := setting.Shared[setting.Map[script.Config]](c.k)
	if kind := name.sample.Kind(); kind != value.KindNull && !kind.IsText() {
		c.errorf(nameNode, "a script's name is text, not %s; convert it with string()", kind)
		return nil
	}
	if name.constant && !c.k.Refer("script", name.sample.Str(), c.position(nameNode.Location().From)) {
		c.failed = true
		return nil
	}
	scripts, possible := map[string]*script.Config{}, false
	for i := range all {
		entry := &all[i]
		if name.constant && entry.Name != name.sample.Str() {
			continue
		}
		scripts[entry.Name] = &entry.Value
		c.dependOn(entry.Name + entry.Value.Node().Outside())
		// A script that did not load has had its own error.
		possible = possible || !entry.Value.Loaded() || slices.Contains(entry.Value.Functions(), function)
	}
	switch {
	case possible:
	case name.constant:
		c.errorf(call, "%v", noFunction(name.sample.Str(), scripts[name.sample.Str()], function))
	default:
		c.errorf(call, "no script has a function %s(); add one that does under scripts:", function)
	}
	return scripts
}

func noFunction(name string, s *script.Config, function string) error {
	return fmt.Errorf("script %s has no function %s(); %s", name, function, setting.Suggest(function, s.Functions(), ""))
}
