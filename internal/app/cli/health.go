package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"relay/internal/api"
)

const probeTimeout = 5 * time.Second

func newHealthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Exit 0 if relay is alive; a container's liveness probe",
		Long: `Exit 0 if relay answers on its admin port, as it does from the moment it listens,
during recovery too. It needs no key and no flags: it finds the port as the server
does, from RELAY_ADMIN_LISTEN or the configuration file.`,
		Example: `  relay health
  relay health --ready`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			path := "/healthz"
			if flagIsOn(cmd, "ready") {
				path = "/readyz"
			}
			if c.localTLS != nil {
				// A certificate that has expired, or been renewed on disk, is no reason to
				// restart relay. The probe sends no secret and reads none.
				c.localTLS.InsecureSkipVerify, c.Key, c.Password = true, "", ""
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), probeTimeout)
			defer cancel()
			cmd.SetContext(ctx)
			return report(cmd, c, api.Get(path), func(w io.Writer, reply struct{ Status string }) { fmt.Fprintln(w, printable(reply.Status)) })
		}),
	}
	cmd.Flags().Bool("ready", false, "also fail during recovery and shutdown, as a readiness probe")
	return cmd
}
