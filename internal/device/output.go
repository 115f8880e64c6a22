package device

import (
	"context"
	"database/sql"
	"maps"
	"slices"

	"sluice/internal/value"
)

// Output is what a module of an actuator is known to be set to.
type Output struct {
	Module string      `json:"module"`
	Value  value.Value `json:"value"`
	Basis  string      `json:"basis" enum:"reported,delivered,sent" doc:"Whether the board said so, acknowledged that command, or was only sent it."`
}

// outputs gives for each module the newer of the board's report and the last command
// that the board took. A command that was only sent, as at QoS 0, counts as taken if
// the module has no confirmed command on record, since no more is then to be expected.
func (cs *Commands) outputs(ctx context.Context, d *device) ([]Output, error) {
	if err := cs.save(ctx); err != nil {
		return nil, err
	}
	known := map[int]Output{}
	for _, m := range d.modules.all() {
		known[m.number] = Output{Module: moduleName(m.number), Value: m.value, Basis: "reported"}
	}
	err := each(ctx, cs.store, func(rows *sql.Rows) error {
		c, _, err := cs.scan(rows)
		c.device = d
		if report, _ := d.modules.get(c.Module); c.progress != confirmed && c.updated > report.updated {
			known[c.Module] = Output{Module: moduleName(c.Module), Value: valueOf(unescape(c.Text)), Basis: c.describe().State}
		}
		return err
	}, `SELECT `+commandColumns+` FROM device_commands WHERE id IN (
		SELECT iif(max(progress) = ?2, max(id) FILTER (WHERE progress > ?3), max(id))
		FROM device_commands WHERE device = ?1 AND progress >= ?3 GROUP BY module)`, d.id, int(confirmed), int(sent))
	var outputs []Output
	for _, number := range slices.Sorted(maps.Keys(known)) {
		outputs = append(outputs, known[number])
	}
	return outputs, err
}
