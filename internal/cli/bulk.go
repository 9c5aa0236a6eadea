package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"relay/admin"
)

// bulkAction is what replay-all and discard-all have in common.
type bulkAction struct {
	path        string
	verb, doing string
	risk        string // what an unknown outcome means for this action
	done        func(count int) string
}

type bulkReply struct {
	Count          int `json:"count"`
	OutcomeUnknown int `json:"outcome_unknown"`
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

func (a bulkAction) run(cmd *cobra.Command, c *client, body object) error {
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
		if err := a.confirm(cmd, c, body); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithCancel(cmd.Context())
	stop := startProgress(cmd, func() string { return a.progress(ctx, c) })
	var reply bulkReply
	raw, err := c.post(ctx, a.path, body, &reply)
	cancel()
	stop()
	if err != nil {
		return err
	}
	return show(cmd, raw, func(w io.Writer) { fmt.Fprintln(w, a.done(reply.Count)) })
}

func (a bulkAction) count(cmd *cobra.Command, c *client, body object) (raw json.RawMessage, found bulkReply, err error) {
	body = maps.Clone(body)
	body["dry_run"] = true
	defer startProgress(cmd, func() string { return "Counting" })()
	raw, err = c.post(cmd.Context(), a.path, body, &found)
	return raw, found, err
}

func (a bulkAction) describe(found bulkReply) string {
	text := fmt.Sprintf("This would %s %s, %d with an unknown outcome.\n", a.verb, counted(found.Count, "dead job"), found.OutcomeUnknown)
	if found.OutcomeUnknown > 0 {
		text += fmt.Sprintf("That means an attempt was sent and got no response, so %s.\n", a.risk)
	}
	return text
}

// confirm counts the jobs and asks. It narrows body to the jobs that it counted,
// so that a yes does not cover those that die while the question is open.
func (a bulkAction) confirm(cmd *cobra.Command, c *client, body object) error {
	var stats admin.Stats
	if _, err := c.get(cmd.Context(), "/api/v1/stats", &stats); err != nil {
		return err
	}
	if given, err := time.Parse(time.RFC3339, flagText(cmd, "dead-until")); err != nil || given.After(stats.Time) {
		body["dead_until"] = stats.Time // the server's clock, not this machine's
	}
	_, found, err := a.count(cmd, c, body)
	if err != nil || found.Count == 0 {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%sGo ahead on %s? [y/N] ", a.describe(found), printable(c.server))
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // the end of input is a no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed; nothing has changed")
	}
	return nil
}

// progress asks how large the DLQ is now, since the action itself is one long call.
func (a bulkAction) progress(ctx context.Context, c *client) string {
	routes, err := c.routes(ctx)
	if err != nil {
		return a.doing
	}
	dead := 0
	for _, r := range routes {
		dead += r.Dead
	}
	return fmt.Sprintf("%s: %s left in the DLQ", a.doing, counted(dead, "job"))
}
