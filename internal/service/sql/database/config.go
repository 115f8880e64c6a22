// Package database owns the address of a user's database, and connecting to it.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the driver

	"sluice/internal/setting"
)

// Product is a kind of database.
type Product string

// The products that a URL can name. MySQL includes MariaDB.
const (
	SQLite   Product = "SQLite"
	Postgres Product = "PostgreSQL"
	MySQL    Product = "MySQL"
)

// Config holds the keys that name a database. An element's config inlines it.
type Config struct {
	setting.Place
	URL      setting.Secret     `yaml:"url" required:"true" doc:"sqlite:FILE, postgres://USER@HOST/DATABASE with libpq's parameters, or mysql://USER@HOST/DATABASE."`
	Password setting.Credential `yaml:"password" doc:"The password, if it is not in the URL."`
	TLS      *setting.TLS       `yaml:"tls" doc:"For MySQL: insists on TLS, and verifies the server; {} trusts the system's authorities."`

	product Product
	// place is the SQLite file, or else the hosts and the database's name.
	place string
	// address is the URL. For PostgreSQL, which may have several hosts, it lacks the host.
	address *url.URL
}

// Check validates c.
func (c *Config) Check(k *setting.Checker) {
	if !c.Has("url") {
		return
	}
	c.TLS.Check(k)
	scheme, rest, _ := strings.Cut(strings.TrimSpace(c.URL.Reveal()), ":")
	switch strings.ToLower(scheme) {
	case "sqlite", "sqlite3":
		c.product = SQLite
		c.checkSQLite(k, strings.TrimPrefix(rest, "//"))
	case "postgres", "postgresql":
		c.product, c.URL = Postgres, setting.Secret("postgres:"+rest)
		c.checkPostgres(k, rest)
	case "mysql", "mariadb":
		c.product = MySQL
		c.checkMySQL(k, rest)
	default:
		k.Errorf(c.At("url"), "url must start with sqlite:, postgres:// or mysql://")
	}
}

func (c *Config) checkSQLite(k *setting.Checker, path string) {
	if path == "" || path == ":memory:" || strings.Contains(path, "?") {
		k.Errorf(c.At("url"), "write sqlite: and the path of a file, with no parameters, such as sqlite:readings.db")
	}
	for _, key := range []string{"password", "password_file", "tls"} {
		if c.Has(key) {
			k.Errorf(c.At(key), "SQLite has no %s; remove it", key)
		}
	}
	c.place = k.Path(path)
}

// parseURL reports a URL that is not like the example.
func (c *Config) parseURL(k *setting.Checker, text, example string) bool {
	// An @ beyond the host shows that part of a password was taken for the host.
	u, err := url.Parse(text)
	if err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(u.Path, "@") ||
		u.User == nil && u.Path == "" && strings.Contains(u.RawQuery, "@") {
		k.Errorf(c.At("url"), "url is not like %s; a password with characters such as #, / or %% is best put in the password key", example)
		return false
	}
	c.address = u
	return true
}

// Product is empty if Check found none.
func (c *Config) Product() Product { return c.product }

// File is the path of a SQLite database, and otherwise empty.
func (c *Config) File() string {
	if c.product == SQLite {
		return c.place
	}
	return ""
}

// String names the database in errors. It holds no secret.
func (c *Config) String() string { return string(c.product) + " " + c.place }

// Open connects for queries; a SQLite file is opened read-only. It reads the password
// and the certificates, so open the database again after a failure. The caller closes it.
func (c *Config) Open(ctx context.Context) (pool *sql.DB, err error) {
	switch c.product {
	case SQLite:
		pool, err = c.OpenSQLite("mode=ro")
	case MySQL:
		pool, err = c.OpenMySQL()
	default:
		options, err := c.PostgresOptions()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c, err)
		}
		pool = stdlib.OpenDB(*options)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c, err)
	}
	if err := pool.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w; check url and the password", c, err), pool.Close())
	}
	return pool, nil
}

// OpenSQLite opens the file with these options of the driver. It does not connect yet.
func (c *Config) OpenSQLite(options string) (*sql.DB, error) {
	path, err := filepath.Abs(c.place)
	if err != nil {
		return nil, err
	}
	address := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "_pragma=busy_timeout(5000)&" + options,
	}
	return sql.Open("sqlite", address.String())
}
