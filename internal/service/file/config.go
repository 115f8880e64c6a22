package file

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"time"

	"sluice/internal/expression"
	"sluice/internal/format/csv"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config is the `file` key of a service.
type Config struct {
	setting.Place
	service.Body
	Path        string `yaml:"path" required:"true" doc:"The file to append to, a template. Missing folders are made."`
	Format      string `yaml:"format" default:"jsonl" choice:"jsonl,csv,raw" doc:"How a call is written."`
	csv.Dialect `yaml:",inline"`
	Delimiter   string  `yaml:"delimiter" doc:"For raw: the text after each call. By default, a line feed."`
	MaxOpen     int     `yaml:"max_open" default:"1024" min:"1" max:"65536" doc:"The most files that a templated path keeps open."`
	Rotate      *Rotate `yaml:"rotate" doc:"Renames the file and starts a new one, by size or on the clock."`

	path *expression.Template
	// base is the folder that a relative path starts at.
	base string
	// fixed is the whole path, or empty if calls choose it.
	fixed string
	// protected are the files that no call may choose.
	protected *setting.Protected
}

// Rotate says when a file is renamed to a name with the time in it.
type Rotate struct {
	setting.Place
	Size  setting.Size  `yaml:"size" doc:"Rotates before the file would pass this size."`
	Every time.Duration `yaml:"every" doc:"Rotates at the first call of each such period, counted in UTC."`
	Keep  int           `yaml:"keep" min:"0" doc:"How many rotated files to keep. By default, all."`
}

// Check validates c and compiles its path.
func (c *Config) Check(k *setting.Checker) {
	c.base = k.Path(".")
	c.path = service.Template(c.Path, c.At("path"), expression.Path, k)
	named := c.Path != "" && c.Path[len(c.Path)-1] != '/'
	if c.path != nil && named {
		if path, fixed := c.path.Constant(); fixed {
			c.fixed = c.resolve(path)
		}
	}
	if c.Has("path") && !named {
		k.Errorf(c.At("path"), "path names no file; write one such as out.jsonl")
	}
	for _, only := range [][2]string{{"columns", "csv"}, {"separator", "csv"}, {"decimal", "csv"}, {"bom", "csv"}, {"delimiter", "raw"}} {
		if c.Has(only[0]) && c.Format != only[1] {
			k.Errorf(c.At(only[0]), "%s has no effect on %s; remove it, or set format: %s", only[0], c.Format, only[1])
		}
	}
	c.CheckDialect(k, c.Place)
	if r := c.Rotate; r != nil {
		if r.Size <= 0 && r.Every <= 0 {
			k.Errorf(c.At("rotate"), "rotate does not say when; add size: 100MB or every: 1d")
		}
		if standardStream(c.Path) != nil {
			k.Errorf(c.At("rotate"), "%s cannot be rotated; remove rotate", c.Path)
		}
	}
}

// Templates lists the path.
func (c *Config) Templates() service.Templates {
	return service.Templates{{Name: "path", Value: c.path}}
}

// Placeholders lists the expressions in the templates.
func (c *Config) Placeholders() []*expression.Program { return c.PlaceholdersWith(c.Templates()) }

// Traits says that the service keeps a cursor, and puts the streams in order itself.
func (c *Config) Traits() service.Traits {
	t := service.Traits{Ordered: true, Merging: true, ExactlyOnce: true, Local: true}
	if standardStream(c.fixed) == nil && c.fixed != os.DevNull { // services may share these
		t.OwnFile = c.fixed
	}
	return t
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	name, err := c.path.Fill(nil, call)
	if err == nil && c.fixed == "" {
		_, err = c.vet(c.resolve(string(name)), c.protected)
	}
	return c.Describe(c.Templates(), call, err)
}

// Open implements service.Kind.
func (c *Config) Open(ctx context.Context, env service.Environment) (service.Service, error) {
	state, err := env.State(ctx, "file")
	if err != nil {
		return nil, err
	}
	s := New(cmp.Or[service.Disk](env.Disk, OS{}), c, state)
	if c.fixed == "" {
		s.protected = env.Protected
		s.created.log, err = env.State(ctx, "created")
	}
	return s, err
}

func (c *Config) resolve(path string) string {
	if standardStream(path) != nil {
		return path
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(c.base, path)
}

// delimiter is what ends each record.
func (c *Config) delimiter() []byte {
	if c.Has("delimiter") || c.binary() {
		return []byte(c.Delimiter)
	}
	return []byte{'\n'}
}
