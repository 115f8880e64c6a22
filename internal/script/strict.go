package script

import (
	"reflect"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/token"
	"github.com/dop251/goja/unistring"
)

// compileForReuse compiles the script for a frozen runtime (see reuse.go): in strict
// mode, and with no catch that could hide a refused write. It gives nil unless every
// call that throws nothing there gives what it would in a new runtime. It changes tree.
func compileForReuse(tree *ast.Program) *goja.Program {
	a := audit{inFunction: map[ast.Statement]bool{}, assigned: map[unistring.String]bool{}}
	var lets []unistring.String
	for _, statement := range tree.Body {
		a.inFunction[statement] = true
		switch s := statement.(type) {
		case *ast.FunctionDeclaration, *ast.EmptyStatement:
		case *ast.ExpressionStatement:
			a.require(isLiteral(s.Expression))
		case *ast.VariableStatement:
			a.literalBindings(s.List)
		case *ast.LexicalDeclaration:
			if names := a.literalBindings(s.List); s.Token == token.LET {
				lets = append(lets, names...)
			}
		default:
			return nil
		}
	}
	walk(reflect.ValueOf(tree.Body), a.visit)
	for _, name := range lets { // A let is no property, so it cannot be frozen.
		a.require(!a.assigned[name] && !a.hasPattern)
	}
	if a.refused {
		return nil
	}
	program, _ := goja.CompileAST(tree, true) // Not every script is valid in strict mode.
	return program
}

// audit looks for what would behave differently in a frozen runtime without throwing.
type audit struct {
	refused bool
	// inFunction has the statements that stand directly in a function or at the top level.
	inFunction map[ast.Statement]bool
	assigned   map[unistring.String]bool
	// hasPattern is set by destructuring, which may assign to any name.
	hasPattern bool
}

func (a *audit) require(ok bool) { a.refused = a.refused || !ok }

func (a *audit) literalBindings(bindings []*ast.Binding) (names []unistring.String) {
	for _, b := range bindings {
		id, named := b.Target.(*ast.Identifier)
		a.require(named && isLiteral(b.Initializer))
		if named {
			names = append(names, id.Name)
		}
	}
	return names
}

// isLiteral reports whether e makes only what freezing makes constant, and reads no clock.
// A call could give a Map, a typed array, or a closure over variables of its own.
func isLiteral(e ast.Expression) bool {
	literal := true
	walk(reflect.ValueOf(e), func(node any) bool {
		switch n := node.(type) {
		case *ast.FunctionLiteral, *ast.ArrowFunctionLiteral:
			return false
		case *ast.CallExpression, *ast.NewExpression, *ast.ClassLiteral, *ast.RegExpLiteral, *ast.TemplateLiteral,
			*ast.AssignExpression, *ast.SpreadElement:
			literal = false
		case *ast.PropertyKeyed:
			literal = literal && !runsUnasked(n)
		}
		return literal
	})
	return literal
}

// runsUnasked reports whether a property can run code without a call being written.
func runsUnasked(p *ast.PropertyKeyed) bool {
	key, _ := p.Key.(*ast.StringLiteral)
	return p.Kind == ast.PropertyKindGet || p.Kind == ast.PropertyKindSet ||
		key != nil && (key.Value == "toString" || key.Value == "valueOf")
}

// visit reports whether the node's children are to be visited too.
func (a *audit) visit(node any) bool {
	switch n := node.(type) {
	case *ast.Identifier:
		switch n.Name {
		case "eval", "Function", "arguments", "Reflect", "Promise", "Proxy", "Symbol", "globalThis", "constructor", "caller",
			"isFrozen", "isSealed", "isExtensible", "getOwnPropertyDescriptor", "getOwnPropertyDescriptors", "fromAsync":
			a.refused = true
		}
	case *ast.DotExpression:
		// Strict mode gives a plain call no this, which then throws here.
		if _, ofThis := n.Left.(*ast.ThisExpression); ofThis {
			a.visit(&n.Identifier)
			return false
		}
	case *ast.ThisExpression:
		a.refused = true
	case *ast.FunctionLiteral:
		a.require(!n.Async && !n.Generator)
		a.body(n.Body)
	case *ast.ArrowFunctionLiteral:
		a.require(!n.Async)
		if block, ok := n.Body.(*ast.BlockStatement); ok {
			a.body(block)
		}
	case *ast.FunctionDeclaration:
		a.require(a.inFunction[n]) // In a block, its scope depends on the mode.
	case *ast.TryStatement:
		a.require(n.Finally == nil)
	case *ast.CatchStatement:
		n.Parameter, n.Body.List = nil, []ast.Statement{&ast.ThrowStatement{Throw: n.Catch, Argument: &ast.NullLiteral{Idx: n.Catch}}}
	case *ast.AssignExpression:
		a.assign(n.Left)
	case *ast.UnaryExpression:
		if n.Operator == token.INCREMENT || n.Operator == token.DECREMENT {
			a.assign(n.Operand)
		}
	case *ast.ForIntoExpression:
		a.assign(n.Expression)
	case *ast.ArrayPattern, *ast.ObjectPattern:
		a.hasPattern = true
	}
	return !a.refused
}

func (a *audit) body(block *ast.BlockStatement) {
	for _, statement := range block.List {
		a.inFunction[statement] = true
	}
}

func (a *audit) assign(target ast.Expression) {
	if id, ok := target.(*ast.Identifier); ok {
		a.assigned[id.Name] = true
	}
}

// walk calls visit with a pointer to each node in v. goja has no visitor of its own.
func walk(v reflect.Value, visit func(node any) bool) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		walk(v.Elem(), visit)
	case reflect.Slice:
		for i := range v.Len() {
			walk(v.Index(i), visit)
		}
	case reflect.Struct:
		if v.CanAddr() && !visit(v.Addr().Interface()) {
			return
		}
		for i := range v.NumField() {
			// A DeclarationList repeats nodes of the body.
			if field := v.Type().Field(i); field.IsExported() && field.Name != "DeclarationList" {
				walk(v.Field(i), visit)
			}
		}
	default:
	}
}
