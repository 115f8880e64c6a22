package config

import (
	"context"
	"slices"

	"sluice/internal/setting"
	"sluice/internal/trigger"
)

// TablesOf names the tables that a trigger and its services read, in order.
func (c *Config) TablesOf(t *trigger.Config) []string {
	var names []string
	for _, p := range c.Programs(t) {
		names = append(names, p.Tables()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ReadTables reads each table that is a file, and gives the problems of those that cannot be read.
func (c *Config) ReadTables(ctx context.Context) error {
	k := setting.NewChecker("")
	for i := range c.Tables {
		if t := &c.Tables[i].Value; t.IsFile() {
			if _, err := t.Read(ctx); err != nil {
				k.Errorf(t.At("file"), "%v", err)
			}
		}
	}
	return k.Err()
}
