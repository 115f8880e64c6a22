package sql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice/internal/value"
)

// The server runs what is in /*M! … */ only if it is MariaDB, and what is in /*!80017 … */ only if it is MySQL.
const (
	whereMySQLTable = ` WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ?`
	findMySQLTable  = `SELECT COALESCE(table_comment, ''), engine IS NULL,
			engine IS NULL OR engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'YES')
		FROM information_schema.tables` + whereMySQLTable
	// listMySQLColumns gives what the type column holds. MariaDB's JSON is text with a check.
	listMySQLColumns = `SELECT column_name, column_type, is_nullable = 'NO' OR COALESCE(column_default, 'NULL') <> 'NULL',
			column_key = 'PRI' OR extra LIKE '%auto_increment%', privileges NOT LIKE '%insert%',
			data_type = 'longtext' AND column_comment = '` + provisionalComment + `',
			data_type = 'json' /*M! OR data_type = 'longtext' AND collation_name = 'utf8mb4_bin' AND EXISTS (
				SELECT 1 FROM information_schema.check_constraints k WHERE k.constraint_schema = c.table_schema
					AND k.table_name = c.table_name AND k.constraint_name = c.column_name AND k.check_clause LIKE 'json_valid(%') */
		FROM information_schema.columns c` + whereMySQLTable + ` AND COALESCE(generation_expression, '') = '' ORDER BY ordinal_position`
	listMySQLIndexes = `SELECT index_name, IF(sub_part IS NULL, COALESCE(column_name, ''), '')
		FROM information_schema.statistics` + whereMySQLTable + ` AND non_unique = 0`

	// exactText compares text byte for byte, so that keys which differ in case or trailing spaces are different.
	exactText = `CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */`
	// rowNumber is the primary key of a table with no key. A table needs one column, and some servers want a primary key.
	rowNumber = `sluice_row BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY`
	// widestMySQLNumber holds both fractions and every 64-bit integer.
	widestMySQLNumber = "DECIMAL(65,30)"
	// keyCharacters is how many characters all columns of an index can hold together.
	keyCharacters = 750
)

type mysqlTable struct{ exists, grows, view bool }

// schemaAndName gives the arguments of whereMySQLTable.
func schemaAndName(name []string) []any {
	if len(name) == 1 {
		return []any{nil, name[0]}
	}
	return []any{name[0], name[1]}
}

func (db *mysqlDB) findTable(ctx context.Context, name []string) (t mysqlTable, err error) {
	var comment string
	var transactional bool
	err = db.conn.QueryRowContext(ctx, findMySQLTable, schemaAndName(name)...).Scan(&comment, &t.view, &transactional)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return t, nil
	case err != nil:
		return t, explainMySQL(err)
	case !transactional:
		return t, fmt.Errorf("table %[1]s has no transactions, so a crash would double rows; run ALTER TABLE %[1]s ENGINE = InnoDB",
			strings.Join(name, "."))
	}
	t.exists, t.grows = true, comment == growing
	return t, nil
}

func (db *mysqlDB) describe(ctx context.Context) (*table, error) {
	found, err := db.findTable(ctx, db.config.tableName())
	if err != nil || !found.exists {
		return nil, err
	}
	var columns []column
	err = db.each(ctx, func(rows *sql.Rows) error {
		var c column
		var typeName string
		var json bool
		err := rows.Scan(&c.name, &typeName, &c.defaulted, &c.numbered, &c.forbidden, &c.provisional, &json)
		c.kind, c.defaulted = mysqlKind(typeName, json), c.defaulted || found.view
		columns = append(columns, c)
		return err
	}, listMySQLColumns, schemaAndName(db.config.tableName())...)
	if err == nil && !slices.ContainsFunc(columns, func(c column) bool { return !c.forbidden }) {
		// MySQL does not list privileges that come from a role. If there are none at all, the server will say so itself.
		for i := range columns {
			columns[i].forbidden = false
		}
	}
	return newTable(columns, found.grows), err
}

func (db *mysqlDB) uniqueIndexes(ctx context.Context) (map[string][]string, error) {
	return db.indexes(ctx, listMySQLIndexes, schemaAndName(db.config.tableName())...)
}

func (*mysqlDB) quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (db *mysqlDB) tableName() string { return qualified(db, db.config) }

func (db *mysqlDB) columnType(f value.Field) (name string, known bool) {
	inKey, size := containsFold(db.config.Key, f.Name), min(255, keyCharacters/max(len(db.config.Key), 1))
	switch v := f.Value; {
	case exceedsDouble(v):
		return "DECIMAL(20,0)", true
	case v.IsNumber():
		return "DOUBLE", true
	case v.Kind() == value.KindBool:
		return "BOOLEAN", true
	case v.Kind() == value.KindBytes && inKey:
		return fmt.Sprintf("VARBINARY(%d)", size), true
	case v.Kind() == value.KindBytes:
		return "LONGBLOB", true
	case isTime(v):
		return "DATETIME(6)", true
	case inKey:
		return fmt.Sprintf("VARCHAR(%d) %s", size, exactText), true
	case db.config.isProvisional(f):
		return "LONGTEXT " + exactText + " COMMENT '" + provisionalComment + "'", true
	case v.Kind() == value.KindList, v.Kind() == value.KindObject:
		return "JSON", true
	}
	return "LONGTEXT " + exactText, !f.Value.IsNull()
}

func (*mysqlDB) markProvisional(string) []string { return nil }

func (db *mysqlDB) toNumbers(quoted string) []string {
	return []string{"ALTER TABLE " + db.tableName() + " MODIFY " + quoted + " DOUBLE"}
}

func (db *mysqlDB) createTable(definitions []string) []string {
	if len(db.config.Key) == 0 {
		if len(definitions) == 0 { // A table needs a column that is visible.
			definitions = []string{strings.Replace(rowNumber, " INVISIBLE", "", 1)}
		} else {
			definitions = append(definitions, rowNumber)
		}
	}
	return []string{"CREATE TABLE " + db.tableName() + " (" + strings.Join(definitions, ", ") + ") ENGINE = InnoDB COMMENT '" + growing + "'"}
}

// define rolls the transaction back first, since the server would commit it without its cursor.
func (db *mysqlDB) define(ctx context.Context, statements ...string) error {
	if err := db.rollback(ctx); err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := db.conn.ExecContext(ctx, statement); err != nil {
			return blameMySQLDefinition(err, !strings.HasPrefix(statement, "CREATE"))
		}
	}
	return errRestart
}
