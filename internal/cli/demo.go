package cli

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/config"
	"sluice/internal/engine"
	"sluice/internal/message"
)

//go:embed demo.yaml
var demoConfig string

const demoBanner = `Three simulated machines are reporting their temperature, and a rule switches the fan of a cabinet.
Ctrl-C stops the demo and removes its files.

  broker   mqtt://%s
  console  %s
           (this link signs in once; sluice console prints another)
  config   %s (edits take effect at once)
  user     demo, with the password %s, owns the cabinet and the fan

In another terminal:

  cd %q
  sluice status
  sluice pub plant/mine/telemetry '{"temp": 99}'
  sluice command send fan m1=1 --wait 5s

`

const readingInterval = 400 * time.Millisecond

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch Sluice work on simulated sensors and a fan; needs no config",
		Args:  asInUse,
		RunE: does(func(cmd *cobra.Command, _ []string) error {
			catchStop(cmd)
			dir, err := os.MkdirTemp("", "sluice-demo-")
			if err != nil {
				return err
			}
			defer func() { _ = os.RemoveAll(dir) }()
			return demo(cmd, filepath.Join(dir, "sluice.yaml"))
		}),
	}
}

func demo(cmd *cobra.Command, path string) error {
	const usualBroker, usualConsole = "127.0.0.1:1883", "127.0.0.1:8480"
	broker := freeAddress(cmd.Context(), usualBroker)
	text := strings.NewReplacer(usualBroker, broker, usualConsole, freeAddress(cmd.Context(), usualConsole)).Replace(demoConfig)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		return err
	}
	watcher := config.NewWatcher(path, config.Options{})
	cfg, err := config.Load(path, config.Options{})
	if err != nil {
		return err
	}
	logger := newLogger(cmd.ErrOrStderr(), "text", slog.LevelWarn)
	s, err := open(cmd, cfg, logger)
	if err != nil {
		return err
	}
	board, err := newDemoBoard(cmd.Context(), s.Engine().Devices())
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), demoBanner, broker, s.API().SignInLink(), path, board.password, filepath.Dir(path))
	return serve(cmd.Context(), s,
		func(ctx context.Context) { simulate(ctx, s.Engine(), logger) },
		func(ctx context.Context) {
			if err := board.run(ctx, broker); ctx.Err() == nil {
				logger.Warn("the simulated board has lost its connection", "error", err)
			}
		},
		func(ctx context.Context) { watcher.Run(ctx, func() { _, _ = s.Reload(ctx, false) }) },
	)
}

// freeAddress is the usual address if it is free, and else one with another port.
func freeAddress(ctx context.Context, usual string) string {
	for _, address := range []string{usual, "127.0.0.1:0"} {
		if l, err := new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil {
			defer l.Close()
			return l.Addr().String()
		}
	}
	return usual // and listening on it says what is wrong
}

// simulate publishes temperatures that swing, the boiler's in and out of alarm.
func simulate(ctx context.Context, e *engine.Engine, logger *slog.Logger) {
	machines := []struct {
		name        string
		mean, swing float64
	}{{"boiler", 74, 12}, {"press", 48, 5}, {"chiller", 6, 2}}
	tick := time.NewTicker(readingInterval)
	defer tick.Stop()
	for step := 0.0; ctx.Err() == nil; step++ {
		for _, m := range machines {
			temp := m.mean + m.swing*math.Sin(step/6) + rand.Float64()
			reading := message.Publication{Topic: "plant/" + m.name + "/telemetry", Payload: fmt.Appendf(nil, `{"temp": %.1f}`, temp), QoS: 1}
			if err := e.Publish(ctx, config.Local, reading); err != nil && ctx.Err() == nil {
				logger.Warn("a simulated reading was not published", "error", err)
			}
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
		}
	}
}
