package http

import (
	"encoding/base64"
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/setting"
)

// checkCredentials makes the Authorization header, unless it comes from a file or from OAuth2.
func (c *Config) checkCredentials(k *setting.Checker, user *url.Userinfo) {
	ways := []bool{
		user != nil, c.Username != "" || c.Password.Given(), c.Token.Given(), c.OAuth2 != nil,
		c.fixed["Authorization"] != nil || slices.Contains(c.names, "Authorization"),
	}
	switch {
	case len(slices.DeleteFunc(ways, func(given bool) bool { return !given })) > 1:
		k.Errorf(c.Pos(), "there are several ways to sign in; "+
			"keep one of username and password, token, oauth2, a user in the url, and an Authorization header")
	case user != nil:
		password, _ := user.Password()
		c.fixed["Authorization"], c.secrets = basic(user.Username(), password), append(c.secrets, password)
	case c.Password.File != "" || c.Token.File != "":
	case c.Username != "" || c.Password.Given() || c.Token.Given():
		var err error
		c.fixed["Authorization"], err = c.authorization()
		if err != nil {
			k.Errorf(c.At("token"), "%v", err)
		}
	}
}

// authorization makes the header from the token, or else from the user and the password.
func (c *Config) authorization() ([]string, error) {
	if !c.Token.Given() {
		password, err := c.Password.Read()
		return basic(c.Username, password), err
	}
	token, err := c.Token.Read()
	token = strings.TrimSpace(token)
	if !httpguts.ValidHeaderFieldValue(token) {
		err = errors.New("the token holds a line end or another control character; remove it")
	}
	return []string{"Bearer " + token}, err
}

func basic(name, password string) []string {
	return []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+password))}
}
