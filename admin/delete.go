package admin

import (
	"context"
	"slices"

	"relay/dlq"
	"relay/internal/api"
	"relay/internal/job"
	"relay/internal/store"
)

func (a *Admin) discardAction() bulkAction {
	return bulkAction{
		name: "discard", status: "discarded", deletes: "dead job", fields: (*bulk).fields, check: a.checkDead,
		count: a.counting(job.Dead), run: a.dropping(dlq.Discard),
	}
}

func (a *Admin) cancelAction() bulkAction {
	return bulkAction{
		name: "cancel", status: "cancelled", deletes: "waiting job", fields: (*bulk).fields, check: a.checkWaiting,
		count: a.counting(job.WaitingStatuses()...), run: a.dropping(dlq.Cancel),
	}
}

func (a *Admin) checkDead(ctx context.Context, b *bulk) error {
	if err := narrowToDead(&b.Filter); err != nil {
		return err
	}
	return a.checkRoute(ctx, b.Route)
}

func (a *Admin) checkWaiting(ctx context.Context, b *bulk) error {
	if !slices.ContainsFunc(job.WaitingStatuses(), b.AllowsStatus) {
		return invalid("only queued and retrying jobs can be cancelled; leave out any other status, and dead_since and dead_until")
	}
	return a.checkRoute(ctx, b.Route)
}

func (a *Admin) counting(statuses ...job.Status) bulkStep {
	return func(ctx context.Context, b *bulk) (*api.BulkResult, error) {
		entries, err := dlq.Select(ctx, a.opts.Store, b.Selection, statuses...)
		return newDryRun(entries...), err
	}
}

func (a *Admin) dropping(drop func(context.Context, store.Catalog, job.Selection) (int, error)) bulkStep {
	return func(ctx context.Context, b *bulk) (*api.BulkResult, error) {
		count, err := drop(ctx, a.opts.Store, b.Selection)
		return &api.BulkResult{Count: count}, err
	}
}
