package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"relay/internal/api"
	"relay/internal/job"
)

// bulkAction is what replay-all, discard-all, cancel-all and erase have in common.
type bulkAction struct {
	path                string
	verb, doing, status string // such as discard, Discarding and discarded
	jobs                jobSet
	risk                string // what an unknown outcome means for this action
	done                func(api.BulkResult) string
	// evenForNone says that the call has work to do even if it picks no job: an
	// erasure completes one that was interrupted.
	evenForNone bool
}

// jobSet is the jobs that a bulk action chooses from.
type jobSet struct {
	noun  string
	until string              // the filter that leaves out the jobs which join the set after a time
	size  func(api.Route) int // nil if the routes do not count the set
}

var (
	deadJobs    = jobSet{"dead job", "dead_until", func(r api.Route) int { return r.Dead }}
	waitingJobs = jobSet{"waiting job", "until", func(r api.Route) int { return r.Pending - r.Delivering }}
	allRequests = jobSet{"request", "until", nil}
)

// passedOver has a line for each cause for which a replay leaves jobs in the DLQ.
func passedOver(r *api.PassedOver) (lines []string) {
	if r == nil {
		return nil
	}
	for _, cause := range []struct {
		count int
		text  string
	}{
		{r.Expired, "Left in the DLQ, because of expiry: %s. To replay them too, add --include-expired."},
		{r.Disabled, "Left in the DLQ, because the endpoint is disabled: %s. To replay them, run 'relay endpoints enable' first."},
		{r.Refused, "Left in the DLQ, because the endpoint is deleted: %s."},
	} {
		if cause.count > 0 {
			lines = append(lines, fmt.Sprintf(cause.text, counted(cause.count, "job")))
		}
	}
	return lines
}

func addBulkFlags(cmd *cobra.Command) {
	addFilterFlags(cmd)
	flags := cmd.Flags()
	flags.StringSlice("ids", nil, "only these `IDS`, separated by commas")
	flags.Int("limit", 0, "only the oldest `N` of those that match (default all)")
	markFields(cmd, "ids", "limit")
	flags.Bool("dry-run", false, "count the jobs and change nothing")
	flags.BoolP("yes", "y", false, "do not ask; needed when there is no terminal")
}

func (a bulkAction) run(cmd *cobra.Command, c *client, body object) (err error) {
	var confirmed api.BulkResult
	switch {
	case flagIsOn(cmd, "dry-run"):
		raw, found, err := a.count(cmd, c, body)
		if err != nil {
			return err
		}
		return show(cmd, raw, func(w io.Writer) {
			fmt.Fprintf(w, "%sDry run: nothing has changed.\n", a.describe(found))
		})
	case flagIsOn(cmd, "yes"):
	case !isTerminal(cmd.InOrStdin()):
		return usagef("there is no terminal to confirm on, so nothing has changed; add -y to go ahead, or --dry-run to count the jobs")
	default:
		if confirmed, err = a.confirm(cmd, c, body); err != nil {
			return err
		}
		switch {
		case a.reachesUncounted(body):
		case confirmed.Count > 0:
			body["limit"] = confirmed.Count
		case a.evenForNone:
			body = object{"until": time.Unix(1, 0).UTC()} // which picks nothing
		default:
			return show(cmd, object{"status": a.status, "count": 0}, func(w io.Writer) { fmt.Fprintln(w, a.done(confirmed)) })
		}
	}

	var reply api.BulkResult
	raw, err := c.postWithProgress(cmd, a.path, body, &reply, func(ctx context.Context) string { return a.progress(ctx, c) })
	if err != nil {
		return err
	}
	if confirmed.Count > 0 {
		reply.PassedOver = confirmed.PassedOver // the call stopped counting them at its limit
	}
	return show(cmd, raw, func(w io.Writer) { fmt.Fprintln(w, printableLines(a.done(reply))) })
}

// reachesUncounted reports whether this is an erasure by what never changes about a request.
// A time alone then bounds what it picks. With no limit it also reaches the sync calls in
// flight and the callbacks that have outlived their jobs, which no count includes.
func (a bulkAction) reachesUncounted(body object) bool {
	for field := range body {
		if d := job.FilterNamed(field); field != "all" && field != "ids" && (d == nil || !d.Lasting) {
			return false
		}
	}
	return a.evenForNone
}

func (a bulkAction) count(cmd *cobra.Command, c *client, body object) (raw json.RawMessage, found api.BulkResult, err error) {
	body = maps.Clone(body)
	body["dry_run"] = true
	defer startProgress(cmd, func() string { return "Counting" })()
	raw, err = c.Call(cmd.Context(), api.Post(a.path, body), &found)
	return raw, found, err
}

func (a bulkAction) describe(found api.BulkResult) string {
	unknown := *cmp.Or(found.OutcomeUnknown, new(0))
	text := fmt.Sprintf("This would %s %s, %d with an unknown outcome.\n", a.verb, counted(found.Count, a.jobs.noun), unknown)
	if unknown > 0 {
		text += fmt.Sprintf("That means an attempt was sent and got no response, so %s.\n", a.risk)
	}
	for _, line := range passedOver(found.PassedOver) {
		text += line + "\n"
	}
	return text
}

// confirm counts the jobs, asks if there are any, and returns the counts. It narrows
// body to the present, so that a yes does not cover the jobs that come meanwhile.
func (a bulkAction) confirm(cmd *cobra.Command, c *client, body object) (api.BulkResult, error) {
	stats, err := c.Stats(cmd.Context())
	if err != nil {
		return api.BulkResult{}, err
	}
	if given, err := time.Parse(time.RFC3339, fmt.Sprint(body[a.jobs.until])); err != nil || given.After(stats.Time) {
		body[a.jobs.until] = stats.Time // the server's clock, not this machine's
	}
	_, found, err := a.count(cmd, c, body)
	if err != nil || found.Count == 0 && !a.reachesUncounted(body) {
		return found, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%sGo ahead on %s? [y/N] ", a.describe(found), printable(c.Server))
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // the end of input is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return found, errors.New("not confirmed; nothing has changed")
	}
	return found, nil
}

// progress asks how many jobs are left, since the action itself is one long call.
func (a bulkAction) progress(ctx context.Context, c *client) string {
	if a.jobs.size == nil {
		return a.doing + c.upkeepProgress(ctx, a.verb)
	}
	routes, err := c.Routes(ctx)
	if err != nil {
		return a.doing
	}
	left := 0
	for _, r := range routes {
		left += a.jobs.size(r)
	}
	return fmt.Sprintf("%s: %s left", a.doing, counted(left, a.jobs.noun))
}

// deleteAll makes cmd run a bulk action that deletes jobs.
func (a bulkAction) deleteAll(cmd *cobra.Command) *cobra.Command {
	a.risk = "the upstream may or may not have acted"
	cmd.Args = cobra.NoArgs
	cmd.RunE = withClient(func(cmd *cobra.Command, c *client, _ []string) error {
		body := fields(cmd)
		if strings.HasSuffix(cmd.Name(), "-all") {
			body["all"] = true // such a name, and the question, stand in for the server's guard
		} else if len(body) == 0 {
			return usagef("%s needs a filter, --ids or --all", cmd.Name())
		}
		return a.run(cmd, c, body)
	})
	addBulkFlags(cmd)
	return cmd
}
