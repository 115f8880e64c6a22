package api

import (
	"context"

	"github.com/danielgtaylor/huma/v2"
)

// Caller is who made a request. The zero value may do nothing.
type Caller struct {
	Admin bool `json:"admin"`
	// User is the name of a device user, and empty for the admin.
	User string `json:"user,omitempty"`
}

type callerKey struct{}

func withCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

func callerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// actsFor reports whether the caller may see and control what a user owns.
func (c Caller) actsFor(user string) bool { return c.Admin || c.User != "" && c.User == user }

func (c Caller) String() string {
	if c.Admin {
		return "admin"
	}
	return "user " + c.User
}

// adminOnly keeps a route from users.
func adminOnly[I, O any](handle func(context.Context, *I) (*O, error)) func(context.Context, *I) (*O, error) {
	return func(ctx context.Context, r *I) (*O, error) {
		if !callerOf(ctx).Admin {
			return nil, errAdminOnly()
		}
		return handle(ctx, r)
	}
}

func errAdminOnly() error { return huma.Error403Forbidden("only the admin may do this") }
