package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"relay/internal/api"
)

func newEraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase",
		Short: "Remove the requests that match, in every state, and their bytes from the disk",
		Long: `Remove the requests that match, in every state, with their responses and callbacks,
and rewrite the data folder's logs without their bytes. It first shows how many
there are, and asks. At the end it names what it does not reach.
After an interruption, run it again.`,
		Example: `  relay erase --tenant acme --dry-run
  relay erase --text ana@example.com`,
	}
	cmd.Flags().Bool("all", false, "erase every request; needed when there is no filter")
	markFields(cmd, "all")
	return bulkAction{
		path: "/api/v1/erase", verb: "erase", doing: "Erasing", status: "erased", jobs: allRequests, evenForNone: true,
		done: func(reply api.BulkResult) string {
			return "Erased " + counted(reply.Count, "request") + "." + notCovered(reply.NotCovered)
		},
	}.deleteAll(cmd)
}

func newRekeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rekey",
		Short: "Rewrite all that is stored under the first encryption key",
		Long: `Have the running relay rewrite whatever is in clear, or under an older key, with the
first of the storage.encryption_keys that it was started with. Jobs flow meanwhile.
At the end it names what it does not reach.
After an interruption, run it again. In a fleet, run it on each relay.`,
		Example: "  relay rekey",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			var reply api.Rekeyed
			raw, err := c.postWithProgress(cmd, "/api/v1/rekey", nil, &reply, func(ctx context.Context) string {
				return "Rekeying" + c.upkeepProgress(ctx, "rekey")
			})
			if err != nil {
				return err
			}
			return show(cmd, raw, func(w io.Writer) {
				fmt.Fprintln(w, "Rekeyed. This relay needs no key but the first."+notCovered(reply.NotCovered))
			})
		}),
	}
}

func notCovered(copies []string) string {
	if len(copies) == 0 {
		return ""
	}
	return "\nThat does not cover:\n  " + strings.Join(copies, "\n  ")
}

// upkeepProgress says how far the server has got with an action, such as ": the request log, 40%".
func (c *client) upkeepProgress(ctx context.Context, action string) string {
	var reply api.List[api.Progress]
	_, _ = c.Call(ctx, api.Get("/api/v1/upkeep"), &reply) // without it, the progress is only the time so far
	for _, item := range reply.Items {
		if item.Action == action && item.Total > 0 {
			return fmt.Sprintf(": %s, %d%%", item.Stage, 100*item.Done/item.Total)
		}
	}
	return ""
}
