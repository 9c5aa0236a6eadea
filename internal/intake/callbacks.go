package intake

import (
	"context"
	"errors"

	"relay/dlq"
	"relay/internal/job"
	"relay/internal/routing"
	"relay/internal/store"
)

// A callback is a new job that the end of another one makes. So the calls that end
// jobs pass through the Acceptor too, which counts both.

// CallBack accepts relay's own reports to one route, whatever the quotas.
func (a *Acceptor) CallBack(ctx context.Context, callbacks ...*job.Job) error {
	_, err := a.AcceptBy(callbacks, func() ([]job.Receipt, error) { return a.Store.Enqueue(ctx, callbacks, job.Quota{}) })
	return err
}

// Settle is store.Queue's Settle, with the callback that the outcome calls for. It counts a job that ends.
func (a *Acceptor) Settle(ctx context.Context, route *routing.Route, j *job.Job, s job.Settlement) error {
	err := a.settle(ctx, route, j, s)
	if errors.Is(err, job.ErrReplaced) {
		route.Counters.Replaced().Inc()
	}
	return err
}

func (a *Acceptor) settle(ctx context.Context, route *routing.Route, j *job.Job, s job.Settlement) error {
	status, ended := job.Delivered, route.Counters.Delivered
	switch s.Outcome {
	case job.Succeed:
	case job.Die:
		status, ended = job.Dead, route.Counters.Dead
	default:
		return a.Store.Settle(ctx, j, s)
	}
	s.Callback = route.Callback(j, status)
	if err := a.Store.Settle(ctx, j, s); err != nil {
		return err
	}
	ended.Inc()
	if s.Callback != nil {
		a.count(s.Callback)
	}
	return nil
}

// Kill is dlq.Kill, and counts the deaths and their callbacks. c is the store, or a view of it.
func (a *Acceptor) Kill(ctx context.Context, c store.Catalog, route *routing.Route, s job.Selection, cause string) (int, error) {
	return dlq.Kill(ctx, countedDeaths{c, a, route}, route.Route, s, cause)
}

type countedDeaths struct {
	store.Catalog
	acceptor *Acceptor
	route    *routing.Route
}

// Kill takes the deaths that call back apart from the others, since a store says only how many it made.
func (c countedDeaths) Kill(ctx context.Context, deaths []store.Death) (killed int, err error) {
	for len(deaths) > 0 && err == nil {
		callback, alike := deaths[0].Callback, 1
		for alike < len(deaths) && (deaths[alike].Callback == nil) == (callback == nil) {
			alike++
		}
		var n int
		n, err = c.Catalog.Kill(ctx, deaths[:alike])
		c.route.Counters.Dead.Add(n)
		for i := 0; callback != nil && i < n; i++ {
			c.acceptor.count(callback)
		}
		killed, deaths = killed+n, deaths[alike:]
	}
	return killed, err
}
