package exec

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/format"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config is the `exec` key of a service.
type Config struct {
	setting.Place
	service.Body
	Command    []string                    `yaml:"command" required:"true" doc:"The program and its arguments, with no shell. The arguments are templates."`
	Dir        string                      `yaml:"dir" doc:"The folder to run in. By default, that of the config file."`
	Env        setting.Map[setting.Secret] `yaml:"env" doc:"Environment variables to add to Sluice's own."`
	Persistent bool                        `yaml:"persistent" doc:"Keeps one process, which reads a JSON line for each call and answers with one."`

	program, dir string
	arguments    []*expression.Template
	env, mayRead []string
	secrets      setting.Secrets
}

// shortestSecret is the least length at which a value of env is kept out of errors.
const shortestSecret = 8

// Check validates c and compiles its arguments.
func (c *Config) Check(k *setting.Checker) {
	c.dir = k.Path(c.Dir)
	if c.Dir == "" {
		c.dir = k.Path(".")
	}
	for _, e := range c.Env {
		text := e.Value.Reveal()
		if e.Name == "" || strings.ContainsAny(e.Name, "=\x00") || strings.Contains(text, "\x00") {
			k.Errorf(e.Pos, "%q cannot be an environment variable; use letters, digits and _ in its name, and no NUL in its value", e.Name)
		}
		c.env = append(c.env, e.Name+"="+text)
		if len(text) >= shortestSecret {
			c.secrets = append(c.secrets, text)
		}
	}
	for _, inherited := range os.Environ() {
		name, text, _ := strings.Cut(inherited, "=")
		if setting.NamesSecret(name) && len(text) >= shortestSecret && !filepath.IsAbs(text) { // PWD is no password
			c.secrets = append(c.secrets, text)
		}
	}
	if len(c.Command) == 0 || c.Command[0] == "" {
		if c.Has("command") {
			k.Errorf(c.At("command"), "command names no program; write a list such as [./on-message, --verbose]")
		}
		return
	}
	c.checkProgram(k)
	c.findFiles()
	for i, text := range c.Command[1:] {
		pos := c.AtItem("command", i+1)
		use := expression.Operand
		if endsOptions(c.Command[:i+1]) {
			use = expression.Argument
		}
		t := service.Template(text, pos, use, k)
		c.arguments = append(c.arguments, t)
		if len(t.Placeholders()) == 0 {
			continue
		}
		switch name := strings.ToLower(filepath.Base(c.program)); {
		case c.Persistent:
			k.Errorf(pos, "a persistent process starts once, so a call cannot fill its arguments; pass this in the trigger's map")
		case strings.HasSuffix(name, ".bat") || strings.HasSuffix(name, ".cmd"):
			k.Errorf(pos, "Windows would run what fills the arguments of a batch file as commands; read it from standard input")
		default:
			if err := checkNotCode(c.Command[:i+1]); err != nil {
				k.Errorf(pos, "%v", err)
			}
		}
	}
}

func (c *Config) checkProgram(k *setting.Checker) {
	c.program = c.Command[0]
	if strings.Contains(c.program, "{{") {
		k.Errorf(c.AtItem("command", 0), `a message may not choose the program; write a list with {{ … }} in the arguments, such as [./on-message, "{{ topic }}"]`)
	} else if c.Node().Get("command").Kind == setting.Scalar && strings.Contains(c.program, " ") {
		k.Errorf(c.At("command"), "there is no shell to split command at its spaces; write a list such as [./on-message, --verbose]")
	}
	if filepath.Base(c.program) != c.program {
		// The process starts in another folder, so the path must not be relative.
		if absolute, err := filepath.Abs(k.Path(c.program)); err == nil {
			c.program = absolute
		}
	}
}

// Templates lists the arguments.
func (c *Config) Templates() service.Templates {
	templates := make(service.Templates, len(c.arguments))
	for i, t := range c.arguments {
		templates[i].Name, templates[i].Value = "command."+strconv.Itoa(i+1), t
	}
	return templates
}

// Placeholders lists the expressions in the templates.
func (c *Config) Placeholders() []*expression.Program { return c.PlaceholdersWith(c.Templates()) }

// Traits gives each call a time-out of its own. One process takes one call at a time.
func (c *Config) Traits() service.Traits {
	return service.Traits{Batch: 1, Ordered: c.Persistent, Isolated: !c.Persistent, Replies: true, MayRead: c.mayRead}
}

// findFiles lists the program, and each fixed argument or variable as if it named a file.
func (c *Config) findFiles() {
	found, _ := exec.LookPath(c.program) // a program that is missing is reported when it is to run
	c.mayRead = []string{found}
	for _, word := range slices.Concat(c.Command[1:], c.env) {
		_, assigned, _ := strings.Cut(word, "=")
		for _, name := range slices.Concat([]string{word, assigned}, strings.Fields(word)) {
			if name != "" && !filepath.IsAbs(name) {
				name = filepath.Join(c.dir, name)
			}
			c.mayRead = append(c.mayRead, name)
		}
	}
	c.mayRead = slices.Compact(slices.Sorted(slices.Values(c.mayRead)))
}

// EncodeWith implements service.Encodes.
func (c *Config) EncodeWith(k *setting.Checker, e *format.Encoding) {
	c.Body.EncodeWith(k, e)
	if c.Persistent {
		k.Errorf(e.Element.At("encode"), "a persistent program reads a JSON line for each call; remove encode, or persistent")
	}
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	return c.Describe(c.Templates(), call, nil)
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	return New(c, env.Reply), nil
}
