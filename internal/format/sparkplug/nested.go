package sparkplug

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/value"
)

// This file reads the messages inside a metric: templates, data sets, properties and metadata.

// Their field numbers. The slots of a value follow from parameterValue and cellValue.
const (
	templateVersion, templateParameters, templateRef, templateIsDefinition = 1, 3, 4, 5
	parameterName, parameterType, parameterValue                           = 1, 2, 3
	dataSetColumns, dataSetTypes, dataSetRows                              = 2, 3, 4
	rowCells, cellValue                                                    = 1, 1
	propertySet, propertySetList, listedSets                               = 9, 10, 1
)

// template gives an object of the members. Its quality is the worst of theirs.
func (r *reader) template(got *reading, data []byte, b *birth, depth int) error {
	mark, members := len(r.Fields), payload.Members(data)
	for members.Next() {
		var member reading
		err := r.read(&member, &members.Metric, b, depth+1)
		if err != nil {
			return member.explain(err)
		}
		r.Field(member.name, member.value)
		got.quality = max(got.quality, member.quality)
	}
	got.value = r.Object(mark)
	return members.Err()
}

func isDefinition(template []byte) (is bool) {
	for f := payload.Scan(template); f.NextOf(templateIsDefinition); {
		is = f.Bits != 0
	}
	return is
}

// templateFields adds what a template has beside its members to the open metric.
func (r *reader) templateFields(data []byte) error {
	var ref, version value.Value
	var err error
	mark, f := len(r.Fields), payload.Scan(data)
	for err == nil && f.Next() {
		switch f.Number {
		case templateVersion:
			version, err = payload.UTF8(f.Text())
		case templateRef:
			ref, err = payload.UTF8(f.Text())
		case templateParameters:
			err = r.parameter(f.Bytes())
		}
	}
	for _, field := range [...]value.Field{{Name: "parameters", Value: r.Object(mark)}, {Name: "template", Value: ref}, {Name: "version", Value: version}} {
		if field.Value.Len() > 0 {
			r.Fields = append(r.Fields, field)
		}
	}
	if isDefinition(data) {
		r.Field("definition", value.Bool(true))
	}
	return cmp.Or(err, f.Err())
}

func (r *reader) parameter(data []byte) error {
	var name string
	var t payload.Type
	f := payload.Scan(data)
	for f.Next() {
		switch f.Number {
		case parameterName:
			name = f.Text()
		case parameterType:
			t = payload.Type(f.Uint())
		}
	}
	v, err := r.basic(data, parameterValue, t)
	return r.named("parameter", name, v, cmp.Or(f.Err(), err))
}

// named adds a field whose name is the sender's, unless there is an error.
func (r *reader) named(what, name string, v value.Value, err error) error {
	if err == nil {
		_, err = payload.UTF8(name)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s %s: %w", what, value.Excerpt(name), err)
	case r.Full():
		return value.TooMany("message")
	}
	r.Field(name, v)
	return nil
}

// basic reads the value of a message whose slots start at the field first. Only births
// must state the type of a parameter or a property; without it an integer is signed.
func (r *reader) basic(data []byte, first protowire.Number, t payload.Type) (value.Value, error) {
	var raw payload.Raw
	f := payload.Scan(data)
	for f.Next() {
		if f.Number >= first && f.Number <= first+protowire.Number(payload.StringSlot-payload.IntSlot) {
			raw = f.Raw(first)
		}
	}
	v, err := raw.Value(cmp.Or(t, raw.Slot.Type(), payload.Int64), &r.Builder)
	return v, cmp.Or(f.Err(), err)
}

var errRagged = errors.New("its data set's columns, types and rows differ in length; check the sender")

