package sql

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Config is the `sql` key of a service.
type Config struct {
	setting.Place
	URL       setting.Secret `yaml:"url" required:"true" doc:"sqlite:FILE, or postgres://USER@HOST/DATABASE with libpq's parameters."`
	Password  setting.Secret `yaml:"password" doc:"The PostgreSQL password, if it is not in the URL."`
	Table     string         `yaml:"table" doc:"The table whose columns take the fields of each call. It is created if it is missing."`
	Statement string         `yaml:"statement" doc:"In place of table: a statement to run for each call, with $1, $2, … for args."`
	Args      *setting.Node  `yaml:"args" doc:"A list of expressions, whose results are bound to the statement."`

	// file is the SQLite database, or empty for PostgreSQL.
	file string
	// where names the database in errors.
	where   string
	secrets setting.Secrets
	args    []argument
}

// argument is an expression, whose result keeps its type, or else a template.
type argument struct {
	program  *expression.Program
	template *expression.Template
}

// Check validates c and compiles its arguments.
func (c *Config) Check(k *setting.Checker) {
	if c.Has("url") {
		c.checkURL(k)
	}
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
	c.checkArgs(k)
	c.checkArgsAreUsed(k)
}

// checkArgsAreUsed finds an argument with no $N, which SQLite would drop without
// a word. It leaves alone a statement that may have other kinds of parameters.
func (c *Config) checkArgsAreUsed(k *setting.Checker) {
	if c.Statement == "" || regexp.MustCompile(`\?|(^|[^:])[:@$][A-Za-z_]`).MatchString(c.Statement) && c.Local() {
		return
	}
	for i := range c.args {
		if !regexp.MustCompile(`\$` + strconv.Itoa(i+1) + `\b`).MatchString(c.Statement) {
			k.Errorf(c.AtItem("args", i), "the statement has no $%d to take this; add it there, or remove this from args", i+1)
		}
	}
}

func (c *Config) checkURL(k *setting.Checker) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(c.URL.Reveal()), ":")
	switch strings.ToLower(scheme) {
	case "sqlite", "sqlite3":
		path := strings.TrimPrefix(rest, "//")
		if path == "" || path == ":memory:" || strings.Contains(path, "?") {
			k.Errorf(c.At("url"), "write sqlite: and the path of a file, with no parameters, such as sqlite:readings.db")
		}
		if c.Has("password") {
			k.Errorf(c.At("password"), "SQLite has no password; remove it")
		}
		c.file = k.Path(path)
		c.where = "SQLite " + c.file
	case "postgres", "postgresql":
		c.URL = setting.Secret("postgres:" + rest)
		// An @ beyond the host shows that part of a password was taken for the host.
		u, err := url.Parse(c.URL.Reveal())
		if err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(u.Path, "@") || u.User == nil && u.Path == "" && strings.Contains(u.RawQuery, "@") {
			k.Errorf(c.At("url"), "url is not like postgres://user@host:5432/database; a password with characters such as #, / or %% is best put in the password key")
			return
		}
		password, _ := u.User.Password()
		c.secrets = setting.Secrets{password, c.Password.Reveal(), u.Query().Get("password"), u.Query().Get("sslpassword")}
		c.where = "PostgreSQL " + u.Host + u.Path
	default:
		k.Errorf(c.At("url"), "url must start with sqlite: or postgres://")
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

// tableName is the table's name, after its schema's if it has one.
func (c *Config) tableName() []string {
	if c.Local() {
		return []string{c.Table}
	}
	return strings.SplitN(c.Table, ".", 2)
}

// Local reports whether the database is a file on this machine.
func (c *Config) Local() bool { return c.file != "" }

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
	return service.Traits{Ordered: true, Bulk: true, ExactlyOnce: true, Local: c.Local()}
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	for i, a := range c.args {
		if _, err := a.value(call, new(value.Decoder)); err != nil {
			return service.Prepared{}, fmt.Errorf("argument %d: %w", i+1, err)
		}
	}
	return service.Prepared{}, nil
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	return New(c, env.ID), nil
}
