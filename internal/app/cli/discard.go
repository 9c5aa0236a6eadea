package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"relay/internal/api"
	"relay/internal/job"
)

const discardPath = "/api/v1/dlq/discard"

func newDiscardCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "discard ID",
		Short:   "Delete one dead job for good",
		Example: "  relay dlq discard " + exampleID,
		Args:    oneID,
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			var reply api.BulkResult
			raw, err := c.Call(cmd.Context(), api.Post(discardPath, object{"ids": args}), &reply)
			if err != nil {
				return err
			}
			if reply.Count == 0 {
				var r job.Record
				if _, err := c.Call(cmd.Context(), api.Get(requestPath(args[0])), &r); err != nil {
					return err
				}
				return fmt.Errorf("request %s has status %s; only a job in the DLQ can be discarded", r.ID, r.Status)
			}
			return show(cmd, raw, func(w io.Writer) { fmt.Fprintf(w, "Discarded %s.\n", args[0]) })
		}),
	}
}

func newDiscardAllCommand() *cobra.Command {
	return bulkAction{
		path: discardPath, verb: "discard", doing: "Discarding", status: "discarded", jobs: deadJobs,
		done: func(reply api.BulkResult) string { return "Discarded " + counted(reply.Count, "job") + "." },
	}.deleteAll(&cobra.Command{
		Use:   "discard-all",
		Short: "Delete the dead jobs that match, for good",
		Long: `Delete the dead jobs that match, for good; with no filter, all of them. It first
shows how many there are, and how many have an unknown outcome, and asks.`,
		Example: `  relay dlq discard-all --route resend-emails --status-code 422
  relay dlq discard-all --dead-until 720h -y`,
	})
}
