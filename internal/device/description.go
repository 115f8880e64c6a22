package device

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const longestLabel, longestUnit = 64, 16

// Description is what an owner says about a module. It changes only how the module is shown.
type Description struct {
	Label string `json:"label,omitempty" doc:"A name for people, of up to 64 characters."`
	Unit  string `json:"unit,omitempty" doc:"Up to 16 characters."`
	Kind  string `json:"kind,omitempty" enum:"switch,setting,reading" doc:"On or off, a value that commands set, or one that is only measured."`
}

func (d Description) check() error {
	switch {
	case utf8.RuneCountInString(d.Label) > longestLabel || utf8.RuneCountInString(d.Unit) > longestUnit:
		return invalid("a module's name has up to %d characters, and its unit up to %d", longestLabel, longestUnit)
	case strings.ContainsFunc(d.Label+d.Unit, unicode.IsControl):
		return invalid("a module's name and unit are each one line of text")
	case !slices.Contains([]string{"", "switch", "setting", "reading"}, d.Kind):
		return invalid("a module's kind is switch, setting or reading")
	}
	return nil
}

// Describe replaces what is said about a module. An empty description removes it.
func (r *Registry) Describe(ctx context.Context, name, module string, as Description) error {
	as.Label, as.Unit = strings.TrimSpace(as.Label), strings.TrimSpace(as.Unit)
	r.editing.Lock()
	defer r.editing.Unlock()
	d, number, err := r.findModule(name, module)
	if err == nil {
		err = as.check()
	}
	if err != nil {
		return err
	}
	if as == (Description{}) {
		err = exec(ctx, r.options.Store, `DELETE FROM device_descriptions WHERE device = ? AND module = ?`, d.id, number)
	} else {
		err = exec(ctx, r.options.Store, `INSERT OR REPLACE INTO device_descriptions VALUES (?, ?, ?, ?, ?)`,
			d.id, number, as.Label, as.Unit, as.Kind)
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	d.describe(number, as)
	return nil
}

func (d *device) describe(number int, as Description) {
	switch {
	case as == (Description{}):
		delete(d.descriptions, moduleName(number))
	case d.descriptions == nil:
		d.descriptions = map[string]Description{moduleName(number): as}
	default:
		d.descriptions[moduleName(number)] = as
	}
}

func (r *Registry) loadDescriptions(ctx context.Context, byID map[int64]*device) error {
	return each(ctx, r.options.Store, func(rows *sql.Rows) error {
		var id int64
		var number int
		var as Description
		err := rows.Scan(&id, &number, &as.Label, &as.Unit, &as.Kind)
		if d := byID[id]; d != nil {
			d.describe(number, as)
		}
		return err
	}, `SELECT device, module, label, unit, kind FROM device_descriptions`)
}
