package intake

import (
	"context"
	"log/slog"

	"relay/internal/job"
	"relay/internal/observe/audit"
	"relay/internal/observe/stats"
	"relay/internal/routing"
	"relay/internal/store"
	"relay/internal/webhook/endpoint"
)

// Acceptor is the one way by which a job enters the store, whoever makes it: the app,
// a vendor, an operator or relay itself. It addresses the job, applies the quotas,
// stores it, counts it, and calls back if it is dead from the start.
type Acceptor struct {
	Routes    *routing.Table
	Store     store.Store
	Endpoints *endpoint.Registry
	Audit     *audit.Log
	Logger    *slog.Logger
}

// Submit finishes the draft's job, and accepts it.
func (a *Acceptor) Submit(ctx context.Context, route *routing.Route, d *Draft) (job.Receipt, error) {
	if err := a.address(ctx, route.Route, d); err != nil {
		return job.Receipt{}, err
	}
	d.Finish(route.Route, d.now, route.DedupWindow)
	d.alone[0] = d.job
	receipts, err := a.Accept(ctx, route, d.alone[:])
	if err != nil {
		return job.Receipt{}, err
	}
	return receipts[0], nil
}

// Accept stores finished jobs of the route, within its quotas, as store.Queue's Enqueue does.
func (a *Acceptor) Accept(ctx context.Context, route *routing.Route, jobs []*job.Job) ([]job.Receipt, error) {
	return a.acceptWithin(ctx, jobs, a.Routes.Config().Quota(route.Route))
}

// AcceptBatch is Accept for the jobs that ReadBatch made, which get less of the dedup keys.
func (a *Acceptor) AcceptBatch(ctx context.Context, route *routing.Route, b *Batch) ([]job.Receipt, error) {
	quota := a.Routes.Config().Quota(route.Route)
	quota.IsBatch = true
	return a.acceptWithin(ctx, b.Jobs, quota)
}

func (a *Acceptor) acceptWithin(ctx context.Context, jobs []*job.Job, quota job.Quota) ([]job.Receipt, error) {
	receipts, err := a.Store.Enqueue(ctx, jobs, quota)
	if err != nil {
		return nil, err
	}
	var callbacks []*job.Job
	for i, j := range jobs {
		if receipts[i].Duplicate {
			continue
		}
		a.Count(j)
		if callback := a.CallbackOnEntry(j); callback != nil {
			callbacks = append(callbacks, callback)
		}
	}
	// Only now is it known which of the dead are new. The caller's answer waits for
	// their callbacks, so an acknowledged death is never without one.
	if len(callbacks) > 0 {
		err = a.CallBack(ctx, callbacks...)
	}
	return receipts, err
}

// Count counts a new job that has been stored.
func (a *Acceptor) Count(j *job.Job) {
	var counters *stats.Route
	if route := a.Routes.Route(j.Route); route != nil {
		counters = route.Counters
	} else { // the outbox may name any route. This way to its counters takes a lock
		counters = a.Routes.Counters.Route(j.Route)
	}
	counters.Accepted.Inc()
	if !j.DeadAt.IsZero() {
		counters.Dead.Inc()
	}
}
