package flow

import (
	"cmp"
	"container/list"
	"context"
	"sync"
	"time"

	"relay/internal/config"
	"relay/internal/job"
)

// limiter is one set of controls, a route's or a tenant's, and those who wait for
// them. Its methods require mu, which is its Gate's.
type limiter struct {
	mu *sync.Mutex

	cfg       config.Flow
	bucket    bucket
	breaker   breaker
	coolUntil time.Time

	// For a fleet: see share.go.
	share    float64
	attempts int
	refused  bool

	calls    list.List // of *waiter, in the order they came
	wakeJobs func()    // set while the dispatcher waits; it is served after all calls
	timer    *time.Timer
}

// waiter is a sync call that waits for its turn.
type waiter struct {
	deadline time.Time
	element  *list.Element // in limiter.calls

	answered chan struct{} // closed once pass or refusal is set
	pass     pass
	refusal  *Refusal
}

// pass is one limiter's part of a Permit.
type pass struct {
	epoch   uint32 // of the breaker, when the pass was given
	probe   bool
	suspect bool // see Permit.For
}

func (l *limiter) configure(now time.Time, cfg config.Flow) {
	l.cfg = cfg
	if !cfg.FleetScope {
		l.share = 0
	}
	share := cmp.Or(l.share, 1)
	l.bucket.configure(now, share*cfg.RatePerSecond, int(share*float64(cfg.Burst)))
	l.breaker.configure(cfg.BreakerFailures, cfg.BreakerCooldown)
	if !cfg.SharedCooldown {
		l.coolUntil = time.Time{}
	}
	l.refuseOverdue(now)
	l.serve(now)
}

// refusal says why a sync call that joins the queue after a pause, and can then
// wait up to maxWait, would not get its turn. It returns nil if the call would.
func (l *limiter) refusal(now time.Time, after, maxWait time.Duration) *Refusal {
	if l.breaker.wait(now) > after {
		return l.breaker.refuse(now)
	}
	if wait := l.limitWait(now, l.calls.Len()); wait-after > max(0, maxWait) {
		l.refused = true
		return &Refusal{Reason: job.ForLimit, RetryAfter: wait}
	}
	return nil
}

// awaitTurn queues a sync call, and lets go of mu while the call waits.
func (l *limiter) awaitTurn(ctx context.Context, deadline time.Time) (pass, error) {
	now := time.Now()
	if refusal := l.refusal(now, 0, deadline.Sub(now)); refusal != nil {
		return pass{}, refusal
	}
	w := &waiter{deadline: deadline, answered: make(chan struct{})}
	w.element = l.calls.PushBack(w)
	l.serve(now)

	l.mu.Unlock()
	select {
	case <-w.answered:
	case <-ctx.Done():
	}
	l.mu.Lock()

	switch {
	case w.element != nil:
		l.calls.Remove(w.element)
		l.serve(time.Now())
		return pass{}, ctx.Err()
	case w.refusal != nil:
		return pass{}, w.refusal
	}
	return w.pass, nil
}

func (l *limiter) answer(w *waiter, p pass, refusal *Refusal) {
	l.calls.Remove(w.element)
	w.element, w.pass, w.refusal = nil, p, refusal
	close(w.answered)
}

// admitsCall reports whether a sync call may go without waiting.
func (l *limiter) admitsCall(now time.Time) bool {
	return l.calls.Len() == 0 && l.breaker.wait(now) == 0 && l.limitWait(now, 0) == 0
}

// admitsJob reports whether a job may go now. If not, wake is called when one may.
func (l *limiter) admitsJob(now time.Time, wake func()) bool {
	if l.calls.Len() == 0 && l.breaker.jobWait(now) == 0 && l.limitWait(now, 0) == 0 {
		return true
	}
	l.wakeJobs = wake
	l.serve(now)
	return false
}

