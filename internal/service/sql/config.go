package sql

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/sql/database"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Config is the `sql` key of a service.
type Config struct {
	setting.Place
	Database  database.Config `yaml:",inline"`
	Table     string          `yaml:"table" doc:"The table whose columns take the fields of each call. It is created if it is missing."`
	Key       []string        `yaml:"key" doc:"With table: the columns that identify a row. A call replaces the row that has the same values in them."`
	Statement string          `yaml:"statement" doc:"In place of table: a statement to run for each call, with $1, $2, … for args."`
	Args      *setting.Node   `yaml:"args" doc:"A list of expressions, whose results are bound to the statement."`

	args []argument
}

// argument is an expression, whose result keeps its type, or else a template.
type argument struct {
	program  *expression.Program
	template *expression.Template
}

// Check validates c and compiles its arguments.
func (c *Config) Check(k *setting.Checker) {
	c.Database.Check(k)
	c.Statement = strings.TrimRight(c.Statement, "; \t\r\n")
	switch {
	case (c.Table == "") == (c.Statement == ""):
		k.Errorf(c.Pos(), "give either table, to put fields into columns, or statement with args")
	case strings.Contains(c.Table, "{{"):
		k.Errorf(c.At("table"), "a message may not choose the table; write a fixed name, and use a service for each table")
	case strings.Contains(c.Statement, "{{"):
		k.Errorf(c.At("statement"), "a statement is not a template; write $1, $2, … and list their expressions in args")
	case c.Table != "" && c.Args != nil:
		k.Errorf(c.At("args"), "args go with a statement; with table, choose the fields in the trigger's map")
	case c.Table != "":
		for _, name := range c.tableName() {
			if !validName(name) || strings.EqualFold(name, cursorTable) {
				k.Errorf(c.At("table"), "%q cannot be a table's name; use 1 to %d bytes, and not %s", name, maxName, cursorTable)
			}
		}
	}
	c.checkKey(k)
	c.checkArgs(k)
	c.checkArgsAreUsed(k)
}

func (c *Config) checkKey(k *setting.Checker) {
	if c.Has("key") && (c.Table == "" || len(c.Key) == 0) {
		k.Errorf(c.At("key"), "key lists columns of table; write table: NAME and key: [COLUMN], or remove key")
	}
	for i, name := range c.Key {
		if !validName(name) || strings.Contains(name, "{{") || containsFold(c.Key[:i], name) {
			k.Errorf(c.AtItem("key", i), "%q cannot be in key; list the name of each column once", name)
		}
	}
}

// checkArgsAreUsed finds an argument with no $N, which SQLite would drop without
// a word. It leaves alone a statement that may have other kinds of parameters.
func (c *Config) checkArgsAreUsed(k *setting.Checker) {
	others := map[database.Product]string{database.SQLite: `\?|(^|[^:])[:@$][A-Za-z_]`, database.MySQL: `\?`}[c.Database.Product()]
	if c.Statement == "" || others != "" && regexp.MustCompile(others).MatchString(c.Statement) {
		return
	}
	for i := range c.args {
		if !regexp.MustCompile(`\$` + strconv.Itoa(i+1) + `\b`).MatchString(c.Statement) {
			k.Errorf(c.AtItem("args", i), "the statement has no $%d to take this; add it there, or remove this from args", i+1)
		}
	}
}

func (c *Config) checkArgs(k *setting.Checker) {
	if c.Args == nil || c.Args.Kind == setting.Null {
		return
	}
	items := c.Args.Items
	switch c.Args.Kind {
	case setting.Mapping:
		k.Errorf(c.At("args"), "args is a list, in the order of $1, $2, …; write [value.device, value.temp]")
	case setting.Scalar:
		items = []*setting.Node{c.Args}
	}
	for _, item := range items {
		if item.Kind != setting.Scalar || !strings.Contains(item.Text, "{{") {
			c.args = append(c.args, argument{program: expression.Compile(item, expression.Options{Vars: expression.ServiceVars}, k)})
			continue
		}
		t := service.Template(item.Text, item.Pos, expression.Text, k)
		if len(t.Placeholders()) == 1 && t.Sample("x") == "x" {
			c.args = append(c.args, argument{program: t.Placeholders()[0]})
		} else {
			c.args = append(c.args, argument{template: t})
		}
	}
}

// checkParameters compares the number of the statement's parameters with args.
func (c *Config) checkParameters(n int) error {
	if n != len(c.args) {
		return fmt.Errorf("the statement has %d parameters but args has %d; give an expression for each of $1, $2, …", n, len(c.args))
	}
	return nil
}

// tableName is the table's name, after its schema's if it has one.
func (c *Config) tableName() []string {
	if c.Local() {
		return []string{c.Table}
	}
	return strings.SplitN(c.Table, ".", 2)
}

// Local reports whether the database is a file on this machine.
func (c *Config) Local() bool { return c.Database.Product() == database.SQLite }

// Placeholders lists the expressions in args.
func (c *Config) Placeholders() []*expression.Program {
	var placeholders []*expression.Program
	for _, a := range c.args {
		if a.program != nil {
			placeholders = append(placeholders, a.program)
		} else {
			placeholders = append(placeholders, a.template.Placeholders()...)
		}
	}
	return placeholders
}

// Traits says that the service keeps a cursor.
func (c *Config) Traits() service.Traits {
	return service.Traits{Ordered: true, Bulk: true, Spacing: spacing, ExactlyOnce: true, Local: c.Local(), ShowsAtSync: c.Local()}
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	if c.Table != "" {
		_, err := c.fields(new(service.Rows), call)
		return service.Prepared{}, err
	}
	for i, a := range c.args {
		if _, err := a.value(call, new(value.Decoder)); err != nil {
			return service.Prepared{}, fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	return service.Prepared{}, nil
}

// Open implements service.Kind.
func (c *Config) Open(ctx context.Context, env service.Environment) (service.Service, error) {
	runs, err := env.State(ctx, "sql")
	if err != nil {
		return nil, err
	}
	s := New(c, env.ID, runs)
	if c.Local() {
		return fileService{s}, nil
	}
	return s, nil
}
