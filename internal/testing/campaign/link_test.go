//go:build linux

package campaign_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// link is a way to a server that can be spoiled.
type link struct {
	t     *testing.T
	proxy *toxiproxy.Proxy
}

func startLink(t *testing.T, server string) *link {
	t.Helper()
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(api, "link", "127.0.0.1:0", server)
	must(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	return &link{t, proxy}
}

// spoil adds a toxic to one direction: upstream is toward the server.
func (l *link) spoil(direction, kind, attributes string) (mend func()) {
	l.t.Helper()
	toxic, err := l.proxy.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": {%s}}`, kind, direction, attributes)))
	must(l.t, err)
	return func() { must(l.t, l.proxy.Toxics.RemoveToxic(context.Background(), toxic.Name)) }
}
