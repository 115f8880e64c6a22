package expression

import (
	"regexp"
	"strconv"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser/utils"
)

// The hints in this file are for what people write by habit from other tools.

// dottedPath is a variable and its fields, whatever characters their names have.
var dottedPath = regexp.MustCompile(`\b(value|parent|message|props|points|devices|topics|tables|state)` +
	`((?:\.[\pL\d_@#$][\pL\d_@#$°]*(?:[-:][\pL\d_]+)*)+)`)

// fieldName is one name in such a path. A point between digits is part of it, as in pm2.5.
var fieldName = regexp.MustCompile(`[^.]*\d\.\d+\b|[^.]+`)

// bracketed writes a path around an offset in text as it can be read, such as
// value["DS18B20-1"].Temperature. It is empty if no path there needs brackets.
func bracketed(text string, offset int) string {
	offset = len(string([]rune(text)[:min(offset, len([]rune(text)))]))
	for _, at := range dottedPath.FindAllStringSubmatchIndex(text, -1) {
		if offset < at[0] || offset > at[1] {
			continue
		}
		path := text[at[2]:at[3]]
		for _, name := range fieldName.FindAllString(text[at[4]:at[5]], -1) {
			if utils.IsValidIdentifier(name) {
				path += "." + name
			} else {
				path += "[" + strconv.Quote(name) + "]"
			}
		}
		if path != text[at[0]:at[1]] {
			return path
		}
	}
	return ""
}

// checkHyphen catches value.DS18B20-1 and value.living-room, which subtract from a
// field that is not there. failed means that the right side has been refused.
func (c *compiler) checkHyphen(n *ast.BinaryNode, failed bool) {
	_, names := path(n.Left)
	minus := n.Location()
	if len(names) == 0 || names[len(names)-1].Location().To != minus.From {
		return
	}
	_, isName := n.Right.(*ast.IdentifierNode)
	_, isInteger := n.Right.(*ast.IntegerNode)
	const problem = "this subtracts; put spaces around the minus, or write %s if that is one name"
	switch meant := bracketed(c.source.node.Text, minus.To); {
	case meant == "":
	case failed:
		c.errorAt(c.position(minus.From), problem, meant)
	case isName || isInteger:
		c.k.Warnf(c.position(minus.From), problem, meant)
	}
}

// ownTemplate is a placeholder that reads one of Sluice's variables. Other braces
// may be meant for the receiver, as Home Assistant's are.
var ownTemplate = regexp.MustCompile(`\{\{\s*` +
	`(?:(?:points|devices|topics|tables|value|message)\.\w+[^(\w]|levels\[|(?:topic|key)\s*\}\})`)

// checkString warns of a template inside a string, where nothing fills it in.
func (c *compiler) checkString(n *ast.StringNode) {
	if ownTemplate.MatchString(n.Value) {
		c.k.Warnf(c.position(n.Location().From),
			`{{ }} is not filled in inside an expression's string; join the parts, as in "is " + string(value.t)`)
	}
}
