package service

import (
	"sluice/internal/expression"
	"sluice/internal/setting"
)

// Template compiles a template of a service, which sees every variable of a call.
func Template(text string, pos setting.Pos, context expression.Context, k *setting.Checker) *expression.Template {
	return expression.CompileTemplate(text, pos, context, expression.Options{Vars: expression.ServiceVars}, k)
}

// Templates are those of one service, each under its key in the config, such as
// url or headers.Accept.
type Templates = setting.Map[*expression.Template]

// Placeholders lists the expressions in templates.
func Placeholders(templates Templates) []*expression.Program {
	var placeholders []*expression.Program
	for _, t := range templates {
		placeholders = append(placeholders, t.Value.Placeholders()...)
	}
	return placeholders
}
