package expression

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"

	"sluice/internal/value"
)

// Tables is how expressions read lookup tables. The values that it gives never change.
type Tables interface {
	// Lookup gives a field of the row with this key, or the whole row if field is empty.
	// An unknown key gives null. known is false if the table has no such column.
	Lookup(table string, key value.Value, field string) (v value.Value, known bool, err error)
}

// Tables lists the tables that the program reads.
func (p *Program) Tables() []string { return p.tables }

// tableIn gives the NAME in tables.NAME, or nil if n is something else.
func (c *compiler) tableIn(n ast.Node) *ast.StringNode {
	if chain, ok := n.(*ast.ChainNode); ok {
		n = chain.Node
	}
	if root, names := path(n); len(names) == 1 && c.global(root) == "tables" {
		return names[0]
	}
	return nil
}

// tableRow compiles the start of a path that begins with a table's row, and gives the
// names that are left. It reports false for any other path.
func (c *compiler) tableRow(root ast.Node, names []*ast.StringNode) (term, []*ast.StringNode, bool) {
	var table *ast.StringNode
	var key term
	switch indexed, ok := root.(*ast.MemberNode); {
	case ok && c.tableIn(indexed.Node) != nil:
		table, key = c.tableIn(indexed.Node), c.compile(indexed.Property)
	case c.global(root) != "tables":
		return term{}, names, false
	case len(names) < 2:
		return c.errorf(names[0], "a table is read by key, as in tables.%s[value.id].FIELD", names[0].Value), nil, true
	default:
		table, key, names = names[0], constant(value.String(names[1].Value)), names[2:]
	}
	if c.Vars&MessageVars == 0 {
		return c.errorf(table, "tables are read in triggers and their services; look the row up there, and set a point"), nil, true
	}
	c.refer("table", table)
	name, field, counted := table.Value, "", ""
	if !slices.Contains(c.tables, name) {
		c.tables = append(c.tables, name)
	}
	if len(names) > 0 {
		field, names = names[0].Value, names[1:]
		// A column that no row has is most likely misspelt, so it is counted even before ??.
		counted = "tables." + name + "[]." + field
	}
	return term{row: field == "", eval: func(s *Scope) value.Value {
		if s.Tables == nil {
			return value.Null()
		}
		v, known, err := s.Tables.Lookup(name, key.eval(s), field)
		if err == nil && !known {
			return s.lacks(v, counted)
		}
		return s.take(v, err)
	}}, names, true
}

// inAnyCase gives the only field of a row that has this name in some letter case.
func inAnyCase(row value.Value, name string) (value.Value, bool) {
	fields, alike := row.Fields(), func(f value.Field) bool { return strings.EqualFold(f.Name, name) }
	if i := slices.IndexFunc(fields, alike); i >= 0 && !slices.ContainsFunc(fields[i+1:], alike) {
		return fields[i].Value, true
	}
	return value.Null(), false
}
