package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"relay/internal/api"
	"relay/internal/job"
)

func newDLQCommand() *cobra.Command {
	return newParentCommand("dlq", "Inspect, replay and discard dead jobs",
		searchCommand(&cobra.Command{
			Use: "summary", Short: "Count dead jobs by route and last status code", Example: "  relay dlq summary --dead-since 1h",
		}, "/api/v1/dlq/summary", "Counting", printGroups),
		newListCommand("/api/v1/dlq", "List dead jobs, newest first", `  relay dlq list --route resend-emails --status-code 503
  relay dlq list --dead-since 30m -q timeout`),
		newInspectCommand("dlq"),
		newReplayCommand("dlq"), newReplayAllCommand(),
		newDiscardCommand(), newDiscardAllCommand(),
		newExportCommand(),
	)
}

func printGroups(w io.Writer, groups api.Page[api.Group]) {
	if len(groups.Items) == 0 {
		fmt.Fprintln(w, "No dead jobs found.")
		return
	}
	t := newTable(w, "ROUTE", "STATUS CODE", "JOBS", "OUTCOME UNKNOWN")
	for _, g := range groups.Items {
		cause := job.DescribeCode(g.StatusCode)
		if g.NotAttempted {
			cause = "0 (not attempted)"
		} else if g.StatusCode == 0 {
			cause = "0 (no response)"
		}
		if g.Expired {
			cause += ", expired"
		}
		t.row(g.Route, cause, g.Count, g.OutcomeUnknown)
	}
	t.flush()
}
