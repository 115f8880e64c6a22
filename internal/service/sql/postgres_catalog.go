package sql

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"sluice/internal/value"
)

const (
	// findTable finds the table as it is written, or else in lower case as SQL would.
	// COPY cannot write to a view or under row-level security, and would bypass rules.
	findTable = `SELECT oid, oid::regclass, obj_description(oid, 'pg_class') = '` + growing + `' AND pg_has_role(relowner, 'USAGE'),
			relkind IN ('r', 'p') AND NOT relhasrules AND NOT row_security_active(oid)
		FROM pg_class WHERE oid = coalesce(to_regclass($1), to_regclass(lower($1)))`
	// listColumns gives what the type column holds. A view's column may have the default of
	// the table behind it. If the user may write to no column, the server will say so itself.
	listColumns = `SELECT a.attname, a.atttypid, a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL OR c.relkind IN ('v', 'f'),
			a.attidentity <> '' OR pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%',
			EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND a.attnum = ANY (indkey)),
			has_any_column_privilege(c.oid, 'INSERT') AND NOT has_column_privilege(c.oid, a.attnum, 'INSERT'),
			t.typname = 'text' AND col_description(c.oid, a.attnum) = '` + provisionalComment + `'
		FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid JOIN pg_type t ON t.oid = a.atttypid
			LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
		WHERE c.oid = $1 AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = '' ORDER BY a.attnum`
	listUniqueIndexes = `SELECT indexrelid, attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey[:indnkeyatts - 1])
		WHERE indrelid = $1::regclass AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL`
	findType = `SELECT typname, typbasetype, CASE typcategory WHEN 'A' THEN typelem ELSE 0 END, typdelim FROM pg_type WHERE oid = $1`
)

func isTrue(cell []byte) bool { return string(cell) == "t" }

func (db *postgres) describe(ctx context.Context) (*table, error) {
	db.table = qualified(db, db.config)
	found, err := db.query(ctx, findTable, db.table)
	if err != nil || len(found) == 0 {
		return nil, db.explain(err)
	}
	db.table, db.copyable, db.hasSequence = string(found[0][1]), isTrue(found[0][3]), false
	rows, err := db.query(ctx, listColumns, string(found[0][0]))
	if err != nil {
		return nil, db.explain(err)
	}
	columns := make([]column, len(rows))
	for i, row := range rows {
		t, err := db.dataType(ctx, string(row[1]))
		if err != nil {
			return nil, err
		}
		columns[i] = column{
			name: string(row[0]), dataType: *t, defaulted: isTrue(row[2]), numbered: isTrue(row[3]) || isTrue(row[4]), forbidden: isTrue(row[5]),
			provisional: isTrue(row[6]),
		}
		db.hasSequence = db.hasSequence || isTrue(row[3])
	}
	return newTable(columns, isTrue(found[0][2])), nil
}

func (db *postgres) uniqueIndexes(ctx context.Context) (map[string][]string, error) {
	rows, err := db.query(ctx, listUniqueIndexes, db.table)
	indexes := map[string][]string{}
	for _, row := range rows {
		indexes[string(row[0])] = append(indexes[string(row[0])], string(row[1]))
	}
	return indexes, db.explain(err)
}

func (db *postgres) selectTexts(ctx context.Context, query string) (texts []string, err error) {
	rows, err := db.query(ctx, query)
	for _, row := range rows {
		texts = append(texts, string(row[0]))
	}
	return texts, db.explain(err)
}

// dataType looks a type up once for each connection. A domain is written as its base type.
func (db *postgres) dataType(ctx context.Context, oid string) (*dataType, error) {
	if t := db.types[oid]; t != nil {
		return t, nil
	}
	rows, err := db.query(ctx, findType, oid)
	if err != nil {
		return nil, db.explain(err)
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("type %s was dropped a moment ago", oid)
	}
	t := new(namedType(string(rows[0][0])))
	if base, element := string(rows[0][1]), string(rows[0][2]); base != "0" {
		t, err = db.dataType(ctx, base)
	} else if element != "0" {
		t.kind, t.delimiter = kindArray, rows[0][3][0]
		t.element, err = db.dataType(ctx, element)
	}
	if err == nil {
		db.types[oid] = t
	}
	return t, err
}

func namedType(name string) dataType {
	switch name {
	case "tstzrange", "tsrange":
		return dataType{kind: kindTimeRange, element: &dataType{kind: kindTimestamp}}
	case "daterange":
		return dataType{kind: kindTimeRange, element: &dataType{kind: kindDate}}
	}
	return dataType{kind: map[string]kind{
		"int2": kindInteger, "int4": kindInteger, "int8": kindInteger, "bytea": kindBytes, "json": kindJSON, "jsonb": kindJSON,
		"timestamptz": kindTimestamp, "timestamp": kindTimestamp, "date": kindDate, "time": kindClock, "timetz": kindClock,
		"interval": kindInterval, "hstore": kindHstore, "numeric": kindNumber,
	}[name]}
}

// parameters describes those of the statement, and leaves that prepared.
func (db *postgres) parameters(ctx context.Context, statement string) ([]column, error) {
	described, err := db.conn.Prepare(ctx, "", statement, nil)
	if err != nil {
		return nil, db.explain(err)
	}
	parameters, known := make([]column, len(described.ParamOIDs)), len(db.types)
	for i, oid := range described.ParamOIDs {
		t, err := db.dataType(ctx, fmt.Sprint(oid))
		if err != nil {
			return nil, err
		}
		parameters[i] = column{name: "$" + strconv.Itoa(i+1), dataType: *t}
	}
	if len(db.types) > known { // The look-ups have replaced the unnamed statement.
		return db.parameters(ctx, statement)
	}
	return parameters, nil
}

func (*postgres) quote(name string) string { return doubleQuote(name) }

func (db *postgres) tableName() string { return db.table }

func (*postgres) columnType(f value.Field) (name string, known bool) {
	switch v := f.Value; {
	case v.IsNumber():
		return "numeric", true // holds both 20.5 and every 64-bit integer
	case v.Kind() == value.KindBool:
		return "boolean", true
	case v.Kind() == value.KindBytes:
		return "bytea", true
	case v.Kind() == value.KindList, v.Kind() == value.KindObject:
		return "jsonb", true
	case isTime(v):
		return "timestamptz", true
	}
	return "text", !f.Value.IsNull()
}

func (db *postgres) markProvisional(quoted string) []string {
	return []string{"COMMENT ON COLUMN " + db.table + "." + quoted + " IS '" + provisionalComment + "'"}
}

func (db *postgres) toNumbers(quoted string) []string {
	return []string{
		"ALTER TABLE " + db.table + " ALTER " + quoted + " TYPE numeric USING " + quoted + "::numeric",
		"COMMENT ON COLUMN " + db.table + "." + quoted + " IS NULL",
	}
}

func (db *postgres) createTable(definitions []string) []string {
	return []string{
		"CREATE TABLE " + db.table + " (" + strings.Join(definitions, ", ") + ")",
		"COMMENT ON TABLE " + db.table + " IS '" + growing + "'",
	}
}

func (db *postgres) define(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		_, err := db.query(ctx, statement)
		switch code := sqlState(err); {
		case code == "42701", code == "54011": // a field is named like a system column such as xmin, or is one too many
			return refusal(err)
		case code == "0A000", code == "42804", code == "42883", code == "23502": // a view, default, index or constraint needs the text
			return refusal(err)
		case code == "23505" && strings.HasPrefix(statement, "CREATE UNIQUE INDEX"):
			return refusal(err)
		case err != nil:
			return db.explain(err)
		}
	}
	return nil
}