// dataSet gives a list with an object for each row.
func (r *reader) dataSet(data []byte) (value.Value, error) {
	var columns []string
	var types []payload.Type
	f := payload.Scan(data)
	for f.Next() && len(columns)+len(types) <= value.MaxItems {
		switch {
		case f.Number == dataSetColumns:
			columns = append(columns, f.Text())
		case f.Number == dataSetTypes && f.Wire == protowire.BytesType:
			// The list is packed, and each type's number takes one byte.
			for _, t := range f.Data[:min(len(f.Data), value.MaxItems)] {
				types = append(types, payload.Type(t))
			}
		case f.Number == dataSetTypes:
			types = append(types, payload.Type(f.Uint()))
		}
	}
	if f.Err() != nil || len(columns) != len(types) {
		return value.Null(), cmp.Or(f.Err(), errRagged)
	}
	mark := len(r.Items)
	for f = payload.Scan(data); f.NextOf(dataSetRows); {
		err := r.row(f.Bytes(), columns, types)
		if err != nil {
			return value.Null(), err
		}
	}
	return r.List(mark), f.Err()
}

func (r *reader) row(data []byte, columns []string, types []payload.Type) error {
	mark, f := len(r.Fields), payload.Scan(data)
	for f.NextOf(rowCells) {
		i := len(r.Fields) - mark
		if i == len(columns) {
			return errRagged
		}
		v, err := r.basic(f.Bytes(), cellValue, types[i])
		err = r.named("column", columns[i], v, err)
		if err != nil {
			return err
		}
	}
	switch {
	case f.Err() != nil || len(r.Fields)-mark < len(columns):
		return cmp.Or(f.Err(), errRagged)
	case r.Full():
		return value.TooMany("message")
	}
	r.Items = append(r.Items, r.Object(mark))
	return nil
}

var errUnpaired = errors.New("its properties have not as many keys as values; check the sender")

// properties gives a property set as an object.
func (r *reader) properties(data []byte, depth int) (value.Value, error) {
	if depth > maxDepth {
		return value.Null(), errTooDeep
	}
	mark, keys, values := len(r.Fields), payload.Scan(data), payload.Scan(data)
	for {
		hasKey, hasValue := keys.NextOf(payload.PropertyKeys), values.NextOf(payload.PropertyValues)
		if hasKey != hasValue {
			return value.Null(), cmp.Or(keys.Err(), values.Err(), errUnpaired)
		} else if !hasKey {
			return r.Object(mark), cmp.Or(keys.Err(), values.Err())
		}
		v, err := r.property(values.Bytes(), depth)
		err = r.named("property", keys.Text(), v, err)
		if err != nil {
			return value.Null(), err
		}
	}
}

func (r *reader) property(data []byte, depth int) (value.Value, error) {
	var t payload.Type
	for f := payload.Scan(data); f.Next(); {
		switch {
		case f.Number == payload.PropertyType:
			t = payload.Type(f.Bits)
		case f.Number == payload.PropertyNull && f.Bits != 0:
			return value.Null(), nil
		case f.Number == propertySet:
			return r.properties(f.Data, depth+1)
		case f.Number == propertySetList:
			return r.propertyList(f.Data, depth+1)
		}
	}
	return r.basic(data, payload.PropertyValue, t)
}

func (r *reader) propertyList(data []byte, depth int) (value.Value, error) {
	mark, f := len(r.Items), payload.Scan(data)
	for !r.Full() && f.NextOf(listedSets) {
		set, err := r.properties(f.Bytes(), depth)
		if err != nil {
			return set, err
		}
		r.Items = append(r.Items, set)
	}
	return r.List(mark), f.Err()
}

// metadata adds a metric's MetaData to it, under the specification's names.
func (r *reader) metadata(data []byte) error {
	names := [...]string{1: "is_multi_part", "content_type", "size", "seq", "file_name", "file_type", "md5", "description"}
	var values [len(names)]value.Value
	var err error
	f := payload.Scan(data)
	for err == nil && f.Next() {
		switch f.Number {
		case 1:
			values[f.Number] = value.Bool(f.Uint() != 0)
		case 3, 4:
			values[f.Number] = value.Uint(f.Uint())
		case 2, 5, 6, 7, 8:
			values[f.Number], err = payload.UTF8(f.Text())
		}
	}
	mark := len(r.Fields)
	for i, v := range values {
		if !v.IsNull() {
			r.Field(names[i], v)
		}
	}
	r.Field("metadata", r.Object(mark))
	return cmp.Or(err, f.Err())
}
