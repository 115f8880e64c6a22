package config

import (
	"os"
	"path/filepath"

	"sluice/internal/setting"
)

// Protected is the set of files that no message may write under this config.
func (c *Config) Protected() *setting.Protected { return c.protected }

// fileChooser is a kind of service whose calls choose a file to write.
type fileChooser interface {
	Avoid(files *setting.Protected)
}

// protect collects the files that the checked config reads or runs. files are its own.
func (c *Config) protect(k *setting.Checker, files []string) {
	c.protected = new(setting.Protected)
	self, _ := os.Executable() // a system that cannot say does not let a running program be written
	c.protected.AddFiles(self)
	c.protected.AddFiles(files...)
	c.protected.AddFiles(k.Paths()...)
	for _, pattern := range c.Include {
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(files[0]), pattern)
		}
		c.protected.AddPattern(pattern)
	}
	for _, e := range c.Services {
		if path := e.Value.Traits().OwnFile; path != "" && c.protected.Covers(path) {
			k.Errorf(e.Value.At(e.Value.KindName()), "service %s would write %s, which Sluice reads or runs; choose another path", e.Name, path)
		}
	}

	// The config itself may name one of these, but a message may not choose it.
	c.protected.AddPattern(c.DataDir)
	for _, e := range c.Services {
		traits := e.Value.Traits()
		c.protected.AddFiles(traits.OwnFile)
		c.protected.AddFiles(traits.MayRead...)
		if chooser, ok := e.Value.Kind().(fileChooser); ok {
			chooser.Avoid(c.protected)
		}
	}
}
