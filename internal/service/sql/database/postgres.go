package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"sluice/internal/setting"
)

const connectTimeout = 10 * time.Second

// libpqParameter says what Sluice takes for a parameter of libpq that pgx does not
// know, and would send to the server as a setting.
type libpqParameter struct {
	// values is a pattern, or empty if Sluice cannot do what the parameter asks.
	values string
	remedy string
}

func libpqParameters() map[string]libpqParameter {
	anything, flag := libpqParameter{values: ".*"}, libpqParameter{"0|1", "use 0 or 1"}
	number := libpqParameter{`\d{1,9}`, "use a whole number"}
	version := libpqParameter{`(?i)TLSv1(\.[123])?`, "use TLSv1.2 or TLSv1.3"}
	noOAuth := libpqParameter{remedy: "sign in with a password or a client certificate"}
	noCRL := libpqParameter{remedy: "Sluice reads no revocation lists, so remove it"}
	return map[string]libpqParameter{
		// PostgresOptions applies these.
		"hostaddr":                  {`[0-9a-fA-F.:,]+`, "use IP addresses"},
		"fallback_application_name": anything,
		"keepalives":                number, "keepalives_idle": number, "keepalives_interval": number, "keepalives_count": number,
		"requiressl":               flag,
		"ssl_min_protocol_version": version, "ssl_max_protocol_version": version,
		"load_balance_hosts": {"disable|random", "use disable or random"},
		// These ask for nothing that Sluice does not do anyway. Its own time-outs end a silent connection.
		"gssencmode":  {"disable|prefer", "Sluice has no GSSAPI, so use disable, with sslmode for encryption"},
		"replication": {"(?i)0|false|off|no", "remove it"},
		"gsslib":      anything, "gssdelegation": flag, "sslcompression": flag, "tcp_user_timeout": number, "tty": anything,
		"authtype": anything,
		// These are refused, since ignoring them would be less safe than the user thinks.
		"sslcrl": noCRL, "sslcrldir": noCRL,
		"requirepeer":      {remedy: "remove it, and protect the socket's folder"},
		"sslkeylogfile":    {remedy: "remove it"},
		"scram_client_key": noOAuth, "scram_server_key": noOAuth,
		"oauth_issuer": noOAuth, "oauth_client_id": noOAuth, "oauth_client_secret": noOAuth, "oauth_scope": noOAuth,
	}
}

// hostList matches the hosts in a URL: names, addresses or escaped socket folders, each with a port or none.
var hostList = regexp.MustCompile(`^(//(?:[^/?]*@)?)((?:(?:\[[^\]/@]*\]|[^:/?#@,]*)(?::\d*)?,?)*)([/?].*)?$`)

func (c *Config) checkPostgres(k *setting.Checker, rest string) {
	// Go's parser knows neither lists of hosts nor escapes in them.
	hosts := ""
	if parts := hostList.FindStringSubmatch(rest); parts != nil {
		rest, hosts = parts[1]+parts[3], parts[2]
	}
	if !c.parseURL(k, "postgres:"+rest, "postgres://user@host:5432/database") {
		return
	}
	query, known := c.address.Query(), libpqParameters()
	c.place = cmp.Or(hosts, query.Get("host"), query.Get("hostaddr")) + c.address.Path
	if c.TLS != nil {
		k.Errorf(c.At("tls"), "PostgreSQL takes its TLS settings in url; add sslmode=verify-full and sslrootcert=FILE there")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		p, ours := known[name]
		if ours && !regexp.MustCompile("^("+p.values+")?$").MatchString(query.Get(name)) {
			k.Errorf(c.At("url"), "Sluice cannot follow %s as it is given in url; %s", name, p.remedy)
		}
	}
	// Both of these are other spellings of what pgx knows.
	if hosts == "" && !query.Has("host") && query.Get("hostaddr") != "" {
		c.URL += setting.Secret("&host=" + query.Get("hostaddr"))
	}
	if query.Get("requiressl") == "1" && !query.Has("sslmode") {
		c.URL += "&sslmode=require"
	}
}

