// Package script runs users' JavaScript on goja. Nothing that a script does can
// outlast the call or reach another message: a runtime is either new or frozen.
package script

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/parser"

	"sluice/internal/setting"
)

// Config is an element of `scripts`. After Check it never changes, and any number
// of goroutines may call it.
type Config struct {
	setting.Place
	File string `yaml:"file" required:"true" doc:"A JavaScript file, whose top-level functions expressions can call. Editing it counts as editing the config."`

	program   *goja.Program
	frozen    *frozenRuntimes
	functions []string
	// olderStyle, if set, stands in for the decodeUplink that the file lacks.
	olderStyle *olderStyle
	// The file names Date, or console. A runtime is given them only then, which saves time.
	usesDate, usesConsole bool
}

// exported finds the keyword by which a module, such as a ChirpStack codec, offers a function.
var exported = regexp.MustCompile(`(?m)^export( +(?:async +)?(?:function|const|let|var)\b)`)

// Check reads and compiles the file, and runs its top level to find its functions.
func (c *Config) Check(k *setting.Checker) {
	if c.File == "" {
		if c.Has("file") {
			k.Errorf(c.At("file"), "file is empty; name a JavaScript file")
		}
		return
	}
	source, err := k.ReadFile(c.Node(), c.File)
	if err != nil {
		k.Errorf(c.At("file"), "%v; name a JavaScript file that this user may read", err)
		return
	}
	if err := c.load(source); err != nil {
		c.program = nil
		k.Errorf(c.At("file"), "%v", err)
	}
}

// Loaded reports whether Check found no problem.
func (c *Config) Loaded() bool { return c.program != nil }

// Functions lists the functions that can be called, in order.
func (c *Config) Functions() []string { return c.functions }

func (c *Config) load(source []byte) error {
	name := filepath.Base(c.File)
	if !utf8.Valid(source) || bytes.IndexByte(source, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", name)
	}
	source = bytes.TrimPrefix(source, []byte("\ufeff"))
	source = exported.ReplaceAll(source, []byte("      $1"))
	c.usesDate, c.usesConsole = bytes.Contains(source, []byte("Date")), bytes.Contains(source, []byte("console"))
	// With source maps on, a comment in the script would make the parser read a file.
	tree, err := parser.ParseFile(nil, name, source, 0, parser.WithDisableSourceMaps)
	if list, ok := errors.AsType[parser.ErrorList](err); ok && len(list) > 0 {
		at := list[0].File.Position(list[0].Offset)
		return fmt.Errorf("%s:%d:%d: %s; correct the script", name, at.Line, at.Column, list[0].Message)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	c.program, err = goja.CompileAST(tree, false)
	if err != nil {
		return fmt.Errorf("%w; correct the script", err)
	}
	r, lexical := newRuntime(), lexicalNames(tree)
	err = r.run(Surroundings{}, func() {
		c.runTopLevel(r)
		for _, name := range append(r.GlobalObject().Keys(), lexical...) {
			if _, ok := goja.AssertFunction(r.Get(name)); ok {
				c.functions = append(c.functions, name)
			}
		}
	})
	if err != nil {
		return fmt.Errorf("the script fails before any function is called: %w", err)
	}
	if len(c.functions) == 0 {
		return fmt.Errorf("%s has no top-level function; write one, as in function decodeUplink(input) {…}", name)
	}
	c.olderStyle = findOlderStyle(c.functions)
	if c.olderStyle != nil {
		c.functions = append(c.functions, decodeUplink)
	}
	slices.Sort(c.functions)
	c.functions = slices.Compact(c.functions)
	c.frozen = &frozenRuntimes{program: compileForReuse(tree), lexical: lexical, functions: c.functions}
	return nil
}

// lexicalNames lists the top-level let and const, which are not on the global object.
func lexicalNames(tree *ast.Program) (names []string) {
	for _, statement := range tree.Body {
		if declaration, ok := statement.(*ast.LexicalDeclaration); ok {
			for _, binding := range declaration.List {
				if id, ok := binding.Target.(*ast.Identifier); ok {
					names = append(names, id.Name.String())
				}
			}
		}
	}
	return names
}