// serve answers every waiter that can be answered now, calls before jobs, and
// sets the timer for the next. Whatever changes the answer ends by calling it.
func (l *limiter) serve(now time.Time) {
	for l.calls.Len() > 0 {
		w := l.calls.Front().Value.(*waiter)
		if l.breaker.wait(now) > 0 {
			l.answer(w, pass{}, l.breaker.refuse(now))
		} else if l.mustWait(now) {
			return
		} else {
			l.answer(w, l.take(now, job.Sync), nil)
		}
	}
	if l.wakeJobs == nil {
		return
	}
	if wait := l.breaker.jobWait(now); wait > 0 {
		l.serveAfter(wait)
	} else if !l.mustWait(now) {
		l.wakeJobs()
		l.wakeJobs = nil
	}
}

// mustWait reports whether the cooldown or the rate holds the next attempt back,
// and if so sets the timer.
func (l *limiter) mustWait(now time.Time) bool {
	wait := l.limitWait(now, 0)
	if wait > 0 {
		l.bucket.awaited = !now.Before(l.coolUntil)
		l.serveAfter(wait)
	}
	return wait > 0
}

func (l *limiter) serveAfter(wait time.Duration) {
	if l.timer != nil {
		l.timer.Reset(wait)
		return
	}
	l.timer = time.AfterFunc(wait, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.serve(time.Now())
	})
}

// take lets through an attempt that the caller knows may go.
func (l *limiter) take(now time.Time, mode job.Mode) pass {
	l.bucket.take(now, mode)
	l.attempts++
	l.breaker.probing = l.breaker.open
	return pass{epoch: l.breaker.epoch, probe: l.breaker.open}
}

// giveBack undoes a take whose attempt was never made.
func (l *limiter) giveBack(now time.Time, p pass) {
	l.bucket.refund(now)
	l.attempts--
	l.abandon(now, p)
}

// abandon frees the breaker's probe, if p holds it.
func (l *limiter) abandon(now time.Time, p pass) {
	if p.probe && p.epoch == l.breaker.epoch {
		l.breaker.probing = false
	}
	l.serve(now)
}

// record takes in an attempt's result.
func (l *limiter) record(now time.Time, p pass, statusCode int, cooldown time.Duration) {
	changed := l.breaker.record(now, p, IsOutage(statusCode))
	if l.cfg.MaxCooldown > 0 {
		cooldown = min(cooldown, l.cfg.MaxCooldown)
	}
	if until := now.Add(cooldown); l.cfg.SharedCooldown && cooldown > 0 && until.After(l.coolUntil) {
		l.coolUntil, changed = until, true
		l.refuseOverdue(now)
	}
	if changed {
		l.serve(now)
	}
}

// limitWait returns how long the cooldown and the rate hold back an attempt
// that has others ahead of it.
func (l *limiter) limitWait(now time.Time, ahead int) time.Duration {
	return l.bucket.wait(now, max(0, l.coolUntil.Sub(now)), ahead)
}

// refuseOverdue turns away the calls whose turn has moved past their deadline.
func (l *limiter) refuseOverdue(now time.Time) {
	ahead := 0
	for e := l.calls.Front(); e != nil; {
		w := e.Value.(*waiter)
		e = e.Next()
		if wait := l.limitWait(now, ahead); wait > max(0, w.deadline.Sub(now)) {
			l.answer(w, pass{}, &Refusal{Reason: job.ForLimit, RetryAfter: wait})
		} else {
			ahead++
		}
	}
}

func (l *limiter) holding(now time.Time) job.Reason {
	switch {
	case l.breaker.open:
		return job.ForBreaker
	case l.wakeJobs != nil || l.limitWait(now, 0) > 0:
		return job.ForLimit
	}
	return ""
}

// isAwaited reports whether a call, a job or a probe depends on this very limiter.
func (l *limiter) isAwaited() bool {
	return l.calls.Len() > 0 || l.wakeJobs != nil || l.breaker.probing
}

// idleAt returns the time from which a new limiter would do as well as this one.
func (l *limiter) idleAt(now time.Time) time.Time {
	return now.Add(max(l.coolUntil.Sub(now), l.bucket.untilFull(now), l.breaker.untilForgotten(now)))
}
