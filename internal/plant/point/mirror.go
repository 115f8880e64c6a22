package point

import (
	"cmp"
	"fmt"
	"slices"

	"sluice/internal/expression"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// In a cluster, one node runs the points. The others keep a table that only
// mirrors its readings, and send it the values that they are to set.

// MaxShared is the most bytes of one step's values, or of one reading, that can
// pass between nodes. Two fit a NATS message of the default size, as base64.
const MaxShared = 256 << 10

// Version rises with each reading.
func (t *Table) Version() uint64 { return t.version }

// Since gives the present readings that are newer than a version, oldest first,
// until they pass MaxShared bytes, and the version that they reach.
func (t *Table) Since(version uint64) (data []byte, reached uint64) {
	var newer []*Reading
	for _, p := range t.order {
		if r := p.reading.Load(); r.version > version {
			newer = append(newer, r)
		}
	}
	slices.SortFunc(newer, func(a, b *Reading) int { return cmp.Compare(a.version, b.version) })
	for _, r := range newer {
		start := len(data)
		data = appendReading(data, r.point.name, r.Reading)
		if len(data)-start > MaxShared {
			data = appendReading(data[:start], r.point.name, expression.Reading{Quality: Bad, Error: errTooLarge().Error()})
		}
		if len(data) > MaxShared {
			return data, r.version
		}
	}
	return data, t.version
}

func errTooLarge() error {
	return fmt.Errorf("the value is too large to pass between the nodes of a cluster; keep it below %d KiB", MaxShared>>10)
}

func appendReading(dst []byte, name string, r expression.Reading) []byte {
	return AppendReading(wire.AppendString(dst, name), &r)
}

// Mirror takes what Since gave on another node. It fires no events.
func (t *Table) Mirror(data []byte) error {
	r := wire.NewReader(data)
	for r.Len() > 0 {
		p := t.find(r.String())
		reading, err := ReadReading(&r)
		if err != nil {
			return err
		}
		if p != nil && r.Err() == nil {
			reading.Unit = p.config.Unit
			p.store(reading)
		}
	}
	return r.Err()
}

// MarkStale marks the good readings of a mirror as stale.
func (t *Table) MarkStale(why string) {
	for _, p := range t.order {
		if r := p.reading.Load().Reading; r.Quality == Good {
			r.Quality, r.Error = Stale, why
			p.store(r)
		}
	}
}

// AppendStep adds values to dst for another node to set, unless Set would refuse them.
func (t *Table) AppendStep(dst []byte, values []Assignment) ([]byte, error) {
	step := wire.AppendUint(dst, uint64(len(values)))
	for _, a := range values {
		if _, err := t.target(a, false); err != nil {
			return dst, err
		}
		step = a.Value.Append(a.Cause.Append(wire.AppendString(wire.AppendString(step, a.Name), a.Setter)))
		if len(step)-len(dst) > MaxShared {
			return dst, fmt.Errorf("point %s: %w", a.Name, errTooLarge())
		}
	}
	return step, nil
}

// ReadSteps reads what AppendStep wrote. The result points into data.
func ReadSteps(data []byte) (steps [][]Assignment, err error) {
	r := wire.NewReader(data)
	for r.Len() > 0 {
		values := make([]Assignment, r.Count())
		for i := range values {
			values[i].Name, values[i].Setter = r.String(), r.String()
			values[i].Cause.Read(&r)
			values[i].Value, err = value.Read(&r)
			if err != nil {
				return nil, err
			}
		}
		steps = append(steps, values)
	}
	return steps, r.Err()
}
