package flow

import (
	"container/list"
	"context"
	"time"

	"relay/internal/job"
)

// Refusal says why a sync call's attempt may not go, and when to come back.
type Refusal struct {
	Reason     job.Reason // ForLimit or ForBreaker
	RetryAfter time.Duration
}

func (r *Refusal) Error() string {
	if r.Reason == job.ForBreaker {
		return "the route's breaker is open"
	}
	return "the route's rate limit or cooldown left no turn in time"
}

// Grant allows N attempts, each under its own copy of Permit.
type Grant struct {
	Permit Permit
	N      int
	taken  uint64 // the bucket's count once it had given these
}

// waiter is a sync call or the dispatcher, waiting to be let through.
type waiter struct {
	want     int
	deadline time.Time     // of a sync call
	place    *list.Element // in Gate.calls

	answered chan struct{} // closed once grant or refusal is set
	grant    Grant
	refusal  *Refusal
}

// TrySync admits a sync call's attempt if it may go at once.
func (g *Gate) TrySync(retry bool) (Permit, bool) {
	if !g.guarded.Load() {
		return Permit{}, true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if g.calls.Len() > 0 || g.breaker.wait(now) > 0 || g.limitWait(now, 0) > 0 ||
		!g.budget.spend(now, g.cfg.RetryBudget, retry) {
		return Permit{}, false
	}
	return g.take(now, 1).Permit, true
}

// AdmitSync waits for a sync call's turn, ahead of all jobs. If the turn is more
// than maxWait away it does not wait at all. The error is ctx's or a *Refusal.
func (g *Gate) AdmitSync(ctx context.Context, maxWait time.Duration, retry bool) (Permit, error) {
	w := &waiter{want: 1, answered: make(chan struct{})}
	if refusal := g.queueCall(w, max(0, maxWait), retry); refusal != nil {
		return Permit{}, refusal
	}
	grant, err := g.await(ctx, w)
	return grant.Permit, err
}

func (g *Gate) queueCall(w *waiter, maxWait time.Duration, retry bool) *Refusal {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	if g.breaker.wait(now) > 0 {
		return g.breaker.refuse(now)
	}
	if wait := g.limitWait(now, g.calls.Len()); wait > maxWait {
		return &Refusal{Reason: job.ForLimit, RetryAfter: wait}
	}
	if !g.budget.spend(now, g.cfg.RetryBudget, retry) {
		return &Refusal{Reason: job.ForLimit, RetryAfter: time.Second}
	}
	w.deadline, w.place = now.Add(maxWait), g.calls.PushBack(w)
	g.serve(now)
	return nil
}

// RulesOutRetry reports whether a sync retry after this backoff is bound to be
// refused, so that the caller need not sit the backoff out. It spends nothing.
func (g *Gate) RulesOutRetry(backoff, maxWait time.Duration) bool {
	if !g.guarded.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	return g.breaker.wait(now) > backoff || g.limitWait(now, g.calls.Len())-backoff > max(0, maxWait) ||
		!g.budget.allowsRetry(now, g.cfg.RetryBudget)
}

// AdmitJobs waits until at least one job may go, and grants up to n. It holds
// nothing back from sync calls while it waits. One goroutine at a time calls
// it, and hands what it could not use to Return.
func (g *Gate) AdmitJobs(ctx context.Context, n int) (Grant, error) {
	if !g.guarded.Load() {
		return Grant{N: n}, nil
	}
	w := &waiter{want: n, answered: make(chan struct{})}
	g.mu.Lock()
	g.jobs = w
	g.serve(time.Now())
	g.mu.Unlock()
	return g.await(ctx, w)
}

// Return gives back the part of the grant that was not used.
func (gr Grant) Return(unused int) {
	g := gr.Permit.gate
	if g == nil || unused == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := time.Now()
	g.bucket.refund(now, unused, gr.taken)
	if gr.Permit.probe {
		g.breaker.forgetProbe(gr.Permit.epoch)
	}
	g.serve(now)
}

func (g *Gate) await(ctx context.Context, w *waiter) (Grant, error) {
	select {
	case <-w.answered:
		if w.refusal != nil {
			return Grant{}, w.refusal
		}
		return w.grant, nil
	case <-ctx.Done():
		g.withdraw(w)
		w.grant.Return(w.grant.N) // an answer may have come at the same moment
		return Grant{}, ctx.Err()
	}
}

func (g *Gate) withdraw(w *waiter) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unqueue(w)
	g.serve(time.Now())
}

func (g *Gate) unqueue(w *waiter) {
	if w.place != nil {
		g.calls.Remove(w.place) // does nothing the second time
	} else if g.jobs == w {
		g.jobs = nil
	}
}

func (g *Gate) answer(w *waiter, grant Grant, refusal *Refusal) {
	g.unqueue(w)
	w.grant, w.refusal = grant, refusal
	close(w.answered)
}

// serve answers every waiter that can be answered now, calls before jobs, and
// sets the timer for the next. Whatever changes the answer ends by calling it.
func (g *Gate) serve(now time.Time) {
	for g.calls.Len() > 0 {
		w := g.calls.Front().Value.(*waiter)
		if g.breaker.wait(now) > 0 {
			g.answer(w, Grant{}, g.breaker.refuse(now))
		} else if !g.grantOrWait(now, w) {
			return
		}
	}
	if g.jobs != nil {
		if wait := g.breaker.jobWait(now); wait > 0 {
			g.serveAfter(wait)
			return
		}
		if !g.grantOrWait(now, g.jobs) {
			return
		}
	}
	if g.timer != nil {
		g.timer.Stop()
	}
}

// grantOrWait reports whether the limits let w through.
func (g *Gate) grantOrWait(now time.Time, w *waiter) bool {
	wait := g.limitWait(now, 0)
	if wait == 0 {
		g.answer(w, g.take(now, w.want), nil)
		return true
	}
	g.bucket.awaited = !now.Before(g.coolUntil)
	g.serveAfter(wait)
	return false
}

func (g *Gate) serveAfter(wait time.Duration) {
	if g.timer != nil {
		g.timer.Reset(wait)
		return
	}
	g.timer = time.AfterFunc(wait, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.serve(time.Now())
	})
}

// take grants up to n attempts, of which the caller knows that one may go.
func (g *Gate) take(now time.Time, n int) Grant {
	permit := Permit{gate: g, epoch: g.breaker.epoch, probe: g.breaker.open}
	if permit.probe {
		g.breaker.probing, n = true, 1
	}
	n = g.bucket.take(now, n)
	return Grant{Permit: permit, N: n, taken: g.bucket.taken}
}

// limitWait returns how long the cooldown and the rate hold back an attempt
// that has others ahead of it.
func (g *Gate) limitWait(now time.Time, ahead int) time.Duration {
	return g.bucket.wait(now, max(0, g.coolUntil.Sub(now)), ahead)
}

// refuseOverdue turns away the calls whose turn has moved past their deadline.
func (g *Gate) refuseOverdue(now time.Time) {
	ahead := 0
	for e := g.calls.Front(); e != nil; {
		w := e.Value.(*waiter)
		e = e.Next()
		if wait := g.limitWait(now, ahead); wait > max(0, w.deadline.Sub(now)) {
			g.answer(w, Grant{}, &Refusal{Reason: job.ForLimit, RetryAfter: wait})
		} else {
			ahead++
		}
	}
}
