package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"relay/internal/server"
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
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		return server.Run(ctx, server.Options{ConfigPath: configPath(), Version: version, Logger: logger})
	}
	return cmd
}

// untilSignal returns a context that the first SIGINT or SIGTERM ends. The
// second has its default effect.
func untilSignal(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
