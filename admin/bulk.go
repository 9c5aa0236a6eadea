package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/api"
	"relay/internal/httpd"
	"relay/internal/job"
	"relay/internal/store"
)

// bulk is a call of a bulk action, and its body.
type bulk struct {
	call *fasthttp.RequestCtx
	job.Selection
	replay         dlq.ReplayOptions
	all, dryRun    bool
	includeExpired bool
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
	}
	d := job.FilterNamed(name)
	if d == nil {
		return invalid("%.40q is not known here; the fields are %s, ids, limit, dry_run and all, and for a replay rate_per_second, headers and include_expired",
			name, filterNames())
	}
	text, err := filterText(d, value)
	if err != nil {
		return err
	}
	return setFilter(&b.Filter, name, text)
}

// filterText returns a filter's value in JSON as a query would give it.
func filterText(d *job.FilterDef, value json.RawMessage) (text string, _ error) {
	switch d.Kind {
	case job.BoolFilter:
		return string(value), decodeField(d.Name, value, new(bool), "true or false")
	case job.CodeFilter:
		return string(value), decodeField(d.Name, value, new(int), "a number without quotes, such as 503, or 0 for no response")
	}
	if json.Unmarshal(value, &text) != nil || text == "" {
		return "", invalid("%s must be a string that is not empty; for no filter, leave it out", d.Name)
	}
	return text, nil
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
func (b *bulk) isNarrowed() bool { return b.IDs != nil || b.Filter != job.Filter{Status: b.Status} }

// bulkAction is what a replay, a discard, a cancel and an erasure differ in.
type bulkAction struct {
	name, status string // in the audit, and in the reply
	deletes      string // what it would delete with no filter, for which it wants "all"
	set          func(b *bulk, name string, value json.RawMessage) error
	check        func(context.Context, *bulk) error
	count, run   bulkStep
}

// bulkStep counts or acts. An action that fails before it has begun to change jobs returns no result.
type bulkStep func(context.Context, *bulk) (*api.BulkResult, error)

// serveBulk is the one path of every bulk action.
func (a *Admin) serveBulk(action bulkAction) handler {
	return budgeted(func(ctx context.Context, c *fasthttp.RequestCtx) error {
		b := &bulk{call: c}
		if err := readFields(c, bodyAllowance, func(name string, value json.RawMessage) error { return action.set(b, name, value) }); err != nil {
			return err
		}
		if action.deletes != "" && !b.all && !b.isNarrowed() {
			return invalid(`with no filter and no ids this would %s every %s; if you mean that, send {"all":true}`, action.name, action.deletes)
		}
		confine(&b.Filter, callerOf(c))
		if err := action.check(ctx, b); err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx) // millions of jobs take as long as they take
		if b.dryRun {
			preview, err := b.whileCallerWaits(ctx, action.count)
			if err != nil {
				return err
			}
			return reply(c, preview)
		}
		done, err := action.run(ctx, b)
		if done == nil {
			return err
		}
		done.Status = action.status
		return a.replyBulk(b, action.name, done, err)
	})
}

func (b *bulk) whileCallerWaits(ctx context.Context, count bulkStep) (*api.BulkResult, error) {
	return whileCallerWaits(ctx, b.call, func(ctx context.Context) (*api.BulkResult, error) { return count(ctx, b) })
}

func newDryRun(found ...store.Entry) *api.BulkResult {
	preview := &api.BulkResult{Status: "dry_run", OutcomeUnknown: new(0)}
	for _, e := range found {
		addToDryRun(preview, e)
	}
	return preview
}

func addToDryRun(preview *api.BulkResult, e store.Entry) {
	preview.Count++
	if e.OutcomeUnknown {
		*preview.OutcomeUnknown++
	}
}

// replyBulk records what a bulk action did and replies with it. If the store failed
// midway, the error's reply holds the number of jobs handled by then.
func (a *Admin) replyBulk(b *bulk, action string, done *api.BulkResult, err error) error {
	selection := describeReplay(b.Selection, b.replay.Edit)
	if b.includeExpired {
		selection["include_expired"] = true
	}
	a.audit(b.call, action, b.Route, done.Count, selection)
	if err == nil {
		a.opts.Logger.Info("bulk action", "status", done.Status, "count", done.Count, "route", b.Route)
		return reply(b.call, done)
	}
	a.opts.Logger.Error("a bulk action stopped midway", "status", done.Status, "count", done.Count, "route", b.Route, "err", err)
	failure := *httpd.ErrorFor(err)
	// The store may have made the change that it failed to confirm.
	failure.Message = fmt.Sprintf("%s at least %d jobs, then stopped: %v; repeat the call to finish", done.Status, done.Count, err)
	failure.Send(b.call)
	httpd.JSON(b.call, failure.Status, object{"error": &failure, "count": done.Count})
	return errReplied
}
