// Package table owns lookup tables: rows from a file or a database, which expressions
// read by key. A table is refreshed on the side, and keeps its last good copy on disk.
package table

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"sluice/internal/format"
	"sluice/internal/format/csv"
	"sluice/internal/service/sql/database"
	"sluice/internal/setting"
)

// Config is an element of `tables`.
type Config struct {
	setting.Place
	File  string        `yaml:"file" doc:"A .csv, .json or .yaml file. It is read again when it changes."`
	SQL   *SQL          `yaml:"sql" doc:"A query, in place of a file."`
	Key   string        `yaml:"key" doc:"The column by which rows are looked up. A JSON or YAML file that is a mapping from keys to rows needs none."`
	Every time.Duration `yaml:"every" default:"5m" doc:"For sql: how often the query is run."`

	Separator string   `yaml:"separator" default:"," doc:"For CSV: the character between cells."`
	Decimal   string   `yaml:"decimal" default:"." doc:"For CSV: the decimal mark of numbers, a point or a comma."`
	Skip      int      `yaml:"skip" min:"0" doc:"For CSV: how many lines, such as a title, stand before the header."`
	Text      []string `yaml:"text" doc:"For CSV: the columns that stay text even if they look like numbers or booleans."`
	Charset   string   `yaml:"charset" doc:"The file's character set, such as windows-1252 or utf-16. Default: utf-8."`

	path string
	text *format.Decoding
	csv  csv.Format
	// parse adds the rows of the file's text.
	parse func(text string, b *builder) error
}

// SQL is a table's `sql`.
type SQL struct {
	Database database.Config `yaml:",inline"`
	Query    string          `yaml:"query" required:"true" doc:"A SELECT that gives the rows."`
}

// Check validates c. It reads neither the file nor the database, since a table that
// cannot be read must not keep Sluice from starting with its last good copy.
func (c *Config) Check(k *setting.Checker) {
	switch {
	case c.Has("file") == (c.SQL != nil):
		k.Errorf(c.Pos(), "a table comes from a file or from sql; give it one of the two")
	case c.SQL != nil:
		c.SQL.Database.Check(k)
		c.refuse(k, "a file", "separator", "decimal", "skip", "text", "charset")
		c.needKey(k)
		if c.Every < time.Second {
			k.Errorf(c.At("every"), "every is %v; make it 1s or longer", c.Every)
		}
	default:
		c.checkFile(k)
	}
}

func (c *Config) checkFile(k *setting.Checker) {
	c.path = k.Path(c.File)
	c.refuse(k, "sql; a file is read again when it changes", "every")
	var err error
	if c.text, err = format.ParseDecoding("string", c.Charset, ""); err != nil {
		k.Errorf(c.At("charset"), "%v", err)
	}
	extension := strings.ToLower(filepath.Ext(c.File))
	if extension != ".csv" {
		c.refuse(k, "a .csv file", "separator", "decimal", "skip", "text")
	}
	switch extension {
	case ".csv":
		c.needKey(k)
		c.csv = csv.Format{
			Dialect: csv.Dialect{Separator: c.Separator, Decimal: c.Decimal}, Skip: c.Skip, Text: append([]string{c.Key}, c.Text...),
		}
		c.csv.Place = c.Place
		c.csv.CheckDialect(k, c.Place)
		c.parse = c.parseCSV
	case ".json":
		c.parse = parseJSON
	case ".yaml", ".yml":
		c.parse = parseYAML
	default:
		k.Errorf(c.At("file"), "a table's file ends in .csv, .json or .yaml, which says how it is read; save it as one of those")
	}
}

func (c *Config) refuse(k *setting.Checker, owner string, keys ...string) {
	for _, key := range keys {
		if c.Has(key) {
			k.Errorf(c.At(key), "%s belongs to %s; remove it", key, owner)
		}
	}
}

func (c *Config) needKey(k *setting.Checker) {
	if c.Key == "" {
		k.Errorf(c.Pos(), "key is missing; name the column by which rows are looked up")
	}
}

// IsFile reports whether the table can be read without connecting to anything.
func (c *Config) IsFile() bool { return c.SQL == nil }

// source tells one table's rows from another's. It holds no secret.
func (c *Config) source() string {
	if c.SQL != nil {
		return fmt.Sprintf("%q %q %q", c.SQL.Database.String(), c.SQL.Query, c.Key)
	}
	return fmt.Sprintf("%q %q %q %q %d %q %q", c.File, c.Key, c.Separator, c.Decimal, c.Skip, c.Text, c.Charset)
}

// Read reads the table's rows once.
func (c *Config) Read(ctx context.Context) (*Rows, error) {
	b := newBuilder(c.Key)
	read := c.readFile
	if c.SQL != nil {
		read = c.SQL.read
	}
	if err := read(ctx, b); err != nil {
		return nil, err
	}
	return b.finish(), nil
}
