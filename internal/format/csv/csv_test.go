package csv_test

import (
	"bytes"
	standard "encoding/csv"
	"math/rand/v2"
	"strings"
	"testing"

	"sluice/internal/format/csv"
	"sluice/internal/format/formattest"
	"sluice/internal/value"
)

func TestDecode(t *testing.T) {
	const want = `[{"room":"Küche","temp":21.5}]`
	formattest.Decodes(t, "csv", []formattest.Case{
		{Name: "plain", From: "room,temp\nKüche,21.5\n", Want: want},
		{Name: "from Excel", From: "\ufeffroom,temp,\r\nKüche,21.5,\r\n,,\r\n\r\n", Want: want},
		{Name: "all in quotes", From: `"room","temp"` + "\n" + `"Küche","21.5"`, Want: want},
		{Name: "spaces", From: " room , temp \n Küche , 21.5 \n  \n", Want: want},
		{Name: "carriage returns", From: "room,temp\rKüche,21.5\r", Want: want},
		{Name: "a stated separator", From: "sep=;\r\nroom;temp\r\nKüche;21.5", Want: want},
		{Name: "German", Format: `{csv: {separator: ";", decimal: ","}}`, From: "room;temp\nKüche;21,5", Want: want},
		{Name: "tabs", Format: `{csv: {separator: '\t'}}`, From: "a\tb\tc\n\t1\t", Want: `[{"a":null,"b":1,"c":null}]`},
		{Name: "columns", Format: "{csv: {columns: [room, temp]}}", From: "Küche,21.5", Want: want},
		{Name: "columns that the header repeats", Format: "{csv: {columns: [room, temp]}}", From: "room,temp\nKüche,21.5", Want: want},
		{Name: "columns that rename", Format: "{csv: {columns: [room, temp], header: true}}", From: "Raum,T\nKüche,21.5", Want: want},
		{Name: "a title", Format: "{csv: {skip: 2}}", From: "Report \"A\n\nroom,temp\nKüche,21.5", Want: want},
		{Name: "codes stay text", From: "a\n007\n+49\n12E3\n89490200001234567890123\n1.5e3\n18446744073709551615\n\"1,5\"\n1.2.3",
			Want: `[{"a":"007"},{"a":"+49"},{"a":"12E3"},{"a":"89490200001234567890123"},{"a":1500},{"a":18446744073709551615},{"a":"1,5"},{"a":"1.2.3"}]`},
		{Name: "text", Format: "{csv: {text: [v]}}", From: "v\n1.10", Want: `[{"v":"1.10"}]`},
		{Name: "true and false", Format: "{csv: {text: [d]}}", From: "a,b,c,d,e\ntrue,FALSE,\" True\",true,yes",
			Want: `[{"a":true,"b":false,"c":true,"d":"true","e":"yes"}]`},
		{Name: "only a header", Format: "{csv: {header: true}}", From: "a,b\n", Want: `[]`},
		{Name: "one row of text", From: "d1;21,5;ok", Err: "only one row"},
		{Name: "text in another case", Format: "{csv: {text: [v]}}", From: "V\n1.10", Err: `the config spells "v"`},

		{Name: "the header's separator", From: "room;temp\nKüche;21.5", Want: want},
		{Name: "the header's tabs", From: "room\ttemp\nKüche\t21.5", Want: want},
		{Name: "one name with a semicolon", From: "\"a;b\"\n−3\nNaN", Want: `[{"a;b":-3},{"a;b":null}]`},
		{Name: "an unstated decimal comma", From: "room;temp\n\nKüche;21,5", Err: `line 3 of the CSV has "21,5"; if the comma`},
		{Name: "another separator", Format: `{csv: {separator: ","}}`, From: "room;temp\nKüche;21,5", Err: `set separator: ";"`},
		{Name: "another separator, with columns", Format: "{csv: {columns: [a, b]}}", From: "1;2", Err: `set separator: ";"`},
		{Name: "a comma in a name", From: "Zeit;Temperatur, °C\n10:00;21,5\n", Err: `set separator: ";"`},
		{Name: "a comma in a name, with decimal", Format: `{csv: {decimal: ","}}`, From: "Zeit\tT, °C\n10:00\t21,5", Err: `set separator: "\t"`},
		{Name: "a comma in a name, with both", Format: `{csv: {separator: ";", decimal: ","}}`, From: "Zeit;T, °C\n10:00;21,5",
			Want: `[{"Zeit":"10:00","T, °C":21.5}]`},
		{Name: "a decimal comma, with columns", Format: "{csv: {columns: [a, b]}}", From: "21,5;40", Err: `set separator: ";"`},
		{Name: "a header to pass over", Format: "{csv: {columns: [a, b], header: true}}", From: "T;H\n21,5;40", Err: `set separator: ";"`},
		{Name: "a unit and a final separator", Format: "{csv: {columns: [a, b]}}", From: "-21,5 °C;40;", Err: `set separator: ";"`},
		{Name: "a comma in text, with columns", Format: "{csv: {columns: [a, b]}}", From: "Hall, left;40", Err: `set separator: ";"`},
		{Name: "a stated comma", Format: `{csv: {columns: [a, b], separator: ","}}`, From: "21,5;40", Want: `[{"a":21,"b":"5;40"}]`},
		{Name: "a semicolon in text", From: "a,b\n1,5;40", Want: `[{"a":1,"b":"5;40"}]`},
		{Name: "a semicolon in a name", From: "a,b;c\n1,x;y\n2,z", Want: `[{"a":1,"b;c":"x;y"},{"a":2,"b;c":"z"}]`},
		{Name: "a semicolon in text, with columns", Format: "{csv: {columns: [a, b]}}", From: "7,3 open; see log", Want: `[{"a":7,"b":"3 open; see log"}]`},
		{Name: "a list in a cell, with columns", Format: "{csv: {columns: [a, b]}}", From: "d1,1;2", Want: `[{"a":"d1","b":"1;2"}]`},
		{Name: "tabs that align", From: "room,\ttemp\nKüche,\t21.5", Want: want},
		{Name: "a separator but no decimal", Format: `{csv: {separator: ";"}}`, From: "a;b\nx;21,5", Err: `give csv the option decimal: ","`},
		{Name: "thousands and a decimal comma", From: "a;b\nx;1.234,5", Err: `decimal: ","`},
		{Name: "thousands or a decimal point", From: "a;b\nx;1.200", Err: `decimal: "."`},
		{Name: "a stated decimal point", Format: `{csv: {decimal: "."}}`, From: "a;b\nx;1.200", Want: `[{"a":"x","b":1.2}]`},
		{Name: "points that mark no thousands", From: "a;b;c\n0.125;1234.567;192.168.100.200", Want: `[{"a":0.125,"b":1234.567,"c":"192.168.100.200"}]`},
		{Name: "an unstated title", From: "Report,\nroom,temp\nKüche,21.5", Err: "set skip"},
		{Name: "no header", From: "Küche,21\n", Err: "list the names in columns"},
		{Name: "two rows and no header", From: "Küche,21\nFlur,22", Err: "has the number 21"},
		{Name: "a repeated name", From: "a,a\n1,2", Err: "twice"},
		{Name: "an open quote", From: "a\nb\n\"c\nd", Err: "line 3 of the CSV has a quote"},
		{Name: "Latin-1", From: "a\nK\xfcche", Err: "set charset"},
	})
}

