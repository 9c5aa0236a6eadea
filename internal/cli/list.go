package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"relay/internal/job"
)

type recordPage struct {
	Items      []job.Record `json:"items"`
	Total      int          `json:"total"`
	NextCursor string       `json:"next_cursor"`
}

// newListCommand returns the list command for one of the API's two lists.
func newListCommand(path, short, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: short, Example: example, Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			var page recordPage
			stop := startProgress(cmd, func() string { return "Searching" })
			raw, err := c.get(cmd.Context(), path+query(cmd), &page)
			stop()
			if err == nil && page.Total == 0 {
				err = c.checkRoute(cmd)
			}
			if err != nil {
				return err
			}
			return show(cmd, raw, page.print)
		}),
	}
	addFilterFlags(cmd)
	cmd.Flags().Int("limit", 50, "show at most `N`, up to 1000")
	cmd.Flags().String("cursor", "", "go on from the `CURSOR` that the page before ended with")
	markFields(cmd, "limit", "cursor")
	return cmd
}

func (p *recordPage) print(w io.Writer) {
	if len(p.Items) == 0 {
		fmt.Fprintln(w, "Nothing found.")
		return
	}
	t := newTable(w, "ID", "CREATED", "ROUTE", "STATUS", "REQUEST", "ATTEMPTS", "LAST RESULT")
	for _, r := range p.Items {
		t.row(r.ID, timestamp(&r.CreatedAt), r.Route, statusText(r), shorten(requestLine(r), 40),
			r.AttemptCount, shorten(resultText(r.LastStatusCode, r.LastError), 60))
	}
	t.flush()
	if p.NextCursor != "" {
		fmt.Fprintf(w, "\n%d of %d. For the next page, add: --cursor %s\n", len(p.Items), p.Total, printable(p.NextCursor))
	}
}
