package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"relay/internal/job"
)

func newRequestsCommand() *cobra.Command {
	return newParentCommand("requests", "List, inspect and cancel jobs and sync calls",
		newListCommand("/api/v1/requests", "List jobs and sync calls, newest first", `  relay requests list --status failed --since 1h
  relay requests list --route resend-emails --status retrying --json`),
		newInspectCommand("requests"),
		&cobra.Command{
			Use:     "cancel ID",
			Short:   "Delete a job that is queued or retrying",
			Example: "  relay requests cancel " + exampleID,
			Args:    oneID,
			RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
				raw, err := c.post(cmd.Context(), requestPath(args[0])+"/cancel", nil, &object{})
				if err != nil {
					return err
				}
				return show(cmd, raw, func(w io.Writer) { fmt.Fprintf(w, "Cancelled %s.\n", args[0]) })
			}),
		},
	)
}

const exampleID = "01jg5w3k8e7xq2m4n6p9r0s1tv"

// oneID admits a valid id, which is then safe in a URL and on a terminal.
func oneID(cmd *cobra.Command, args []string) error {
	if err := oneArg("a request's id")(cmd, args); err != nil {
		return err
	}
	_, err := job.ParseID(args[0])
	return err
}

func requestPath(id string) string { return "/api/v1/requests/" + id }