func TestShortRowsCountTowardsTheLimit(t *testing.T) {
	payload := "a" + strings.Repeat(",", 3000) + strings.Repeat("\nx", 1000)
	formattest.Decodes(t, "csv", []formattest.Case{{Name: "wide", From: payload, Err: "limit of 2000000"}})
}

func TestEncode(t *testing.T) {
	formattest.Encodes(t, "csv", []formattest.Case{
		{Name: "one row", From: `{"a":1.5,"b":"x,\"y"}`, Want: "a,b\n1.5,\"x,\"\"y\"\n"},
		{Name: "rows with other fields", From: `[{"a":1},{"b":[2]}]`, Want: "a,b\n1,\n,[2]\n"},
		{Name: "cells", Format: "{csv: {header: false}}", From: `[[1,2],[3,4]]`, Want: "1,2\n3,4\n"},
		{Name: "formulas", From: `["=1+1","-2+3","@a","-3.5","-1e-5",-4]`, Want: "value\n'=1+1\n'-2+3\n'@a\n-3.5\n-1e-5\n-4\n"},
		{Name: "German", Format: `{csv: {separator: ";", decimal: ",", bom: true}}`, From: `{"r":"Küche","t":21.5,"u":"-3,5"}`,
			Want: "\ufeffr;t;u\nKüche;21,5;\"-3,5\"\n"},
		{Name: "a comma for both", Format: `{csv: {decimal: ",", columns: [t]}}`, From: `{"r":1,"t":21.5}`, Want: "t\n\"21,5\"\n"},
		{Name: "nothing", From: `{}`, Err: "makes no row"},
	})
}

func TestRoundTrip(t *testing.T) {
	tables := formattest.Samples(500, func(r *rand.Rand) value.Value {
		rows, odd := make([]value.Value, 1+r.IntN(3)), "=,"+strings.ReplaceAll(formattest.Text(r), "\r", "")+"x"
		for i := range rows {
			// CSV has no types, so text must not look like a number. The library reads \r\n as \n.
			text := strings.ReplaceAll(formattest.Text(r)+"x"+formattest.Text(r), "\r\n", "")
			rows[i] = value.Object([]value.Field{
				{Name: "n", Value: formattest.Number(r)}, {Name: odd, Value: value.String(strings.ReplaceAll(text, "\r", " "))}, {Name: "none"},
			})
		}
		return value.List(rows)
	})
	formattest.RoundTrips(t, "csv", tables)
	formattest.RoundTrips(t, `{csv: {separator: ";", decimal: ","}}`, tables)
}

func FuzzCellsReadBack(f *testing.F) {
	f.Add("a\"b", "=1\n,")
	f.Fuzz(func(t *testing.T, a, b string) {
		line := (&csv.Dialect{Separator: ","}).AppendRow(nil, []value.Value{value.String(a), value.String(b)}, true)
		got, err := standard.NewReader(bytes.NewReader(line)).Read()
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range []string{a, b} {
			if strings.HasPrefix(got[i], "=") || csv.Unguarded(got[i]) != strings.ReplaceAll(want, "\r\n", "\n") {
				t.Errorf("%q reads as %q, want %q", line, got[i], want)
			}
		}
	})
}
