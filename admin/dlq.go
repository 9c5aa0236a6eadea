package admin

import (
	"context"

	"github.com/valyala/fasthttp"

	"relay/internal/job"
)

func (a *Admin) listDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	page := job.Page{Limit: defaultPageSize}
	filter, err := parseDeadQuery(c, &page)
	if err != nil {
		return err
	}
	listing, err := a.opts.Store.List(ctx, filter, page)
	if err != nil {
		return err
	}
	return replyPage(c, listing)
}

func (a *Admin) summarizeDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	filter, err := parseDeadQuery(c, nil)
	if err != nil {
		return err
	}
	groups, err := a.opts.Store.Summarize(ctx, job.Selection{Filter: filter})
	if err != nil {
		return err
	}
	return reply(c, object{"items": append([]job.Group{}, groups...)})
}

func (a *Admin) replayDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	var b bulk
	if err := readFields(c, bodyAllowance, b.setForReplay); err != nil {
		return err
	}
	return a.runBulk(ctx, c, &b, "requeued", func(ctx context.Context) (int, error) {
		return a.opts.Store.Replay(ctx, b.Selection, b.replay)
	})
}

func (a *Admin) discardDead(ctx context.Context, c *fasthttp.RequestCtx) error {
	var b bulk
	if err := readFields(c, bodyAllowance, b.set); err != nil {
		return err
	}
	if !b.all && !b.isNarrowed() {
		return invalid(`with no filter and no ids this would discard every dead job; if you mean that, send {"all":true}`)
	}
	return a.runBulk(ctx, c, &b, "discarded", func(ctx context.Context) (int, error) {
		return a.opts.Store.Discard(ctx, b.Selection)
	})
}

// runBulk acts on the selection, or only counts it in a dry run. done is the
// reply's status.
func (a *Admin) runBulk(ctx context.Context, c *fasthttp.RequestCtx, b *bulk, done string, act func(context.Context) (int, error)) error {
	if err := narrowToDead(&b.Filter); err != nil {
		return err
	}
	if err := a.checkRoute(ctx, b.Route); err != nil {
		return err
	}
	if b.dryRun {
		return a.dryRun(ctx, c, b.Selection)
	}
	// Millions of jobs take as long as they take.
	count, err := act(context.WithoutCancel(ctx))
	if err != nil {
		a.opts.Logger.Error("a bulk action on the DLQ stopped midway", "status", done, "count", count, "route", b.Route, "err", err)
		return failMidway(c, err, done, count)
	}
	a.opts.Logger.Info("bulk action on the DLQ", "status", done, "count", count, "route", b.Route)
	return reply(c, object{"status": done, "count": count})
}

func (a *Admin) dryRun(ctx context.Context, c *fasthttp.RequestCtx, s job.Selection) error {
	groups, err := a.opts.Store.Summarize(ctx, s)
	if err != nil {
		return err
	}
	count, unknown := 0, 0
	for _, g := range groups {
		count += g.Count
		unknown += g.OutcomeUnknown
	}
	return reply(c, object{"status": "dry_run", "count": count, "outcome_unknown": unknown})
}
