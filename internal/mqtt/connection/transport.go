package connection

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// stream is a byte stream to a broker.
type stream struct {
	io.ReadWriter
	// cut closes it at once, with no goodbye that could block.
	cut func() error
}

func (c *Config) open(ctx context.Context, a address) (stream, error) {
	var secure *tls.Config
	if a.secure() {
		var err error
		if secure, err = c.TLS.Client(a.host); err != nil {
			return stream{}, err
		}
	}
	if a.webSocket() {
		return openWebSocket(ctx, a, secure)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", a.hostPort())
	if err != nil {
		return stream{}, err
	}
	if secure == nil {
		return stream{conn, conn.Close}, nil
	}
	client := tls.Client(conn, secure)
	if err := client.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return stream{}, err
	}
	return stream{client, conn.Close}, nil
}

func openWebSocket(ctx context.Context, a address, secure *tls.Config) (stream, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure}
	defer transport.CloseIdleConnections()
	client := &http.Client{
		Transport: transport,
		// The password must not follow a redirect to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	options := &websocket.DialOptions{HTTPClient: client, Subprotocols: []string{"mqtt"}}
	socket, response, err := websocket.Dial(ctx, a.String()+a.resource, options) //nolint:bodyclose // Dial closes it.
	if err != nil {
		if response != nil && response.StatusCode != http.StatusSwitchingProtocols {
			err = fmt.Errorf("the server answered HTTP %s, not with a WebSocket; check the url's path and port", response.Status)
		}
		return stream{}, err
	}
	return stream{websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), socket.CloseNow}, nil
}
