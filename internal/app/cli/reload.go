package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"relay/internal/api"
)

func newReloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Apply the configuration file without dropping a call",
		Long: `Make the running relay read its configuration and secret files again, as SIGHUP
does. If the file is bad, the old configuration stays in force and this says why.`,
		Example: "  relay check && relay reload",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			return report(cmd, c, api.Post("/api/v1/reload", nil), func(w io.Writer, reply api.Reloaded) {
				fmt.Fprintln(w, "Reloaded.")
				if len(reply.RestartNeeded) > 0 {
					fmt.Fprintf(w, "These changes need a restart: %s\n", printable(strings.Join(reply.RestartNeeded, ", ")))
				}
			})
		}),
	}
}
