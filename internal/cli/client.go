package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice/internal/api"
	"sluice/internal/config"
	"sluice/internal/setting"
)

const tokenVariable = "SLUICE_TOKEN"

// readTimeout bounds a request that only reads. A backup or a replay answers
// when it is done, however long that takes.
const readTimeout = 30 * time.Second

// remote has the flags that say which Sluice a command talks to.
type remote struct {
	url string
	tls setting.TLS
}

func (r *remote) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&r.url, "url", "", "the console's `URL`, to reach another machine; the token is then read from "+tokenVariable)
	flags.StringVar(&r.tls.CA, "ca", "", "with --url, a PEM `FILE` of the authorities to trust")
	flags.StringVar(&r.tls.Cert, "cert", "", "a PEM `FILE` with a client certificate, if the console wants one")
	flags.StringVar(&r.tls.Key, "key", "", "the PEM `FILE` of that certificate's key")
}

// client calls the API of a running Sluice.
type client struct {
	url, token string
	http       *http.Client
	// dataDir is where the address was found, if it is on this machine.
	dataDir string
}

// calls is does for a command that needs the API.
func (a *app) calls(work func(cmd *cobra.Command, c *client, args []string) error) func(*cobra.Command, []string) error {
	return does(func(cmd *cobra.Command, args []string) error {
		c, err := a.client()
		if err != nil {
			return err
		}
		return work(cmd, c, args)
	})
}

func (a *app) client() (*client, error) {
	secure, err := a.remote.tls.Client("")
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = secure
	c := &client{
		url: strings.TrimRight(a.remote.url, "/"), token: strings.TrimSpace(os.Getenv(tokenVariable)), http: &http.Client{Transport: transport},
	}
	switch {
	case c.url == "":
		transport.Proxy = nil
		return c, c.findLocal(a.config, secure)
	case !strings.HasPrefix(c.url, "http://") && !strings.HasPrefix(c.url, "https://"):
		return nil, errors.New("--url must start with http:// or https://")
	case c.token == "":
		return nil, errors.New("--url needs a token; set " + tokenVariable + " to the content of admin.token, or for status read.token, in that Sluice's data directory")
	}
	return c, nil
}

// findLocal takes the address and token from the config's data directory.
func (c *client) findLocal(configPath string, secure *tls.Config) error {
	dir, err := config.DataDir(configPath, config.Options{})
	if err != nil {
		return err
	}
	address, err := api.ReadAddress(dir)
	if err != nil {
		return err
	}
	c.url, c.dataDir = address.URL, dir
	if address.Cert != "" {
		// The certificate names the machine as others see it, not as loopback. So
		// it is compared with the very one that the console was given.
		secure.InsecureSkipVerify = true //nolint:gosec // VerifyConnection is stricter
		secure.VerifyConnection = func(s tls.ConnectionState) error { return sameCertificate(address.Cert, s.PeerCertificates[0].Raw) }
	}
	c.token, err = api.ReadToken(dir)
	return err
}

func sameCertificate(file string, served []byte) error {
	rest, err := os.ReadFile(file)
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if bytes.Equal(block.Bytes, served) {
			return nil
		}
	}
	return cmp.Or(err, fmt.Errorf("its certificate is not the one in %s", file))
}

// open sends a request with in, if not nil, as its JSON body. The caller closes
// the response's body.
func (c *client) open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var sent bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&sent).Encode(in); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+api.Prefix+path, &sent)
	if err != nil {
		return nil, errors.New(setting.Redact(err.Error()))
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" && c.dataDir != "" && ctx.Err() == nil {
		return nil, api.NotRunning(c.dataDir) // A crash leaves the address behind.
	} else if err != nil {
		return nil, fmt.Errorf("no answer from Sluice at %s: %w; check that it is running", setting.Redact(c.url), errors.Unwrap(err))
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response.Body, nil
}

func (c *client) refusal(response *http.Response) error {
	const longest = 1 << 20
	var problem huma.ErrorModel
	if json.NewDecoder(io.LimitReader(response.Body, longest)).Decode(&problem) != nil || problem.Detail == "" {
		return fmt.Errorf("%s answers %s; check that this is the address of Sluice's console", setting.Redact(c.url), response.Status)
	}
	lines := []string{problem.Detail}
	for _, detail := range problem.Errors {
		lines = append(lines, detail.Location+": "+detail.Message)
	}
	return errors.New(strings.Join(lines, "\n"))
}

// call is open for a JSON response, which it decodes into out if that is not nil.
func (c *client) call(ctx context.Context, method, path string, in, out any) error {
	if method == http.MethodGet {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, readTimeout)
		defer cancel()
	}
	response, err := c.open(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer response.Close()
	if out == nil {
		return nil
	}
	return json.NewDecoder(response).Decode(out)
}

// eachPage hands on the items of a paged listing: all, or up to limit if that is above 0.
func eachPage[T any](ctx context.Context, c *client, path string, query url.Values, limit int, take func([]T) error) error {
	query.Set("limit", "1000")
	for left := limit; ; {
		var page api.Page[T]
		if err := c.call(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return err
		}
		if limit > 0 && len(page.Items) >= left {
			return take(page.Items[:left])
		}
		if err := take(page.Items); err != nil || page.Next == "" {
			return err
		}
		left -= len(page.Items)
		query.Set("after", page.Next)
	}
}

// list collects what eachPage gives.
func list[T any](ctx context.Context, c *client, path string, query url.Values, limit int) ([]T, error) {
	items := []T{}
	err := eachPage(ctx, c, path, query, limit, func(page []T) error {
		items = append(items, page...)
		return nil
	})
	return items, err
}
