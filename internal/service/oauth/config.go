// Package oauth owns signing in to an HTTP server with OAuth2 client credentials
// (RFC 6749, 4.4), for services and for points.
package oauth

import (
	"net/netip"
	"net/url"
	"strings"

	"sluice/internal/setting"
)

// Config is the `oauth2` key.
type Config struct {
	setting.Place
	TokenURL     string              `yaml:"token_url" required:"true" doc:"The address that gives out tokens."`
	ClientID     string              `yaml:"client_id" required:"true" doc:"The client's id."`
	ClientSecret setting.Credential  `yaml:"client_secret" required:"true" doc:"The client's secret."`
	Scopes       []string            `yaml:"scopes" doc:"The scopes to ask for."`
	Params       setting.Map[string] `yaml:"params" doc:"Further parameters of the token request, such as audience or resource."`
	TLS          *setting.TLS        `yaml:"tls" doc:"Certificates for token_url. By default, those for url if the host is the same."`

	url *url.URL
}

// Check validates c, which may be nil.
func (c *Config) Check(k *setting.Checker) {
	if c == nil {
		return
	}
	c.TLS.Check(k)
	for _, p := range c.Params {
		switch p.Name {
		case "client_id", "client_secret", "scope":
			k.Errorf(p.Pos, "Sluice sends %s itself; use the keys client_id, client_secret and scopes", p.Name)
		}
	}
	if c.TokenURL == "" {
		return
	}
	var err error
	c.url, err = url.Parse(strings.TrimSpace(c.TokenURL))
	switch {
	case err != nil || c.url.Hostname() == "" || c.url.User != nil || c.url.Scheme != "http" && c.url.Scheme != "https":
		k.Errorf(c.At("token_url"), "token_url is not an address such as https://host/token")
	case c.url.Scheme == "http" && c.TLS != nil:
		k.Errorf(c.At("tls"), "tls has no effect on an http:// token_url; use https://, or remove tls")
	case c.url.Scheme == "http" && !isLoopback(c.url.Hostname()):
		k.Warnf(c.At("token_url"), "the client's secret would cross the network unencrypted; use https://")
	}
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
