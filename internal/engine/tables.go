package engine

import (
	"sluice/internal/config"
	"sluice/internal/trigger"
	"sluice/internal/trigger/table"
)

type tableElement struct {
	running
	*table.Table
	fingerprint string
}

func (e *Engine) buildTables(old, next *assembly) {
	next.tables = make(map[string]*tableElement, len(next.config.Tables))
	for i, entry := range next.config.Tables {
		c := &next.config.Tables[i].Value
		t := old.tables[entry.Name]
		if t == nil || t.fingerprint != c.Fingerprint() {
			t = &tableElement{Table: table.New(c, next.config.DataDir, e.logger.With("table", entry.Name)), fingerprint: c.Fingerprint()}
		}
		next.tables[entry.Name] = t
	}
}

// startTables starts those that are not running yet.
func (e *Engine) startTables(a *assembly) {
	var configs []*table.Config
	kept := false
	for i, entry := range a.config.Tables {
		configs = append(configs, &a.config.Tables[i].Value)
		kept = kept || a.tables[entry.Name].task != nil
	}
	if !kept {
		if err := table.RemoveOtherCopies(a.config.DataDir, configs); err != nil {
			e.logger.Warn("the copy of a table that has left the config was not removed", "error", err)
		}
	}
	for _, t := range a.tables {
		if t.task == nil {
			t.task = e.tasks.start(t.Run)
		}
	}
}

// tablesOf gives the tables that a trigger of cfg reads, and what they are made from.
func (a *assembly) tablesOf(cfg *config.Config, c *trigger.Config) (set table.Set, fingerprint string) {
	set = table.Set{}
	for _, name := range cfg.TablesOf(c) {
		set[name] = a.tables[name].Table
		fingerprint += a.tables[name].fingerprint
	}
	return set, fingerprint
}

func (a *assembly) tableStatuses() map[string]table.Status {
	statuses := make(map[string]table.Status, len(a.tables))
	for name, t := range a.tables {
		statuses[name] = t.Status()
	}
	return statuses
}
