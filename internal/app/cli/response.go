package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"relay/internal/api"
	"relay/internal/job"
)

// longestWait is the most that the server holds one reply for.
const longestWait = time.Minute

func newResponseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "response ID",
		Short: "Print the response that a route with keep_ms has kept for a job",
		Long: `Print the body of the response that is kept for a job, unmasked. It exits 1 if there
is none, and after printing one that is not a 2xx or was cut at max_response_bytes.`,
		Example: fmt.Sprintf("  relay requests response %s --wait 10m > answer.json", exampleID),
		Args:    oneID,
	}
	wait := cmd.Flags().Duration("wait", 0, "wait up to this `TIME`, such as 30s or 2h, for the job to end")
	include := cmd.Flags().BoolP("include", "i", false, "print the status and the headers first")
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client, args []string) error {
		if *wait < 0 {
			return usagef("--wait cannot be negative")
		}
		stop := startProgress(cmd, func() string { return "Waiting for the job" })
		resp, err := c.awaitResponse(cmd.Context(), args[0], time.Now().Add(*wait))
		stop()
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		switch err := printResponse(cmd.OutOrStdout(), resp, *include); {
		case err != nil:
			return fmt.Errorf("the response is incomplete: %w", err)
		case resp.Header.Get("X-Relay-Truncated") == "true":
			return errors.New("the response is incomplete: relay cut it at the route's max_response_bytes")
		case resp.StatusCode/100 != 2:
			return fmt.Errorf("the upstream answered %s", job.DescribeCode(resp.StatusCode))
		}
		return nil
	})
	return ignoreFlags(cmd, "json")
}

// awaitResponse asks for the kept response until the job has ended or the deadline has passed.
func (c *client) awaitResponse(ctx context.Context, id string, deadline time.Time) (*http.Response, error) {
	for {
		wait := min(max(time.Until(deadline), 0), longestWait)
		path := fmt.Sprintf("/api/v1/jobs/%s/response?wait_ms=%d", id, wait.Milliseconds())
		resp, err := c.Open(ctx, api.Request{Method: http.MethodGet, Path: path, Upstreams: true})
		if api.Refusal(err).Code != "not_finished" || time.Now().After(deadline) {
			return resp, err
		}
		time.Sleep(100 * time.Millisecond) // a relay that is shutting down answers at once
	}
}

// printResponse gives a file or a pipe the body's very bytes, and a terminal printable text.
func printResponse(w io.Writer, resp *http.Response, withHeaders bool) error {
	if withHeaders {
		var head strings.Builder
		_ = resp.Header.Write(&head) // into memory
		fmt.Fprintf(w, "%s\n%s\n", job.DescribeCode(resp.StatusCode), printableLines(strings.ReplaceAll(head.String(), "\r\n", "\n")))
	}
	if !isTerminal(w) {
		_, err := io.Copy(w, resp.Body)
		return err
	}
	for body := bufio.NewReader(resp.Body); ; {
		text, err := body.ReadString('\n')
		fmt.Fprint(w, printableLines(text))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
