package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/VictoriaMetrics/metrics"
	"github.com/spf13/cobra"

	"relay/internal/app/server"
	"relay/internal/config"
	"relay/internal/observe/logwriter"
)

func newServeCommand(version string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run relay until SIGINT or SIGTERM",
		Long: `Run relay. SIGHUP reloads the configuration. SIGINT or SIGTERM starts a graceful
shutdown, and a second one ends the process at once, which loses no accepted job.`,
		Example: `  relay serve --config /etc/relay/relay.toml
  RELAY_LISTEN=127.0.0.1:9000 RELAY_DATA_DIR=/var/lib/relay relay serve`,
		Args: cobra.NoArgs,
	}
	configPath := addConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		set := metrics.NewSet()
		shieldFromLog(cmd, set)
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		warnOfIgnoredFlags(cmd, clientFlags...)

		var settings logwriter.Settings
		logger := logwriter.NewLogger(cmd.ErrOrStderr(), &settings)
		slog.SetDefault(logger) // where libraries complain
		err := server.Run(ctx, server.Options{
			ConfigPath: configPath(), Version: version, Logger: logger, Metrics: set,
			Configured: func(cfg *config.Config) {
				settings.JSON.Store(cfg.Log.Format == "json")
				settings.Level.Set(cfg.Log.Level)
			},
		})
		if err != nil && settings.JSON.Load() {
			logger.Error("failed", "error", err)
			return errLogged
		}
		return err
	}
	return cmd
}

// shieldFromLog sees to it that nothing which befalls standard error can stop or
// end the process. Main closes the writer, after the last error has been printed.
func shieldFromLog(cmd *cobra.Command, set *metrics.Set) {
	// A write to a closed pipe raises the first, and one to a terminal from the background may raise the second.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTOU)
	cmd.SetErr(logwriter.New(cmd.ErrOrStderr(), set))
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The
// second has its default effect.
func untilSignal(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
