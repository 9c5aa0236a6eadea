package intake

import (
	"context"
	"errors"
	"log/slog"

	"relay/internal/job"
	"relay/internal/observe/audit"
	"relay/internal/observe/stats"
	"relay/internal/routing"
	"relay/internal/store"
	"relay/internal/store/spool"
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

	// StartSpool sets these.
	Spool    *spool.Spool
	database Database
}

// Result says what has become of the jobs that the Acceptor was given.
type Result struct {
	Jobs     []*job.Job    // in place of an event, its copies
	Receipts []job.Receipt // for each of Jobs
	// Sources has, for each of Jobs, the index of the given job that it was made of. It is nil on a route with a url.
	Sources []int
	// Spooled says that the jobs are in this relay's spool. An event among them has yet to fan out, and is not in Jobs.
	Spooled bool

	unmatched int // events that no endpoint wants
}

// Submit finishes the draft's job, and accepts it.
func (a *Acceptor) Submit(ctx context.Context, route *routing.Route, d *Draft) (job.Receipt, error) {
	if err := d.forOneEndpoint(route.Route); err != nil {
		return job.Receipt{}, err
	}
	r, err := a.accept(ctx, route, d.finishAlone(route.Route), a.Routes.Config().Quota(route.Route))
	if err != nil {
		return job.Receipt{}, err
	}
	return r.Receipts[0], nil
}

// Publish finishes the draft's event, and accepts a copy for each endpoint that wants it.
func (a *Acceptor) Publish(ctx context.Context, route *routing.Route, d *Draft) (Result, error) {
	if err := d.forEvent(route.Route); err != nil {
		return Result{}, err
	}
	return a.accept(ctx, route, d.finishAlone(route.Route), a.Routes.Config().Quota(route.Route))
}

// Accept stores finished jobs of the route, within its quotas, as store.Queue's Enqueue does.
func (a *Acceptor) Accept(ctx context.Context, route *routing.Route, jobs []*job.Job) ([]job.Receipt, error) {
	r, err := a.accept(ctx, route, jobs, a.Routes.Config().Quota(route.Route))
	return r.Receipts, err
}

// Resend accepts an operator's copy of a delivered job. That is never spooled, since its reply cannot say so.
func (a *Acceptor) Resend(ctx context.Context, route *routing.Route, j *job.Job) error {
	_, err := a.acceptNow(ctx, nil, route, []*job.Job{j}, a.Routes.Config().Quota(route.Route))
	return err
}

// AcceptBatch accepts the jobs that ReadBatch made, which get less of the dedup keys.
func (a *Acceptor) AcceptBatch(ctx context.Context, route *routing.Route, b *Batch) (Result, error) {
	quota := a.Routes.Config().Quota(route.Route)
	quota.IsBatch = true
	return a.accept(ctx, route, b.Jobs, quota)
}

// accept addresses finished jobs, fans out those that are events, and stores all that this
// makes, or nothing. The Index of a *job.Refusal is that of a given job.
func (a *Acceptor) accept(ctx context.Context, route *routing.Route, jobs []*job.Job, quota job.Quota) (Result, error) {
	if a.Spool != nil {
		return a.acceptOrSpool(ctx, route, jobs, quota)
	}
	return a.acceptNow(ctx, nil, route, jobs, quota)
}

// acceptNow stores the jobs under the spool's stamp, unless that is nil.
func (a *Acceptor) acceptNow(ctx context.Context, stamp *spool.Stamp, route *routing.Route, jobs []*job.Job, quota job.Quota) (Result, error) {
	r, err := a.address(ctx, route.Route, jobs)
	if err == nil && len(r.Jobs) > 0 {
		r.Receipts, err = a.AcceptBy(r.Jobs, func() ([]job.Receipt, error) {
			if stamp != nil {
				return a.database.EnqueueUnder(ctx, stamp, r.Jobs, quota)
			}
			return a.Store.Enqueue(ctx, r.Jobs, quota)
		})
	}
	if err != nil {
		if refusal, refused := errors.AsType[*job.Refusal](err); refused && r.Sources != nil {
			refusal.Index = r.Sources[refusal.Index]
		}
		return Result{}, err
	}
	if r.unmatched > 0 {
		route.Counters.Unmatched().Add(r.unmatched)
	}
	return r, nil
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
		if receipt.Replaced > 0 {
			a.Routes.Counters.Route(jobs[i].Route).Replaced().Add(receipt.Replaced)
		}
		receipts[i].ShowsReplaced = jobs[i].Replace != job.NoReplace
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
