package sql

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"sluice/internal/message"
	"sluice/internal/setting"
)

// excerpt shortens the server's words. They never hold the password, and hiding
// one that is also the user's name would give it away.
func excerpt(text string) string { return setting.Secrets{}.Excerpt([]byte(text)) }

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// blame sorts an error that rows may have caused.
func (db *postgres) blame(err error) error {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return db.explain(err)
	}
	said := errors.New(excerpt(e.Error() + " " + e.Detail + " " + e.Where))
	switch {
	case e.Code == "2200H", db.hasSequence && e.Code == "22003" && (e.Routine == "int84" || e.Routine == "int82"):
		// The second is a sequence that has outgrown its column: Sluice's own values are never cast from bigint.
		return fmt.Errorf("%w; the table's sequence is used up, so make it and its column bigint", said)
	case e.Code == "23505":
		return duplicate(said)
	case severityOf(e) == message.IsRejection:
		return refusal(said)
	case severityOf(e) == message.IsFault:
		return message.Fault(fmt.Errorf("%w; see the server's log", said))
	}
	return db.explain(err)
}

// valueContext matches the context of an error in reading one value, of a COPY or of a parameter.
var valueContext = regexp.MustCompile(`^(COPY |[^\n"]*\$\d)`)

// severityOf sorts the error of a statement that has compiled, by the classes of PostgreSQL's
// appendix A. What any row would meet is an outage. Routine tells apart errors that share a code.
func severityOf(e *pgconn.PgError) message.Severity {
	class := e.Code[:min(2, len(e.Code))]
	switch {
	case slices.Contains([]string{"08", "25", "28", "53", "57", "58", "72", "F0"}, class), e.Code == "XX001", e.Code == "XX002":
		return message.IsOutage // the connection, the transaction, resources, an operator, the system, damage on disk
	case class == "40" && e.Code != "40002", e.Code == "55P03":
		return message.IsOutage // another transaction is in the way
	case class == "54" && slices.Contains([]string{"GetNewTransactionId", "GetNewMultiXactId", "mdextend", "mdzeroextend"}, e.Routine):
		return message.IsOutage // a limit of the whole server or table
	case slices.Contains([]string{"21", "22", "23", "27", "40", "44", "54", "P0"}, class):
		return message.IsRejection // cardinality, data, constraints, triggers, CHECK OPTION, limits, PL/pgSQL
	case e.Routine == "exec_stmt_raise": // with a code of its author's choice
		return message.IsRejection
	case e.Code == "42501":
		if e.Routine == "ExecWithCheckOptions" { // row-level security
			return message.IsRejection
		}
		return message.IsOutage
	case e.InternalQuery == "" && valueContext.MatchString(e.Where) && class != "55":
		return message.IsRejection // Types such as ltree, tsvector and regclass refuse a value with codes of other classes.
	case e.Code == "42601" && e.InternalQuery == "" && !strings.HasPrefix(e.Routine, "exec_"):
		return message.IsRejection // the same, in a cast within the statement
	case slices.Contains([]string{"09", "20", "2F", "38", "39", "XX"}, class):
		return message.IsFault // a trigger or a routine failed, or the server did
	}
	return message.IsOutage
}

// explain adds the remedy to an outage.
func (db *postgres) explain(err error) error {
	if err == nil {
		return nil
	}
	remedy := "check that the server is running, and the host, port and sslmode in url"
	switch code := sqlState(err); {
	case strings.HasPrefix(code, "28"):
		remedy = "check the user, the password and the server's pg_hba.conf"
	case code == "3D000", code == "3F000":
		remedy = "create it, or change the config"
	case code == "42501":
		remedy = "grant that to Sluice's user"
	case db.conn == nil && (code == "42704" || code == "42601" || code == "22023" || code == "08P01"):
		remedy = "check the parameters in url, which must be libpq's or settings of the server"
	case strings.HasPrefix(code, "42") && db.config.Table != "":
		remedy = "check the table, and its triggers and rules"
	case strings.HasPrefix(code, "42"):
		remedy = "mend the statement, or create what it names"
	case code == "25006":
		remedy = "point url at the primary, or list all hosts and add target_session_attrs=read-write"
	case code == "53100":
		remedy = "free some space on the server"
	case code == "53300":
		remedy = "end idle connections, or raise the server's max_connections"
	case code == "55P03", code == "40P01":
		remedy = "end the transaction that holds the lock"
	case code == "57014":
		remedy = "raise the server's statement_timeout for this user"
	case code != "":
		remedy = "see the server's log"
	}
	return fmt.Errorf("%s; %s", excerpt(err.Error()), remedy)
}
