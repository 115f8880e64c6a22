package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	process "sluice/internal/app"
	"sluice/internal/config"
	"sluice/internal/engine"
)

// stopLimit keeps a stop under 10 s whatever hangs. Giving up loses nothing: it
// is no worse than a crash.
const stopLimit = 9500 * time.Millisecond

type runFlags struct {
	watch   bool
	format  string
	level   slog.Level
	profile string
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the config",
		Long: "Run the config until SIGTERM or Ctrl-C, which stop Sluice within 10 s with nothing lost.\n" +
			"SIGHUP, --watch and `sluice reload` read the config again; one with a mistake or a failing test changes nothing.",
		Args: asInUse,
		PreRunE: func(*cobra.Command, []string) error {
			if f.format != "text" && f.format != "json" {
				return fmt.Errorf("--log-format cannot be %q; use text or json", f.format)
			}
			return nil
		},
		RunE: does(func(cmd *cobra.Command, _ []string) error { return a.run(cmd, f) }),
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.watch, "watch", false, "reload when the config or a file that it includes changes")
	flags.StringVar(&f.format, "log-format", "text", "the `FORMAT` of the log: text or json")
	flags.TextVar(&f.level, "log-level", slog.LevelInfo, "the least `LEVEL` to log: debug, info, warn or error")
	flags.StringVar(&f.profile, "cpuprofile", "", "write a CPU profile to `FILE`")
	flags.Lookup("cpuprofile").Hidden = true
	return cmd
}

func (a *app) run(cmd *cobra.Command, f runFlags) error {
	// Both come before the config is read, so that no edit and no signal is missed.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	var watcher *config.Watcher
	if f.watch {
		watcher = config.NewWatcher(a.config, config.Options{})
	}

	cfg, err := a.load()
	if err != nil {
		return err
	}
	catchStop(cmd)
	if f.profile != "" {
		stop, err := startProfile(f.profile)
		if err != nil {
			return err
		}
		defer stop()
	}
	logger := newLogger(cmd.ErrOrStderr(), f.format, f.level)
	s, err := open(cmd, cfg, logger)
	if err != nil {
		return err
	}
	logger.Info("sluice is running", "version", buildVersion(), "pid", os.Getpid(), "console", s.API().URL(), "data_dir", cfg.DataDir,
		"config_hash", cfg.Hash())
	// The link is a secret, and anywhere but on a terminal it would be kept in a log.
	if term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprintf(cmd.ErrOrStderr(), "\nOpen the console with this link, which works once: %s\n\n", s.API().SignInLink())
	}
	err = serve(cmd.Context(), s, func(ctx context.Context) {
		notify(ctx, logger, "READY=1")
		for {
			select {
			case <-hangups:
				_, _ = s.Reload(ctx, false) // which logs the outcome
			case <-ctx.Done():
				notify(context.WithoutCancel(ctx), logger, "STOPPING=1")
				return
			}
		}
	}, func(ctx context.Context) {
		if watcher != nil {
			watcher.Run(ctx, func() { _, _ = s.Reload(ctx, false) })
		}
	})
	if err == nil {
		logger.Info("sluice has stopped")
	}
	return err
}

func open(cmd *cobra.Command, cfg *config.Config, logger *slog.Logger) (*process.App, error) {
	return process.Open(cmd.Context(), cfg, process.Options{
		Engine:  engine.Options{Logger: logger, Stdout: cmd.OutOrStdout(), OwnsProcess: true},
		Version: buildVersion(),
	})
}

// serve runs s, and some tasks beside it, until ctx ends or s fails.
func serve(ctx context.Context, s *process.App, beside ...func(context.Context)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1+len(beside))
	go func() {
		defer cancel()
		ended <- s.Run(ctx)
	}()
	for _, task := range beside {
		go func() {
			task(ctx)
			ended <- nil
		}()
	}
	<-ctx.Done()
	var failure error
	limit := time.After(stopLimit)
	for range cap(ended) {
		select {
		case err := <-ended:
			failure = errors.Join(failure, err)
		case <-limit:
			return errors.New("the stop was cut short after 10 s; what was under way is on disk, and goes on at the next start")
		}
	}
	return failure
}

func newLogger(w io.Writer, format string, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// notify tells systemd of a change of state, as sd_notify(3) describes.
func notify(ctx context.Context, logger *slog.Logger, state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unixgram", socket)
	if err == nil {
		_, err = io.WriteString(conn, state)
		err = errors.Join(err, conn.Close())
	}
	if err != nil {
		logger.Warn("systemd could not be notified", "error", err)
	}
}

func startProfile(path string) (stop func(), err error) {
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() {
		pprof.StopCPUProfile()
		_ = f.Close()
	}, nil
}
