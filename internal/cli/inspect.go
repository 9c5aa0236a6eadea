package cli

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"relay/internal/job"
)

// maxShownBytes keeps a large body from burying the rest of a record.
const maxShownBytes = 16 << 10

func newInspectCommand(parent string) *cobra.Command {
	return &cobra.Command{
		Use:     "inspect ID",
		Short:   "Show a request with its attempts, the last response and the payload",
		Example: fmt.Sprintf("  relay %s inspect %s\n  relay %[1]s inspect %[2]s --json | jq -r .body", parent, exampleID),
		Args:    oneID,
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			var r job.Record
			raw, err := c.get(cmd.Context(), requestPath(args[0]), &r)
			if err != nil {
				return err
			}
			return show(cmd, raw, func(w io.Writer) {
				printFacts(w, r)
				printAttempts(w, r.Attempts)
				printPayload(w, r)
			})
		}),
	}
}

func printFacts(w io.Writer, r job.Record) {
	outcome := ""
	if r.OutcomeUnknown && r.Status != job.Delivered {
		outcome = "unknown: an attempt was sent and got no response, so the upstream may have acted on it"
	}
	t := newTable(w)
	for _, fact := range [][2]string{
		{"ID", r.ID.String()},
		{"Route", fmt.Sprintf("%s (%s)", r.Route, r.Mode)},
		{"Request", requestLine(r)},
		{"Status", statusText(r)},
		{"Outcome", outcome},
		{"Order key", r.OrderKey},
		{"Created", timestamp(&r.CreatedAt)},
		{"Next attempt", timestamp(r.NextAttemptAt)},
		{"Died", timestamp(r.DeadAt)},
	} {
		if fact[1] != "" {
			t.row(fact[0], fact[1])
		}
	}
	t.flush()
}

func printAttempts(w io.Writer, attempts []job.Attempt) {
	if len(attempts) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w, "ATTEMPT", "STARTED", "TOOK", "RESULT")
	for _, a := range attempts {
		t.row(a.Number, timestamp(&a.StartedAt), time.Duration(a.DurationMs)*time.Millisecond, resultText(a.StatusCode, a.Error))
	}
	t.flush()
	printSection(w, "Last response", attempts[len(attempts)-1].ResponseBody)
}

func printPayload(w io.Writer, r job.Record) {
	var headers strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		fmt.Fprintln(&headers, printable(name+": "+r.Headers[name]))
	}
	printSection(w, "Headers", headers.String())

	size := len(r.BodyBase64)
	if r.Body != nil {
		size = len(*r.Body)
		printSection(w, "Body", (*r.Body)[:min(size, maxShownBytes)])
	} else {
		printSection(w, "Body (binary)", hex.Dump(r.BodyBase64[:min(size, maxShownBytes)]))
	}
	if size > maxShownBytes {
		fmt.Fprintf(w, "\nThat is the first %d of %d bytes; --json has them all.\n", maxShownBytes, size)
	}
}

// printSection indents text, so that none of its lines can pass for relay's own.
func printSection(w io.Writer, title, text string) {
	if text == "" {
		return
	}
	fmt.Fprintf(w, "\n%s\n", title)
	for line := range strings.Lines(printableLines(text)) {
		fmt.Fprintf(w, "  %s\n", strings.TrimSuffix(line, "\n"))
	}
}

func requestLine(r job.Record) string { return r.Method + " " + cmp.Or(r.Path, "/") }

func statusText(r job.Record) string {
	if r.WaitingFor != "" {
		return fmt.Sprintf("%s (%s)", r.Status, r.WaitingFor)
	}
	return string(r.Status)
}

// resultText gives an attempt's status code and error, without saying the code twice.
func resultText(statusCode int, errorText string) string {
	code := strconv.Itoa(statusCode)
	if statusCode == 0 || strings.Contains(errorText, code) {
		return errorText
	}
	return strings.TrimSpace(code + " " + errorText)
}