// PostgresOptions reads the password and the files that the URL names.
func (c *Config) PostgresOptions() (*pgx.ConnConfig, error) {
	options, err := pgx.ParseConfig(c.URL.Reveal())
	if err != nil {
		return nil, c.explainParameters(err)
	}
	if c.Password.Given() {
		if options.Password, err = c.Password.Read(); err != nil {
			return nil, err
		}
	}
	given := url.Values{}
	for name := range libpqParameters() {
		given.Set(name, options.RuntimeParams[name])
		delete(options.RuntimeParams, name)
	}
	settings := options.RuntimeParams
	settings["application_name"] = cmp.Or(settings["application_name"], given.Get("fallback_application_name"), "sluice")
	settings["client_encoding"] = "UTF8"
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, connectTimeout)
	options.DialFunc = dialer(given).DialContext
	if err := arrangeHosts(&options.Config, given); err != nil {
		return nil, err
	}
	return options, nil
}

// explainParameters leaves out the URL, which pgx's error quotes.
func (c *Config) explainParameters(err error) error {
	said := err.Error()
	if at := strings.LastIndex(said, "`: "); at >= 0 {
		said = said[at+len("`: "):]
	}
	password, _ := c.address.User.Password()
	secrets := setting.Secrets{password, c.address.Query().Get("password"), c.address.Query().Get("sslpassword")}
	return fmt.Errorf("%s; check the parameters in url", secrets.Excerpt([]byte(said)))
}

func dialer(given url.Values) *net.Dialer {
	number := func(name string) int {
		n, _ := strconv.Atoi(given.Get(name)) // 0 is the default
		return n
	}
	if given.Get("keepalives") == "0" {
		return &net.Dialer{KeepAlive: -1}
	}
	return &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Count: number("keepalives_count"),
		Idle: time.Duration(number("keepalives_idle")) * time.Second, Interval: time.Duration(number("keepalives_interval")) * time.Second,
	}}
}

// arrangeHosts applies the parameters that concern each host.
func arrangeHosts(options *pgconn.Config, given url.Values) error {
	// A host has two entries if sslmode allows both TLS and none.
	tries := append([]*pgconn.FallbackConfig{{Host: options.Host, Port: options.Port, TLSConfig: options.TLSConfig}}, options.Fallbacks...)
	versions := map[string]uint16{"tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}
	var hosts []string
	for _, try := range tries {
		if !slices.Contains(hosts, try.Host) {
			hosts = append(hosts, try.Host)
		}
		if try.TLSConfig != nil {
			try.TLSConfig.MinVersion = max(try.TLSConfig.MinVersion, versions[strings.ToLower(given.Get("ssl_min_protocol_version"))])
			try.TLSConfig.MaxVersion = versions[strings.ToLower(given.Get("ssl_max_protocol_version"))]
		}
	}
	if given.Get("hostaddr") != "" {
		addresses := strings.Split(given.Get("hostaddr"), ",")
		if len(addresses) < len(hosts) {
			return errors.New("url has more hosts than hostaddr has addresses; give one for each")
		}
		lookUp := options.LookupFunc
		options.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
			if address, err := netip.ParseAddr(addresses[slices.Index(hosts, host)]); err == nil {
				return []string{address.String()}, nil
			}
			return lookUp(ctx, host)
		}
	}
	if given.Get("load_balance_hosts") == "random" {
		order := rand.Perm(len(hosts))
		slices.SortStableFunc(tries, func(a, b *pgconn.FallbackConfig) int {
			return order[slices.Index(hosts, a.Host)] - order[slices.Index(hosts, b.Host)]
		})
	}
	options.Host, options.Port, options.TLSConfig, options.Fallbacks = tries[0].Host, tries[0].Port, tries[0].TLSConfig, tries[1:]
	return nil
}
