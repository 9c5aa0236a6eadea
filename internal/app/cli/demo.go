package cli

import (
	"github.com/spf13/cobra"

	"relay/internal/app/demo"
)

func newDemoCommand(version string) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run relay with a bundled flaky upstream and sample traffic",
		Long: `Run relay in a temporary folder, with a bundled flaky upstream and sample traffic,
until Ctrl-C. It needs no configuration and calls no outside host.`,
		Example: `  relay demo
  RELAY_LISTEN=127.0.0.1:9080 RELAY_ADMIN_LISTEN=127.0.0.1:9081 relay demo`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			return demo.Run(ctx, cmd.OutOrStdout(), version)
		},
	}
}
