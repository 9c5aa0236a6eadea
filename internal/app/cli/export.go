package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/spf13/cobra"

	"relay/internal/api"
)

func newExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the dead jobs that match as JSON Lines, oldest first",
		Long: `Print the whole record of each dead job that matches, one JSON object a line, oldest
first. It exits 1 if the export is cut off. Secrets are masked, so it is not a backup.`,
		Example: `  relay dlq export --route resend-emails > dead.jsonl
  relay dlq export | jq -r .last_error | sort | uniq -c`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			var count atomic.Int64
			if !isTerminal(cmd.OutOrStdout()) {
				defer startProgress(cmd, func() string { return "Exported " + counted(int(count.Load()), "job") })()
			}
			resp, err := c.Open(cmd.Context(), api.Get("/api/v1/dlq/export"+query(cmd)))
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			return copyLines(cmd.OutOrStdout(), resp.Body, &count)
		}),
	}
	addFilterFlags(cmd)
	cmd.Flags().Int("limit", 0, "only the oldest `N` of those that match (default all)")
	markFields(cmd, "limit")
	return cmd
}

// copyLines copies only whole lines, so that even a cut-off export parses.
func copyLines(dst io.Writer, src io.Reader, count *atomic.Int64) error {
	in, out := bufio.NewReaderSize(src, 64<<10), bufio.NewWriterSize(dst, 64<<10)
	for {
		line, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return out.Flush()
		}
		if err != nil {
			cut := fmt.Errorf("the export is incomplete: it broke off after %s (%w); relay's log has the cause", counted(int(count.Load()), "job"), err)
			return errors.Join(cut, out.Flush())
		}
		if _, err := out.Write(printableJSON(line)); err != nil {
			return err
		}
		count.Add(1)
	}
}
