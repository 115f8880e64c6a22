package point

import (
	"sluice/internal/expression"
	"sluice/internal/value"
	"sluice/internal/wire"
)

// AppendReading adds r to dst, for a journal or another node.
func AppendReading(dst []byte, r *expression.Reading) []byte {
	dst = wire.AppendString(wire.AppendString(wire.AppendString(r.Value.Append(dst), r.Quality), r.Error), r.Unit)
	dst = wire.AppendInt(wire.AppendInt(dst, r.UpdateTime), r.ChangeTime-r.UpdateTime)
	return appendSetter(wire.AppendUint(dst, r.Updates), r)
}

// ReadReading reads what AppendReading wrote. The result does not point into the record.
func ReadReading(r *wire.Reader) (expression.Reading, error) {
	v, err := value.Read(r)
	if err != nil {
		return expression.Reading{}, err
	}
	reading := expression.Reading{
		Value: v.Clone(), Quality: string(r.Bytes()), Error: string(r.Bytes()), Unit: string(r.Bytes()),
		UpdateTime: r.Int(), ChangeTime: r.Int(), Updates: r.Uint(),
	}
	reading.ChangeTime += reading.UpdateTime
	err = readSetter(r, &reading)
	return reading, err
}

func appendSetter(dst []byte, r *expression.Reading) []byte {
	dst = wire.AppendString(dst, r.Setter)
	if r.Setter == "" {
		return dst
	}
	return AppendReading(dst, r.Displaced)
}

func readSetter(r *wire.Reader, into *expression.Reading) error {
	into.Setter = string(r.Bytes())
	if into.Setter == "" {
		return r.Err()
	}
	displaced, err := ReadReading(r)
	into.Displaced = &displaced
	return err
}
