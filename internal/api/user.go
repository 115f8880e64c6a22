package api

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/device"
)

// Account is a user's name and password.
type Account struct {
	Name     string `json:"name"`
	Password string `json:"password,omitempty" doc:"If a request has none, Sluice makes one, and only then does the response have it."`
}

// PasswordChange is a new password for a user.
type PasswordChange struct {
	Password string `json:"password,omitempty" doc:"If it is left out, Sluice makes one."`
	Current  string `json:"current,omitempty" doc:"The present password, unless the admin asks."`
}

// RemovedUser is the result of removing a user.
type RemovedUser struct {
	Devices int `json:"devices" doc:"How many devices went with the user."`
}

type nameRequest struct {
	Name string `path:"name"`
}

type passwordRequest struct {
	Sender
	Name string `path:"name"`
	Body PasswordChange
}

func (s *Server) routeUsers(api huma.API) {
	registry := s.engine.Devices()
	huma.Register(api, operation("list-users", http.MethodGet, "/users", "List the users"),
		adminOnly(func(_ context.Context, r *pageRequest) (*body[Page[device.User]], error) {
			return pageOf(registry.Users.All(), r, func(_ string, u device.User) device.User { return u }), nil
		}))
	huma.Register(api, operation("get-user", http.MethodGet, "/users/{name}", "Show a user"),
		adminOnly(func(_ context.Context, r *nameRequest) (*body[device.User], error) {
			return respond(registry.Users.Find(r.Name))
		}))
	huma.Register(api, operation("add-user", http.MethodPost, "/users", "Add a user"),
		adminOnly(func(ctx context.Context, r *body[Account]) (*body[Account], error) {
			return putPassword(ctx, r.Body, registry.Users.Add)
		}))
	huma.Register(api, operation("remove-user", http.MethodDelete, "/users/{name}", "Remove a user with their devices"),
		adminOnly(func(ctx context.Context, r *nameRequest) (*body[RemovedUser], error) {
			devices, err := registry.RemoveUser(ctx, r.Name)
			return respond(RemovedUser{devices}, err)
		}))
	huma.Register(api, operation("set-password", http.MethodPut, "/users/{name}/password", "Give a user a new password"),
		func(ctx context.Context, r *passwordRequest) (*body[Account], error) {
			if caller := callerOf(ctx); !caller.actsFor(r.Name) {
				return nil, errAdminOnly()
			} else if !caller.Admin {
				if _, err := s.checkPassword(ctx, r.Name, r.Body.Current, r.remote,
					huma.Error403Forbidden("the present password is wrong")); err != nil {
					return nil, err
				}
			}
			return putPassword(ctx, Account{Name: r.Name, Password: r.Body.Password}, registry.Users.SetPassword)
		})
}

func putPassword(ctx context.Context, a Account, put func(ctx context.Context, name, password string) error) (*body[Account], error) {
	shown := Account{Name: a.Name}
	if a.Password == "" {
		a.Password = rand.Text()
		shown = a
	}
	return respond(shown, put(ctx, a.Name, a.Password))
}
