package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/message"
	"sluice/internal/mqtt/connection"
	"sluice/internal/setting"
)

// brokerFlags are those that pub and sub share.
type brokerFlags struct {
	connection string
	qos        byte
}

func (f *brokerFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.connection, "connection", "", "the connection's `NAME`, if there are several")
	cmd.Flags().Uint8VarP(&f.qos, "qos", "q", 1, "the `QOS`: 0, 1 or 2")
}

// checks validates the QoS, and the first argument as a topic or filter.
func (f *brokerFlags) checks(valid func(string) error) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if f.qos > 2 {
			return fmt.Errorf("--qos cannot be %d; use 0, 1 or 2", f.qos)
		}
		return valid(args[0])
	}
}

// endpoint is how pub and sub reach a broker: directly, or through the API.
type endpoint interface {
	publish(ctx context.Context, m api.Message) error
	// listen calls got until ctx ends.
	listen(ctx context.Context, filter string, qos byte, got func(api.Message)) error
}

// endpoint dials an outside broker itself, which needs no running Sluice. It goes
// through the API for the embedded broker, for --url, and for a config that does
// not load here, as when its variables are set only for the service.
func (a *app) endpoint(ctx context.Context, name string) (endpoint, error) {
	var unloaded error
	if a.remote.url == "" {
		var cfg *config.Config
		cfg, unloaded = a.load()
		if unloaded == nil {
			var err error
			name, err = chooseConnection(connectionNames(cfg), name)
			if err != nil {
				return nil, err
			}
			if c, outside := cfg.Connections.Get(name); outside {
				return direct{name, connection.New(&c.Config, connection.Options{Name: name, Passing: true})}, nil
			}
		}
	}
	c, err := a.client()
	if err != nil {
		return nil, cmp.Or(unloaded, err)
	}
	if name == "" {
		var status engine.Status
		if err := c.call(ctx, http.MethodGet, "/status", nil, &status); err != nil {
			return nil, err
		}
		name, err = chooseConnection(slices.Sorted(maps.Keys(status.Connections)), "")
		if err != nil {
			return nil, err
		}
	}
	return relayed{c, "/connections/" + url.PathEscape(name) + "/messages"}, nil
}

func connectionNames(cfg *config.Config) []string {
	names := cfg.Connections.Names()
	if cfg.Broker != nil {
		names = append(names, config.Local)
	}
	return names
}

// chooseConnection checks name, or gives the only one of names if it is empty.
func chooseConnection(names []string, name string) (string, error) {
	if name == "" && len(names) > 1 {
		return "", fmt.Errorf("there are several connections; with --connection, %s", setting.Suggest("", names, ""))
	}
	k := setting.NewChecker("")
	k.Declare("connection", names...)
	k.Connection(&name, setting.Pos{})
	return name, k.Err()
}

type direct struct {
	name string
	to   *connection.Connection
}

func (d direct) publish(ctx context.Context, m api.Message) error {
	p, err := m.Publication()
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { _ = d.to.Run(ctx) }) // Ready gives its failures
	err = d.to.Ready(ctx)
	if err == nil {
		report := d.to.Publish(ctx, []message.Publication{p})
		err = report.Err
		if len(report.Refused) > 0 {
			err = report.Refused[0].Err
		}
	}
	return d.named(err)
}

func (d direct) listen(ctx context.Context, filter string, qos byte, got func(api.Message)) error {
	return d.named(d.to.Listen(ctx, filter, qos, func(m *message.Message) { got(api.MessageOf(m)) }))
}

func (d direct) named(err error) error {
	if err != nil {
		return fmt.Errorf("connection %s: %w", d.name, err)
	}
	return nil
}

type relayed struct {
	*client
	path string
}

func (r relayed) publish(ctx context.Context, m api.Message) error {
	return r.call(ctx, http.MethodPost, r.path, m, nil)
}

// listen reads server-sent events, whose data the API puts on one line each.
func (r relayed) listen(ctx context.Context, filter string, qos byte, got func(api.Message)) error {
	query := url.Values{"filter": {filter}, "qos": {fmt.Sprint(qos)}}
	stream, err := r.open(ctx, http.MethodGet, r.path+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	defer stream.Close()
	for lines := bufio.NewReader(stream); ; {
		line, err := lines.ReadBytes('\n')
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return errors.New("the stream has ended; Sluice has stopped, or this side did not keep up")
		}
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		if !isData {
			continue
		}
		var event struct {
			api.Message
			api.Failure
		}
		if err := json.Unmarshal(data, &event); err != nil {
			return err
		} else if event.Error != "" {
			return errors.New(event.Error)
		}
		got(event.Message)
	}
}
