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
	return a.AcceptBy(jobs, func() ([]job.Receipt, error) { return a.Store.Enqueue(ctx, jobs, quota) })
}

// AcceptBy is what every way in comes to. It gives each job that is dead from the start its
// callback, has write store them, and counts those whose receipts say that they are new.
func (a *Acceptor) AcceptBy(jobs []*job.Job, write func() ([]job.Receipt, error)) ([]job.Receipt, error) {
	for _, j := range jobs {
		j.Callback = nil
		if j.DeadAt.IsZero() {
			continue
		}
		if route := a.Routes.Route(j.Route); route != nil {
			j.Callback = route.Callback(j, job.Dead)
		}
	}
	receipts, err := write()
	for i, receipt := range receipts {
		if receipt.ID == jobs[i].ID && !receipt.Duplicate {
			a.count(jobs[i])
		}
	}
	return receipts, err
}

// count counts a new job that has been stored, and the callback that came with it.
func (a *Acceptor) count(j *job.Job) {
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
	if j.Callback != nil {
		a.count(j.Callback)
	}
}
