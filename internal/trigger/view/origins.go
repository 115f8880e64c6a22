package view

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"sluice/internal/expression"
)

// Origins lists the points whose values a result is worked out from. maps are the programs
// that have replaced `value` before, in order. A point that only decides whether the result
// is null is left out.
func Origins(result *expression.Program, maps []*expression.Program) (points []string) {
	paths := pathsOf(result)
	for _, m := range slices.Backward(maps) {
		var earlier []string
		for _, path := range paths {
			if names := strings.Split(path, separator); names[0] == "value" {
				earlier = append(earlier, pathsOf(fieldOf(m, names[1:]))...)
			} else {
				earlier = append(earlier, path)
			}
		}
		slices.Sort(earlier)
		paths = slices.Compact(earlier)
	}
	for _, path := range paths {
		if names := strings.Split(path, separator); names[0] == "points" && (len(names) == 2 || len(names) > 2 && names[2] == "value") {
			points = append(points, names[1])
		}
	}
	return points
}

// separator joins the names of a path, such as points, a point's name and value.
const separator = "\x00"

// fieldOf follows names into a mapping as far as they lead.
func fieldOf(p *expression.Program, names []string) *expression.Program {
	for _, f := range p.Fields() {
		if len(names) > 0 && f.Name == names[0] {
			return fieldOf(f.Program, names[1:])
		}
	}
	return p
}

// pathsOf gives the paths that the program's result is worked out from.
func pathsOf(p *expression.Program) []string {
	tree, err := parser.Parse(p.Source())
	if err != nil {
		return nil
	}
	ast.Walk(&tree.Node, visitor(prune))
	return identifiers(tree.Node)
}

// prune makes each path one identifier, and drops what no result is worked out from: the
// condition of a choice between a value and null, and a step that nothing else uses.
func prune(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.MemberNode:
		root, isPath := n.Node.(*ast.IdentifierNode)
		if name, fixed := n.Property.(*ast.StringNode); isPath && fixed {
			*node = &ast.IdentifierNode{Value: root.Value + separator + name.Value}
		}
	case *ast.ConditionalNode:
		if _, null := n.Exp1.(*ast.NilNode); null {
			*node = n.Exp2
		} else if _, null := n.Exp2.(*ast.NilNode); null {
			*node = n.Exp1
		}
	case *ast.VariableDeclaratorNode:
		if !slices.ContainsFunc(identifiers(n.Expr), func(path string) bool { return strings.Split(path, separator)[0] == n.Name }) {
			*node = n.Expr
		}
	}
}

func identifiers(root ast.Node) (all []string) {
	ast.Walk(&root, visitor(func(node *ast.Node) {
		if n, ok := (*node).(*ast.IdentifierNode); ok {
			all = append(all, n.Value)
		}
	}))
	return all
}

type visitor func(*ast.Node)

func (v visitor) Visit(node *ast.Node) { v(node) }
