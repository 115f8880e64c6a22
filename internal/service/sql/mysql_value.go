package sql

import (
	"fmt"
	"strings"
	"time"

	"sluice/internal/value"
)

const mysqlTime = "2006-01-02 15:04:05.999999"

// mysqlKind takes a type as the catalog spells it, such as "int(11) unsigned".
func mysqlKind(typeName string, json bool) kind {
	switch {
	case json:
		return kindJSON
	case typeName == "double":
		return kindDouble
	case typeName == "decimal(20,0)":
		return kindWideInteger
	}
	name, _, _ := strings.Cut(strings.Replace(typeName, " ", "(", 1), "(")
	switch name {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "bit", "year":
		return kindInteger
	case "decimal", "float", "double":
		return kindNumber
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		return kindBytes
	case "datetime", "timestamp":
		return kindTimestamp
	case "date":
		return kindDate
	case "time":
		return kindClock
	}
	return kindPlain
}

// mysqlValue is the argument that writes v to a column of kind k.
func mysqlValue(v value.Value, k kind) (any, error) {
	if v.IsNull() {
		return mysqlArgument(v), nil
	}
	switch k {
	case kindInteger:
		if n, err := value.ParseNumber(v.Str(), false); err == nil && n.IsNumber() {
			v = n
		}
		v = v.Whole()
		if v.Kind() == value.KindFloat {
			return nil, fmt.Errorf("%s is no whole number, and the server would round it", v)
		}
		return mysqlArgument(v), nil
	case kindNumber, kindDouble, kindWideInteger:
		return mysqlArgument(v), nil
	case kindBytes:
		return v.AppendText([]byte{}), nil
	case kindTimestamp:
		t, err := readTime(v, k)
		return t.Format(mysqlTime), err
	case kindDate:
		t, err := readTime(v, k)
		return t.Format(time.DateOnly), err
	case kindClock:
		if t, err := readTime(v, k); err == nil && !v.IsNumber() {
			return t.Format("15:04:05.999999"), nil
		}
	case kindJSON:
		if v.Kind() != value.KindBytes {
			return string(v.AppendJSON(nil)), nil
		}
	}
	return string(v.AppendText(nil)), nil
}

// mysqlArgument is the argument for v where the type that it goes to is not known.
func mysqlArgument(v value.Value) any {
	switch v.Kind() {
	case value.KindUint:
		return v.Uint()
	case value.KindTime:
		return v.Time().UTC().Format(mysqlTime)
	}
	return driverValue(v)
}
