package admin

import (
	"context"
	"slices"

	"github.com/valyala/fasthttp"

	"relay/dlq"
	"relay/internal/api"
	"relay/internal/job"
)

func (a *Admin) retryRequest(ctx context.Context, c *fasthttp.RequestCtx) error {
	record, err := a.findInPath(ctx, c)
	if err != nil {
		return err
	}
	return a.retryOne(ctx, c, &record.Record)
}

func (a *Admin) retryOne(ctx context.Context, c *fasthttp.RequestCtx, r *job.Record) error {
	selection := only(ctx, r.ID)
	count, err := dlq.Retry(ctx, a.opts.Store, selection)
	if err != nil {
		return err
	}
	if count == 0 {
		return a.conflict(ctx, r.ID, "not_waiting", "only a queued or retrying job can be made due")
	}
	a.audit(c, "retry", r.Route, 1, describe(selection))
	a.opts.Logger.Info("made a job due", "id", r.ID)
	if err := a.endCooldown(ctx, r.Route, r.Endpoint); err != nil {
		return err
	}
	return reply(c, object{"status": "due", "request_id": r.ID})
}

func (a *Admin) retryAction() bulkAction {
	check := func(ctx context.Context, b *bulk) error {
		if !slices.ContainsFunc(job.WaitingStatuses(), b.AllowsStatus) {
			return invalid("only queued and retrying jobs can be made due; leave out any other status, and dead_since and dead_until")
		}
		return a.checkRoute(ctx, b.Route)
	}
	run := func(ctx context.Context, b *bulk) (*api.BulkResult, error) {
		count, err := dlq.Retry(ctx, a.opts.Store, b.Selection)
		if err == nil {
			err = a.endCooldown(ctx, b.Route, b.Endpoint)
		}
		return &api.BulkResult{Count: count}, err
	}
	return bulkAction{
		name: "retry", status: "due", deletes: "waiting job", fields: (*bulk).fields, check: check,
		count: a.counting(job.WaitingStatuses()...), run: run,
	}
}

// endCooldown follows the retry of an endpoint's jobs, which says that the endpoint is mended. The
// cooldown of a route or a tenant stays: it is what another party's API has asked for.
func (a *Admin) endCooldown(ctx context.Context, route, endpoint string) error {
	if endpoint == "" {
		return nil
	}
	return a.opts.Endpoints.EndCooldown(ctx, route, endpoint)
}
