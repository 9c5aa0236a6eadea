package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/store"
)

// bulk is the body of a bulk replay, discard or cancel.
type bulk struct {
	job.Selection
	replay         dlq.ReplayOptions
	all, dryRun    bool
	includeExpired bool
}

// read fills b from the request's body by set, and confines it to the caller's routes.
func (b *bulk) read(c *fasthttp.RequestCtx, set func(name string, value json.RawMessage) error) error {
	err := readFields(c, bodyAllowance, set)
	confine(&b.Filter, callerOf(c))
	return err
}

// set reads a field that every bulk action takes. Whatever the Store would take for
// "no bound" is refused: it is usually a script's unset variable.
func (b *bulk) set(name string, value json.RawMessage) error {
	switch name {
	case "all":
		return decodeField(name, value, &b.all, "true or false")
	case "dry_run":
		return decodeField(name, value, &b.dryRun, "true or false")
	case "limit":
		if json.Unmarshal(value, &b.Limit) != nil || b.Limit < 1 {
			return invalid("limit must be a whole number from 1; for no limit, leave it out")
		}
		return nil
	case "ids":
		if json.Unmarshal(value, &b.IDs) != nil || len(b.IDs) == 0 || slices.Contains(b.IDs, job.ID{}) { // a null leaves the zero id
			return invalid("ids must be a list of one or more ids, each a ULID of 26 letters and digits")
		}
		return nil
	case "had_failure":
		if err := decodeField(name, value, new(bool), "true or false"); err != nil {
			return err
		}
		return setFilter(&b.Filter, name, string(value))
	case "status_code":
		if err := decodeField(name, value, new(int), "a number without quotes, such as 503, or 0 for no response"); err != nil {
			return err
		}
		return setFilter(&b.Filter, name, string(value))
	}
	if !slices.Contains(filterNames(), name) {
		return invalid("%.40q is not known here; the fields are %s, ids, limit, dry_run and all, and for a replay rate_per_second, headers and include_expired",
			name, strings.Join(filterNames(), ", "))
	}
	var text string
	if json.Unmarshal(value, &text) != nil || text == "" {
		return invalid("%s must be a string that is not empty; for no filter, leave it out", name)
	}
	return setFilter(&b.Filter, name, text)
}

func (b *bulk) setForReplay(name string, value json.RawMessage) error {
	switch name {
	case "headers":
		return decodeHeaders(value, &b.replay.Edit)
	case "include_expired":
		return decodeField(name, value, &b.includeExpired, "true or false")
	case "rate_per_second":
		if json.Unmarshal(value, &b.replay.RatePerSecond) != nil || b.replay.RatePerSecond <= 0 {
			return invalid("rate_per_second must be a number above 0; to replay all at once, leave it out")
		}
		return nil
	}
	return b.set(name, value)
}

// isNarrowed reports whether anything tells some jobs from others. Neither
// a status nor a limit does.
func (b *bulk) isNarrowed() bool {
	return b.IDs != nil || b.Filter != job.Filter{Status: b.Status, Routes: b.Routes}
}

// bulkReply is the reply to a bulk call.
type bulkReply struct {
	Status         string `json:"status"`
	Count          int    `json:"count"`
	OutcomeUnknown *int   `json:"outcome_unknown,omitempty"` // only in a dry run: how many of Count
	*PassedOver           // only in a replay
}

func newDryRun() bulkReply { return bulkReply{Status: "dry_run", OutcomeUnknown: new(0)} }

// add counts a job in a dry run.
func (r *bulkReply) add(outcomeUnknown bool) {
	r.Count++
	if outcomeUnknown {
		*r.OutcomeUnknown++
	}
}

// deletion is a bulk action that deletes jobs.
type deletion struct {
	name string // in the audit
	from []job.Status
	to   job.Status
	run  func(context.Context, store.Catalog, job.Selection) (int, error)
}

// drop deletes the selected jobs, or in a dry run only counts them.
func (a *Admin) drop(ctx context.Context, c *fasthttp.RequestCtx, b *bulk, d deletion) error {
	if err := a.checkRoute(ctx, b.Route); err != nil {
		return err
	}
	if !b.dryRun {
		// Millions of jobs take as long as they take, even if the caller leaves.
		count, err := d.run(context.WithoutCancel(ctx), a.opts.Store, b.Selection)
		return a.replyBulk(c, b, d.name, bulkReply{Status: string(d.to), Count: count}, err)
	}
	entries, err := whileCallerWaits(ctx, c, func(ctx context.Context) ([]store.Entry, error) {
		return dlq.Select(ctx, a.opts.Store, b.Selection, d.from...)
	})
	if err != nil {
		return err
	}
	preview := newDryRun()
	for _, e := range entries {
		preview.add(e.OutcomeUnknown)
	}
	return reply(c, preview)
}

// replyBulk records what a bulk action did and replies with it. If the store failed
// midway, the error's reply holds the number of jobs handled by then.
func (a *Admin) replyBulk(c *fasthttp.RequestCtx, b *bulk, action string, done bulkReply, err error) error {
	selection := describeReplay(b.Selection, b.replay.Edit)
	if b.includeExpired {
		selection["include_expired"] = true
	}
	a.audit(c, action, b.Route, done.Count, selection)
	if err == nil {
		a.opts.Logger.Info("bulk action", "status", done.Status, "count", done.Count, "route", b.Route)
		return reply(c, done)
	}
	a.opts.Logger.Error("a bulk action stopped midway", "status", done.Status, "count", done.Count, "route", b.Route, "err", err)
	httpd.FailStore(c, err)
	code := string(c.Response.Header.Peek("X-Relay-Error"))
	// The store may have made the change that it failed to confirm.
	message := fmt.Sprintf("%s at least %d jobs, then stopped: %v; repeat the call to finish", done.Status, done.Count, err)
	httpd.JSON(c, c.Response.StatusCode(), object{"error": object{"code": code, "message": message}, "count": done.Count})
	return errReplied
}
