package api

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/device"
)

const sessionRoute = "/session"

// Credentials are a link's code, or else a user's name and password.
type Credentials struct {
	Link     string `json:"link,omitempty" doc:"What follows #link= in a sign-in link."`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
}

// Session says who is signed in, and what they may do.
type Session struct {
	Admin   bool   `json:"admin"`
	User    string `json:"user"`
	Edit    bool   `json:"edit" doc:"Whether the config may be edited."`
	Version string `json:"version"`
	CSRF    string `json:"csrf,omitempty" doc:"Given only at sign-in. Send it as X-Csrf-Token, beside the cookie, with all but a GET."`
}

// Link signs the admin in once.
type Link struct {
	Path    string    `json:"path" doc:"To be put after the console's address."`
	Expires time.Time `json:"expires"`
}

// Sender is the part of a request that says where it came from.
type Sender struct{ remote, origin string }

// Resolve fills it in.
func (s *Sender) Resolve(ctx huma.Context) []error {
	s.remote, s.origin = ctx.RemoteAddr(), ctx.Header("Origin")
	return nil
}

type signInRequest struct {
	Sender
	Body Credentials
}

type signOutRequest struct {
	Cookie string `header:"Cookie" hidden:"true"`
}

type signedIn struct {
	Cookie http.Cookie `header:"Set-Cookie"`
	Body   Session
}

type signedOut struct {
	Cookie http.Cookie `header:"Set-Cookie"`
}

func (s *Server) routeSignIn(api huma.API) {
	signIn := operation("sign-in", http.MethodPost, sessionRoute, "Sign in with a link or a password, and get a cookie")
	signIn.Security, signIn.MaxBodyBytes = []map[string][]string{{}}, 4<<10
	huma.Register(api, signIn, s.signIn)
	huma.Register(api, operation("get-session", http.MethodGet, sessionRoute, "Who is signed in"),
		func(ctx context.Context, _ *struct{}) (*body[Session], error) {
			return respond(s.session(callerOf(ctx)), nil)
		})
	huma.Register(api, operation("sign-out", http.MethodDelete, sessionRoute, "End the session of the cookie"),
		func(_ context.Context, r *signOutRequest) (*signedOut, error) {
			s.sessions.take(s.sessionSecret(http.Header{"Cookie": {r.Cookie}}))
			return &signedOut{s.cookie("", -time.Second, "")}, nil
		})
	huma.Register(api, operation("add-link", http.MethodPost, "/links", "Make a link that signs the admin in once"),
		func(context.Context, *struct{}) (*body[Link], error) { return respond(s.link(), nil) })
}

// SignInLink makes an address that signs the admin in once.
func (s *Server) SignInLink() string { return s.URL() + s.link().Path }

// link has its code in the fragment, which reaches no proxy's log and no preview.
func (s *Server) link() Link {
	expires := time.Now().Add(LinkLife)
	return Link{"/#link=" + s.links.issue(pass{Caller: Caller{Admin: true}, expires: expires}), expires.UTC()}
}

func (s *Server) signIn(ctx context.Context, r *signInRequest) (*signedIn, error) {
	p, err := s.verify(ctx, r.Body, r.remote)
	if err != nil {
		return nil, err
	}
	p.expires, p.csrf = time.Now().Add(sessionLife), rand.Text()
	session := s.session(p.Caller)
	session.CSRF = p.csrf
	return &signedIn{s.cookie(s.sessions.issue(p), sessionLife, r.origin), session}, nil
}

// verify does not limit attempts at links: they cannot be guessed, and so
// nobody can lock the admin out.
func (s *Server) verify(ctx context.Context, c Credentials, remote string) (pass, error) {
	name := strings.TrimSpace(c.User)
	if name == "" {
		if p, ok := s.links.take(c.Link); ok {
			return p, nil
		}
		return pass{}, huma.Error401Unauthorized("this link has been used, or has expired; `sluice console` prints a new one")
	}
	user, err := s.checkPassword(ctx, name, c.Password, remote, huma.Error401Unauthorized("the name or the password is wrong"))
	return pass{Caller: Caller{User: user.Name}, passwordSet: user.PasswordSet}, err
}

// checkPassword is the one way to try a password, so that every attempt counts.
func (s *Server) checkPassword(ctx context.Context, name, password, remote string, wrong error) (device.User, error) {
	succeeded, allowed := s.attempts.try(name, remote)
	if !allowed {
		return device.User{}, huma.ErrorWithHeaders(huma.Error429TooManyRequests("there have been too many attempts; wait half a minute, and try again"),
			http.Header{"Retry-After": {fmt.Sprint(attemptPauseByName.Seconds())}})
	}
	user, ok := s.engine.Devices().Users.Verify(ctx, name, password)
	if !ok {
		s.logger.Warn("a password was refused", "from", remote)
		return user, wrong
	}
	succeeded()
	return user, nil
}

func (s *Server) session(c Caller) Session {
	return Session{Admin: c.Admin, User: c.User, Edit: c.Admin && s.engine.Config().Console.Edit, Version: s.version}
}

func (s *Server) cookie(secret string, life time.Duration, origin string) http.Cookie {
	return http.Cookie{
		Name: s.cookieName(), Value: secret, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		// Behind a proxy, only the origin shows that the browser speaks HTTPS.
		Secure: s.address.Cert != "" || strings.HasPrefix(origin, "https:"),
	}
}

// cookieName differs between Sluices, since browsers share a host's cookies
// among its ports.
func (s *Server) cookieName() string {
	sum := sha256.Sum256([]byte(s.token))
	return fmt.Sprintf("sluice_%x", sum[:4])
}

func (s *Server) sessionSecret(h http.Header) string {
	c, err := (&http.Request{Header: h}).Cookie(s.cookieName())
	if err != nil {
		return ""
	}
	return c.Value
}
