package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"relay/admin"
)

func newDLQCommand() *cobra.Command {
	return newParentCommand("dlq", "Inspect, replay and discard dead jobs",
		newSummaryCommand(),
		newListCommand("/api/v1/dlq", "List dead jobs, newest first", `  relay dlq list --route resend-emails --status-code 503
  relay dlq list --dead-since 30m -q timeout`),
		newInspectCommand("dlq"),
		newReplayCommand("dlq"), newReplayAllCommand(),
		newDiscardCommand(), newDiscardAllCommand(),
		newExportCommand(),
	)
}

func newSummaryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "summary",
		Short:   "Count dead jobs by route and last status code",
		Example: "  relay dlq summary --dead-since 1h",
		Args:    cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			var reply struct{ Items []admin.Group }
			stop := startProgress(cmd, func() string { return "Counting" })
			raw, err := c.get(cmd.Context(), "/api/v1/dlq/summary"+query(cmd), &reply)
			stop()
			if err == nil && len(reply.Items) == 0 {
				err = c.checkRoute(cmd)
			}
			if err != nil {
				return err
			}
			return show(cmd, raw, func(w io.Writer) { printGroups(w, reply.Items) })
		}),
	}
	addFilterFlags(cmd)
	return cmd
}

func printGroups(w io.Writer, groups []admin.Group) {
	if len(groups) == 0 {
		fmt.Fprintln(w, "No dead jobs found.")
		return
	}
	t := newTable(w, "ROUTE", "STATUS CODE", "JOBS", "OUTCOME UNKNOWN")
	for _, g := range groups {
		cause := strings.TrimSpace(fmt.Sprint(g.StatusCode, " ", http.StatusText(g.StatusCode)))
		if g.NotAttempted {
			cause = "0 (not attempted)"
		} else if g.StatusCode == 0 {
			cause = "0 (no response)"
		}
		t.row(g.Route, cause, g.Count, g.OutcomeUnknown)
	}
	t.flush()
}
