package jetstream

import (
	"regexp"

	"sluice/internal/setting"
)

// Config is the `cluster` section.
type Config struct {
	setting.Place
	NATS        []string           `yaml:"nats" required:"true" doc:"The URLs of the NATS servers, which must have JetStream on."`
	Name        string             `yaml:"name" default:"sluice" doc:"Nodes with the same name on the same NATS account are one cluster."`
	Replicas    int                `yaml:"replicas" default:"3" min:"1" max:"5" doc:"How many NATS servers keep a copy. It applies to what is made from then on."`
	StreamSize  setting.Size       `yaml:"stream_size" min:"4MiB" doc:"The size limit of each JetStream stream, which NATS reserves. By default there is none, unless the account requires one: then it is a 64th of the account's storage, up to 256MiB. Lowering it affects only empty and new streams."`
	Username    string             `yaml:"username" doc:"The NATS user."`
	Password    setting.Credential `yaml:"password" doc:"The NATS user's password."`
	Token       setting.Credential `yaml:"token" doc:"A NATS token, in place of a user."`
	Credentials string             `yaml:"credentials" doc:"A NATS .creds file, in place of a user."`
	TLS         *setting.TLS       `yaml:"tls" doc:"TLS settings for the NATS servers."`
}

// Check validates the section.
func (c *Config) Check(k *setting.Checker) {
	c.TLS.Check(k)
	c.Credentials = k.Path(c.Credentials)
	if !regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`).MatchString(c.Name) {
		k.Errorf(c.At("name"), "%q cannot name a cluster; use letters, digits and _, starting with a letter", c.Name)
	}
	if c.Has("nats") && len(c.NATS) == 0 {
		k.Errorf(c.At("nats"), "nats is empty; give a URL such as nats://127.0.0.1:4222")
	}
	valid := regexp.MustCompile(`^((nats|tls|ws|wss)://)?[^\s/,]+/?$`)
	for i, url := range c.NATS {
		if !valid.MatchString(url) {
			k.Errorf(c.AtItem("nats", i), "%s is not a NATS address; write one such as nats://127.0.0.1:4222, and several as a list",
				setting.Redact(url))
		}
	}
}
