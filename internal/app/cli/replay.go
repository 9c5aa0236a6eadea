package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"relay/internal/api"
	"relay/internal/job"
)

func newReplayCommand(parent string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay ID",
		Short: "Requeue one dead job, or resend a delivered one, edited if you like",
		Long: `Requeue one dead job with all its attempts to spend. It keeps its idempotency key,
unless you change its body and set no key yourself.

With --resend, a delivered job that its route has kept is sent again, as a new job.`,
		Example: fmt.Sprintf(`  relay %s replay %s
  relay %[1]s replay %[2]s --body-file fixed.json -H 'X-Api-Version: 2'
  relay %[1]s replay %[2]s --resend`, parent, exampleID),
		Args: oneID,
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			edit, err := fieldsAndHeaders(cmd)
			if err != nil {
				return err
			}
			if err := setBody(cmd, edit); err != nil {
				return err
			}
			return report(cmd, c, api.Post(requestPath(args[0])+"/replay", edit), func(w io.Writer, reply api.Replayed) {
				done := "Requeued"
				if !reply.OriginalID.IsZero() {
					done = "Queued a copy as"
				}
				fmt.Fprintf(w, "%s %s. To follow it: relay requests inspect %[2]s\n", done, reply.ID)
			})
		}),
	}
	addHeaderFlag(cmd)
	cmd.Flags().String("body", "", "replace the body with this `TEXT`")
	cmd.Flags().String("body-file", "", "replace the body with the text in `FILE`; - is standard input")
	cmd.Flags().Bool("resend", false, "if the job is delivered and kept, make a new job of it")
	markFields(cmd, "resend")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
	return cmd
}

func newReplayAllCommand() *cobra.Command {
	var rate float64
	cmd := &cobra.Command{
		Use:   "replay-all",
		Short: "Requeue the dead jobs that match, oldest first",
		Long: `Requeue the dead jobs that match, oldest first, each once. It first shows how many
there are, and how many have an unknown outcome, and asks. It passes over jobs that
have expired, and those of a disabled or deleted endpoint.`,
		Example: `  relay dlq replay-all --route resend-emails --dead-since 1h --dry-run
  relay dlq replay-all --route resend-emails --status-code 503 --rate-per-second 50
  relay dlq replay-all --status-code 401 -H "Authorization: Bearer $NEW_TOKEN" -y`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			body, err := fieldsAndHeaders(cmd)
			if err != nil {
				return err
			}
			return bulkAction{
				path: "/api/v1/dlq/replay", verb: "requeue", doing: "Requeuing", status: "requeued", jobs: deadJobs,
				risk: "a replay may repeat what the upstream has done",
				done: func(reply api.BulkResult) string {
					return strings.Join(append([]string{requeuedText(reply.Count, rate)}, passedOver(reply.PassedOver)...), "\n")
				},
			}.run(cmd, c, body)
		}),
	}
	addBulkFlags(cmd)
	cmd.Flags().Float64Var(&rate, "rate-per-second", 0, "spread the jobs out to `N` a second (default all at once)")
	cmd.Flags().Bool("include-expired", false, "also requeue the jobs whose X-Relay-Expires-At has passed")
	markFields(cmd, "rate-per-second", "include-expired")
	addHeaderFlag(cmd)
	return cmd
}

func requeuedText(count int, rate float64) string {
	text := "Requeued " + counted(count, "job")
	if count == 0 {
		return text + "."
	}
	if rate > 0 {
		text += ", due over the next " + roughly(time.Duration(min(float64(count)/rate, job.MaxDelay.Seconds())*float64(time.Second)))
	}
	return text + ". To watch them drain: relay status"
}

func addHeaderFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayP("header", "H", nil, "set a header, as `'NAME: VALUE'`; an empty value deletes it; may be repeated")
}

// fieldsAndHeaders is fields, with what --header gives.
func fieldsAndHeaders(cmd *cobra.Command) (object, error) {
	body, headers := fields(cmd), map[string]string{}
	lines, _ := cmd.Flags().GetStringArray("header") // none, for a command without the flag
	for _, line := range lines {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return nil, usagef("--header needs a colon, as in 'NAME: VALUE'") // the text may be a secret
		}
		headers[name] = strings.TrimSpace(value)
		body["headers"] = headers
	}
	return body, nil
}

func setBody(cmd *cobra.Command, edit object) (err error) {
	var body []byte
	switch path := flagText(cmd, "body-file"); {
	case cmd.Flag("body").Changed:
		body = []byte(flagText(cmd, "body"))
	case !cmd.Flag("body-file").Changed:
		return nil
	case path == "-":
		body, err = io.ReadAll(cmd.InOrStdin())
	default:
		body, err = os.ReadFile(path)
	}
	if err != nil {
		return fmt.Errorf("read the new body: %w", err)
	}
	if !utf8.Valid(body) {
		return usagef("an edited body must be UTF-8 text; submit a new job for binary data")
	}
	edit["body"] = string(body)
	return nil
}
