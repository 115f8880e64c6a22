package database

import (
	"cmp"
	"database/sql"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"sluice/internal/setting"
)

func (c *Config) checkMySQL(k *setting.Checker, rest string) {
	if !c.parseURL(k, "mysql:"+rest, "mysql://user@host:3306/database") {
		return
	}
	pos, query := c.At("url"), c.address.Query()
	c.place = cmp.Or(query.Get("socket"), c.address.Host) + c.address.Path
	if len(c.address.Path) < 2 || c.address.User.Username() == "" {
		k.Errorf(pos, "url lacks the user or the database; write mysql://user@host:3306/database")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch given := strings.ToLower(query.Get(name)); {
		case name == "socket", name == "charset" && strings.HasPrefix(given, "utf8"):
		case name == "ssl-mode" && c.TLS != nil:
			k.Errorf(pos, "both ssl-mode and tls are set; keep one of the two")
		case name == "ssl-mode" && slices.Contains([]string{"disabled", "preferred", "required", "verify_identity"}, given):
		default:
			k.Errorf(pos, "Sluice cannot follow %s as it is given in url; "+
				"use socket=PATH, or ssl-mode=DISABLED, PREFERRED, REQUIRED or VERIFY_IDENTITY, and put certificates under tls", name)
		}
	}
}

// OpenMySQL reads the password and the certificates. It does not connect yet. Times are in UTC.
func (c *Config) OpenMySQL() (*sql.DB, error) {
	query, host := c.address.Query(), cmp.Or(c.address.Hostname(), "localhost")
	options := mysql.NewConfig()
	options.Net, options.Addr = "tcp", net.JoinHostPort(host, cmp.Or(c.address.Port(), "3306"))
	if query.Has("socket") {
		options.Net, options.Addr = "unix", query.Get("socket")
	}
	options.User, options.DBName = c.address.User.Username(), c.address.Path[1:]
	options.Passwd, _ = c.address.User.Password()
	options.Timeout, options.ParseTime, options.Logger = connectTimeout, true, &mysql.NopLogger{}
	options.Params = map[string]string{"time_zone": "'+00:00'"}
	var err error
	if c.Password.Given() {
		if options.Passwd, err = c.Password.Read(); err != nil {
			return nil, err
		}
	}
	switch mode := strings.ToLower(query.Get("ssl-mode")); {
	case c.TLS != nil, mode == "verify_identity":
		if options.TLS, err = c.TLS.Client(host); err != nil {
			return nil, err
		}
	case mode == "required":
		options.TLSConfig = "skip-verify"
	case mode != "disabled":
		options.TLSConfig = "preferred"
	}
	connector, err := mysql.NewConnector(options)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}
