package service

import (
	"context"

	"sluice/internal/message"
)

// Reply takes the response to a call that succeeded, which is valid only until
// it returns. If it fails, so does the call, with that error.
type Reply func(ctx context.Context, call *message.Call, response []byte) error

type contentTypeKey struct{}

// WithContentType gives the context for a Reply whose response has this Content-Type.
func WithContentType(ctx context.Context, contentType string) context.Context {
	return context.WithValue(ctx, contentTypeKey{}, contentType)
}

// ContentType gives that of the response from a Reply's context. It is empty if the service has none.
func ContentType(ctx context.Context) string {
	contentType, _ := ctx.Value(contentTypeKey{}).(string)
	return contentType
}

// MaxResponse is the size of the largest response that is handed to a Reply.
const MaxResponse = 16 << 20
