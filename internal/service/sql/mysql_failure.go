package sql

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"

	"sluice/internal/message"
)

// The numbers in this file are the server's error numbers, which MySQL and MariaDB mostly share.

// blameMySQL sorts an error that rows may have caused.
func blameMySQL(err error) error {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return explainMySQL(err)
	}
	said := errors.New(excerpt(e.Error()))
	switch e.Number {
	case 167, 1467:
		return fmt.Errorf("%w; the table's AUTO_INCREMENT is used up, so make its column BIGINT", said)
	case 1062:
		return duplicate(said)
	case 1242:
		return duplicate(fmt.Errorf("%w (with key, this means that another row has the same values in another unique index)", said))
	case 1118, 1265, 1300, 1364, 1366, 1369, 1423, 1526, 1644, 3157, 3819, 3854, 3988, 4025, 4078:
		// A row too large, a value cut, bad text, no default, CHECK OPTION, no partition, SIGNAL, deep JSON, CHECK
		return refusal(said)
	}
	if slices.Contains([]string{"21", "22", "23", "44", "45"}, string(e.SQLState[:2])) {
		return refusal(said)
	}
	return explainMySQL(err)
}

// blameMySQLDefinition sorts the error of a statement that creates a table or an index, or alters the table for one row.
func blameMySQLDefinition(err error, alters bool) error {
	e, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return explainMySQL(err)
	}
	// A bad name, too many or too large columns, or rows that do not fit the change
	if slices.Contains([]uint16{1059, 1060, 1062, 1117, 1118, 1166, 1170, 1264, 1300, 3854}, e.Number) || alters && e.Number == 1142 {
		return message.Rejection(fmt.Errorf("%s; change the trigger's map or the table, and replay", excerpt(e.Error())))
	}
	return explainMySQL(err)
}

// explainMySQL adds the remedy to an outage.
func explainMySQL(err error) error {
	if err == nil {
		return nil
	}
	remedy := "check that the server is running, and the host and port in url"
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		remedy = mysqlRemedy(e)
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		remedy = "set tls.ca to the authority that signed the server's certificate"
	} else if errors.Is(err, mysql.ErrNoTLS) {
		remedy = "turn TLS on at the server, or remove tls and ssl-mode"
	}
	return fmt.Errorf("%s; %s", excerpt(err.Error()), remedy)
}

func mysqlRemedy(e *mysql.MySQLError) string {
	switch e.Number {
	case 1045, 1130, 1698, 1820, 1862:
		return "check the user, the password, and the hosts that the user may come from"
	case 1044, 1142, 1143, 1227:
		return "grant that to Sluice's user"
	case 1049:
		return "create the database, or change url"
	case 1021, 1114:
		return "free some space on the server"
	case 1040, 1203, 1226:
		return "end idle connections, or raise the server's limit"
	case 1205, 1213:
		return "end the transaction that holds the lock"
	case 1290, 1792, 1836:
		return "point url at the primary, or end the server's read-only mode"
	case 3159:
		return "remove ssl-mode=DISABLED from url"
	}
	if string(e.SQLState[:2]) == "42" {
		return "mend the statement, or create what it names"
	}
	return "see the server's log"
}
