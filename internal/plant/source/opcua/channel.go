package opcua

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"

	"sluice/internal/sleep"
)

// channel is one TCP connection with its secure channel.
type channel struct {
	secure  *uasc.SecureChannel
	timeout time.Duration
	// alive ends, with the cause, when the channel is of no more use. fail ends it.
	alive context.Context
	fail  context.CancelCauseFunc
	// closed is closed once the connection is.
	closed chan struct{}
}

// errClosed is the cause of a channel that Sluice has finished with.
var errClosed = errors.New("the connection was closed")

// tokenLifetime is how long the keys of a channel are used. gopcua renews them.
const tokenLifetime = time.Hour

func dial(ctx context.Context, url string, config *uasc.Config) (*channel, error) {
	ctx, cancel := context.WithTimeout(ctx, config.RequestTimeout)
	defer cancel()
	conn, err := uacp.Dial(ctx, url)
	if err != nil {
		return nil, err
	}
	errs := make(chan error, 16)
	config.Lifetime = uint32(tokenLifetime.Milliseconds())
	secure, err := uasc.NewSecureChannel(url, conn, config, errs)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	ch := &channel{secure: secure, timeout: config.RequestTimeout, closed: make(chan struct{})}
	ch.alive, ch.fail = context.WithCancelCause(context.Background())
	go ch.watch(conn, errs)
	err = ch.await(ctx, secure.Open)
	if err != nil {
		ch.close()
		return nil, err
	}
	return ch, nil
}

// watch closes the connection at its first fatal error, or after fail.
func (ch *channel) watch(conn *uacp.Conn, errs <-chan error) {
	defer close(ch.closed)
	for ch.alive.Err() == nil {
		select {
		case err := <-errs:
			if breaksChannel(err) {
				ch.fail(err)
			}
		case <-ch.alive.Done():
		}
	}
	if !errors.Is(context.Cause(ch.alive), errClosed) {
		// A write that waits in the kernel must not reach the equipment when the link is back.
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
	// Only this stops gopcua's reader, which would otherwise spin on the closed connection.
	_ = ch.secure.Close()
	_ = conn.Close()
}

// breaksChannel tells the errors of the connection from those of one answer. gopcua
// reports both in the same way, and marks most of the first kind only by their text.
func breaksChannel(err error) bool {
	return errors.Is(err, io.EOF) || errors.As(err, new(*uacp.Error)) || errors.As(err, new(*net.OpError)) ||
		errors.Is(err, ua.StatusBadSecurityChecksFailed) || strings.Contains(err.Error(), "sechan:")
}

func (ch *channel) close() {
	ch.fail(errClosed)
	<-ch.closed
}

// await runs one exchange. The channel ends if the server gives no answer. When ctx ends
// first, the exchange goes on unheeded until it is answered or the channel ends: gopcua
// skips a sequence number if it is cancelled while it sends, for which a server hangs up.
func (ch *channel) await(ctx context.Context, exchange func(context.Context) error) error {
	err := ctx.Err()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- exchange(ch.alive) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF):
		sleep.For(ch.alive, time.Second) // The server may have said why it hung up, which watch finds.
		ch.fail(err)
	case errors.Is(err, ua.StatusBadTimeout) || breaksChannel(err):
		ch.fail(err)
	}
	if ch.alive.Err() != nil {
		return context.Cause(ch.alive)
	}
	return err
}

// exchange sends a request and gives its answer. The token is nil outside a session.
func exchange[R ua.Response](
	ctx context.Context, ch *channel, token *ua.NodeID, timeout time.Duration, request ua.Request,
) (R, error) {
	var response, none R
	err := ch.await(ctx, func(ctx context.Context) error {
		return ch.secure.SendRequestWithTimeout(ctx, request, token, timeout, func(r ua.Response) error {
			var ok bool
			response, ok = r.(R)
			if !ok {
				return fmt.Errorf("the server answered with %T", r)
			}
			return nil
		})
	})
	if err != nil {
		return none, err
	}
	return response, nil
}
