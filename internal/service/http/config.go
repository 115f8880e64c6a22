package http

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/service/oauth"
	"sluice/internal/setting"
)

// Config is the `http` key of a service.
type Config struct {
	setting.Place
	service.Body
	URL      string              `yaml:"url" required:"true" doc:"Where to send each call, a template. Expressions may stand in the path and the query."`
	Method   string              `yaml:"method" default:"POST" choice:"POST,PUT,PATCH,DELETE,GET" doc:"The request's method. GET sends no body."`
	Headers  setting.Map[string] `yaml:"headers" doc:"Headers to send. The values are templates."`
	Username string              `yaml:"username" doc:"The user for basic authentication."`
	Password setting.Credential  `yaml:"password" doc:"The password for basic authentication."`
	Token    setting.Credential  `yaml:"token" doc:"A bearer token."`
	OAuth2   *oauth.Config       `yaml:"oauth2" doc:"Gets the bearer token with OAuth2 client credentials."`
	Success  []int               `yaml:"success" min:"200" max:"599" doc:"Statuses that count as delivered, besides 2xx."`
	TLS      *setting.TLS        `yaml:"tls" doc:"Authorities to trust and a client certificate, for https."`
	Batch    int                 `yaml:"batch" min:"0" max:"100000" doc:"Sends up to this many waiting calls in one request, as a JSON array, or as the lines or list of encode."`

	url       *expression.Template
	templated bool
	// sample is the URL, or one like it if it has placeholders. It has no user.
	sample *url.URL
	// fixed has the headers that are the same in every request.
	fixed http.Header
	// names and values are the other headers.
	names   []string
	values  service.Templates
	secrets setting.Secrets
}

// The least lengths at which parts of a request are taken for keys, and kept
// out of errors. Webhook addresses often have a key for a path segment.
const (
	secretValue   = 8
	secretSegment = 20
)

// Check validates c and compiles its templates.
func (c *Config) Check(k *setting.Checker) {
	c.fixed = http.Header{"User-Agent": {"sluice"}}
	c.secrets = setting.Secrets{c.Password.Secret.Reveal(), strings.TrimSpace(c.Token.Secret.Reveal())}
	c.OAuth2.Check(k)
	c.TLS.Check(k)
	user := c.checkURL(k)
	c.checkHeaders(k)
	c.checkCredentials(k, user)
	if c.Batch > 0 && c.Method == http.MethodGet {
		k.Errorf(c.At("batch"), "a GET has no body to hold a batch; remove batch, or use POST")
	}
}

func (c *Config) checkURL(k *setting.Checker) *url.Userinfo {
	pos, before := c.At("url"), k.Errors()
	c.url = service.Template(strings.TrimSpace(c.URL), pos, expression.URL, k)
	if k.Errors() > before || !c.Has("url") {
		return nil
	}
	_, rest, _ := strings.Cut(c.url.Prefix(), "://")
	if len(c.url.Placeholders()) > 0 && !strings.ContainsAny(rest, "/?") {
		k.Errorf(pos, "a message may not choose the scheme, host or port; put {{ … }} after the / that starts the path")
		return nil
	}
	text, fixed := c.url.Constant()
	c.templated = !fixed
	if c.templated {
		text = c.url.Sample("x")
	}
	u, err := parseURL(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		k.Errorf(pos, "url is not an address such as https://host/path; in a password or path, write characters such as #, / and %% as %%23, %%2F and %%25")
		return nil
	}
	if c.TLS != nil && u.Scheme == "http" {
		k.Errorf(c.At("tls"), "tls has no effect on an http:// url; use https://, or remove tls")
	}
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		c.conceal(segment, secretSegment)
		if !strings.Contains(c.Node().Get("url").Written(), segment) {
			c.conceal(segment, secretValue) // it comes from a variable
		}
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		_, escaped, _ := strings.Cut(pair, "=")
		plain, _ := url.QueryUnescape(escaped)
		c.conceal(escaped, secretValue)
		c.conceal(plain, secretValue)
	}
	user := u.User
	u.User, c.sample = nil, u
	return user
}

// parseURL also escapes the spaces of a query, which would break the request line.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err == nil {
		u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	}
	return u, err
}

func (c *Config) conceal(text string, shortest int) {
	if len(text) >= shortest {
		c.secrets = append(c.secrets, text)
	}
}

func (c *Config) checkHeaders(k *setting.Checker) {
	var seen []string
	for _, h := range c.Headers {
		name, before := http.CanonicalHeaderKey(h.Name), k.Errors()
		t := service.Template(strings.TrimSpace(h.Value), h.Pos, expression.Header, k)
		switch {
		case k.Errors() > before:
		case !httpguts.ValidHeaderFieldName(name):
			k.Errorf(h.Pos, "%q is not a header's name; use letters, digits and -", h.Name)
		case name == "Content-Length" || name == "Transfer-Encoding" || name == "Connection" || name == "Upgrade":
			k.Errorf(h.Pos, "Sluice sets %s itself; remove it", name)
		case slices.Contains(seen, name):
			k.Errorf(h.Pos, "header %s is given twice; join the values with a comma", name)
		case !httpguts.ValidHeaderFieldValue(t.Sample("x")):
			k.Errorf(h.Pos, "header %s holds a line end or another control character; remove it", name)
		case len(t.Placeholders()) == 0:
			text, _ := t.Constant()
			c.fixed[name] = []string{text}
			if !slices.Contains([]string{"Content-Type", "Accept", "Host", "User-Agent"}, name) {
				c.conceal(text[strings.LastIndexByte(text, ' ')+1:], secretValue)
			}
		case name == "Host":
			k.Errorf(h.Pos, "a message may not choose the host; give Host a fixed value")
		default:
			for word := range strings.FieldsSeq(t.Sample(" ")) {
				c.conceal(word, secretValue)
			}
			c.names, c.values = append(c.names, name), append(c.values, setting.Entry[*expression.Template]{Name: "headers." + h.Name, Value: t})
		}
		seen = append(seen, name)
	}
}

// Templates lists the URL and the headers.
func (c *Config) Templates() service.Templates {
	return append(service.Templates{{Name: "url", Value: c.url}}, c.values...)
}

// Placeholders lists the expressions in the templates.
func (c *Config) Placeholders() []*expression.Program { return c.PlaceholdersWith(c.Templates()) }

// Traits gives each request a Deliver, and so a time-out, of its own.
func (c *Config) Traits() service.Traits {
	return service.Traits{Batch: max(c.Batch, 1), Whole: c.Batch > 0, Isolated: true, Replies: c.Batch == 0}
}

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	_, _, err := c.request([]message.Call{*call})
	return c.Describe(c.Templates(), call, err)
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	return New(c, env.Concurrency, env.Reply), nil
}
