package email

import (
	"cmp"
	"context"
	"net"
	"net/mail"
	"net/url"
	"strconv"
	"strings"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config is the `email` key of a service.
type Config struct {
	setting.Place
	URL      setting.Secret     `yaml:"url" required:"true" doc:"smtp://HOST:PORT for STARTTLS (port 587 by default), or smtps://HOST:PORT for TLS from the start (465)."`
	Security string             `yaml:"security" default:"tls" choice:"tls,none" doc:"With none, smtp:// is not encrypted."`
	TLS      *setting.TLS       `yaml:"tls" doc:"Authorities to trust and a client certificate."`
	Username string             `yaml:"username" doc:"The user to sign in as, if the server wants one."`
	Password setting.Credential `yaml:"password" doc:"The user's password."`
	From     string             `yaml:"from" required:"true" doc:"The sender's address, with or without a name."`
	To       []string           `yaml:"to" required:"true" doc:"The recipients. Each is a template for one address."`
	Subject  string             `yaml:"subject" doc:"A template. By default, the topic or the buffer's key."`
	Text     string             `yaml:"text" doc:"A template for the plain text. By default, the call's body."`

	url           *url.URL
	from          *mail.Address
	to            []*expression.Template
	subject, text *expression.Template
}

// Check validates c and compiles its templates.
func (c *Config) Check(k *setting.Checker) {
	c.TLS.Check(k)
	if c.URL != "" {
		c.checkURL(k)
	}
	var err error
	if c.from, err = mail.ParseAddress(c.From); err != nil && c.From != "" {
		k.Errorf(c.At("from"), "%q is not one fixed address; %s", c.From, addressForms)
	}
	for i, to := range c.To {
		before := k.Errors()
		t := service.Template(to, c.AtItem("to", i), expression.Header, k)
		c.to = append(c.to, t)
		if _, err := mail.ParseAddress(to); k.Errors() == before && len(t.Placeholders()) == 0 && err != nil {
			k.Errorf(c.AtItem("to", i), "%q is not one address; %s, and several as a list", to, addressForms)
		}
	}
	if c.Has("subject") {
		c.subject = service.Template(c.Subject, c.At("subject"), expression.Text, k)
	}
	if c.Has("text") {
		c.text = service.Template(c.Text, c.At("text"), expression.Text, k)
	}
}

const addressForms = "write ops@example.com or Operations <ops@example.com>"

func (c *Config) checkURL(k *setting.Checker) {
	u, err := url.Parse(strings.TrimSpace(c.URL.Reveal()))
	if err != nil || u.Scheme != "smtp" && u.Scheme != "smtps" || u.Hostname() == "" || len(u.Path) > 1 ||
		u.RawQuery != "" || u.Fragment != "" {
		k.Errorf(c.At("url"), "url is not like smtp://host:587 or smtps://host:465; give the user and the password in their own keys")
		return
	}
	c.url = u
	if password, has := u.User.Password(); has && c.Password.Given() || u.User != nil && c.Username != "" {
		k.Errorf(c.At("url"), "credentials are given both in the url and beside it; keep one of the two")
	} else if has {
		c.Password.Secret = setting.Secret(password)
	}
	c.Username = cmp.Or(c.Username, u.User.Username())
	switch plain := c.Security == "none"; {
	case (c.Username != "") != c.Password.Given():
		k.Errorf(c.Pos(), "username and password go together; give both")
	case plain && (u.Scheme == "smtps" || c.TLS != nil):
		k.Errorf(c.At("security"), "security: none goes with neither smtps:// nor tls; remove one of them")
	case u.Scheme == "smtp" && u.Port() == "465":
		k.Errorf(c.At("url"), "port 465 speaks TLS from the start; write smtps://")
	case plain && c.Username != "":
		k.Warnf(c.At("security"), "the password is sent unencrypted; remove security: none if the server offers STARTTLS")
	}
}

// address is the server's host and port.
func (c *Config) address() string {
	return net.JoinHostPort(c.url.Hostname(), cmp.Or(c.url.Port(), map[string]string{"smtp": "587", "smtps": "465"}[c.url.Scheme]))
}

// templates lists the recipients, the subject and the text.
func (c *Config) templates() (all service.Templates) {
	add := func(name string, t *expression.Template) {
		if t != nil {
			all = append(all, setting.Entry[*expression.Template]{Name: name, Value: t})
		}
	}
	for i, t := range c.to {
		add("to."+strconv.Itoa(i), t)
	}
	add("subject", c.subject)
	add("text", c.text)
	return all
}

// Placeholders lists the expressions in the templates.
func (c *Config) Placeholders() []*expression.Program { return service.Placeholders(c.templates()) }

// Traits gives each e-mail a Deliver, and a connection, of its own.
func (c *Config) Traits() service.Traits { return service.Traits{Batch: 1, Isolated: true} }

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	_, err := c.compose(call)
	return service.Describe(c.templates(), call, err)
}

// Open implements service.Kind.
func (c *Config) Open(context.Context, service.Environment) (service.Service, error) {
	return New(c), nil
}
