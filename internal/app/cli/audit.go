package cli

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"relay/internal/api"
	"relay/internal/observe/audit"
)

func newAuditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "List admin actions and sign-ins, newest first",
		Example: "  relay audit --limit 20",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			return report(cmd, c, api.Get("/api/v1/audit"+query(cmd)), func(w io.Writer, p api.Page[audit.Entry]) {
				printPage(w, p, []any{"TIME", "ACTOR", "FROM", "ACTION", "ROUTE", "COUNT", "SELECTED"}, func(e audit.Entry) []any {
					var selected []byte
					if e.Selection != nil {
						selected, _ = json.Marshal(e.Selection) // it came as JSON
					}
					return []any{timestamp(&e.Time), e.Actor, e.Address, e.Action, e.Route, e.Count, shorten(string(selected), 100)}
				})
			})
		}),
	}
	addPageFlags(cmd)
	return cmd
}
